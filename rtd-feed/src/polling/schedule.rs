//! What to read next, and how long to wait before it.

use std::cell::LazyCell;
use std::time::Duration;

use anyhow::{Context, ensure};
use kstreams::now_millis;
use rtd_service::Backoff;

use crate::{FeedSettings, Input, Inputs, ReadError, Simulator, Snapshot, Source};

/// RTD's developer guide forbids polling more often.
const RTD_SHORTEST_INTERVAL: Duration = Duration::from_secs(30);

/// Short enough that polling resumes before the job takes the silence for a gap.
const LONGEST_BACKOFF: Duration = Duration::from_secs(120);

/// Spaces a fixed run of simulated snapshots when `POLL_INTERVAL` is 0.
const USUAL_INTERVAL: Duration = Duration::from_secs(30);

/// Long enough for two buses to pass a stop, and for a breakdown to raise its alarm.
const LEAD_IN: Duration = Duration::from_secs(40 * 60);
const MOST_LEAD_IN_REPORTS: usize = 40_000;

pub(super) struct Schedule {
    plan: Plan,
    pub interval: Duration,
    backoff: Backoff,
    pub description: String,
    /// The file that a replay read last.
    current_file: Option<String>,
}

enum Plan {
    Watch(Input),
    /// Put in order at first use, on the feed's own thread, so that no other feed waits for that.
    Replay(LazyCell<Inputs, Box<dyn FnOnce() -> Inputs + Send>>),
    Simulate(Simulator),
    /// `left` more snapshots, a step apart, of which the last is dated `end_millis`.
    SimulateRun {
        fleet: Simulator,
        end_millis: i64,
        step_millis: i64,
        left: u32,
    },
}

/// `Ok(None)` is "not modified".
pub(super) type Poll = Result<Option<Snapshot>, ReadError>;

impl Schedule {
    pub fn new(settings: &FeedSettings) -> anyhow::Result<Self> {
        let (plan, interval, what) =
            if settings.simulation.simulate { simulated(settings)? } else { real(settings)? };
        let description = match interval {
            Duration::ZERO => what,
            _ => format!("{what}, every {}", humantime::format_duration(interval)),
        };
        let backoff = Backoff::new(interval, LONGEST_BACKOFF.min(interval * 4));
        Ok(Self { plan, interval, backoff, description, current_file: None })
    }

    /// Whether the source has an end.
    pub fn is_replay(&self) -> bool {
        matches!(self.plan, Plan::Replay(_) | Plan::SimulateRun { .. })
    }

    /// How many polls remain, or `None` for a source that never ends.
    pub fn polls_left(&self) -> Option<usize> {
        match &self.plan {
            Plan::Watch(_) | Plan::Simulate(_) => None,
            Plan::Replay(files) => Some(files.len()),
            Plan::SimulateRun { left, .. } => Some(*left as usize),
        }
    }

    /// How many snapshots of its past a live simulation can start with.
    pub fn lead_in(&self, has_timetable: bool) -> usize {
        let Plan::Simulate(fleet) = &self.plan else { return 0 };
        let wanted = LEAD_IN.as_secs() / self.interval.max(USUAL_INTERVAL).as_secs();
        let affordable = MOST_LEAD_IN_REPORTS / fleet.vehicles();
        if has_timetable { affordable.min(wanted as usize).max(1) } else { 1 }
    }

    /// A snapshot of the lead-in, whose last is one interval before `now_millis`.
    pub fn simulated_before(&self, now_millis: i64, polls: usize) -> Option<Snapshot> {
        let Plan::Simulate(fleet) = &self.plan else { return None };
        let ago = self.interval + self.interval.max(USUAL_INTERVAL) * (polls as u32 - 1);
        Some(fleet.snapshot_at(now_millis - ago.as_millis() as i64))
    }

    /// Reads the next snapshot, unless the source has ended.
    pub fn poll(&mut self) -> Option<Poll> {
        Some(match &mut self.plan {
            Plan::Watch(input) => input.read(),
            Plan::Replay(files) => {
                let mut file = files.next()?;
                self.current_file = Some(file.to_string());
                file.read()
            }
            Plan::Simulate(fleet) => Ok(Some(fleet.snapshot_at(now_millis()))),
            Plan::SimulateRun { fleet, end_millis, step_millis, left } => {
                *left = left.checked_sub(1)?;
                Ok(Some(fleet.snapshot_at(*end_millis - i64::from(*left) * *step_millis)))
            }
        })
    }

    /// The file or URL of the last poll.
    pub fn polled(&self) -> String {
        match &self.plan {
            Plan::Watch(input) => input.to_string(),
            _ => self.current_file.clone().unwrap_or_else(|| "the simulated fleet".into()),
        }
    }

    /// The wait after a poll that took `elapsed`. Only a server is spared after a failure.
    pub fn pause(&mut self, failure: Option<&ReadError>, elapsed: Duration) -> Duration {
        let is_server = matches!(&self.plan, Plan::Watch(input) if input.url().is_some());
        match failure.filter(|_| is_server) {
            Some(failure) => {
                let backoff = self.backoff.next_delay().saturating_sub(elapsed);
                backoff.max(failure.retry_after().unwrap_or_default())
            }
            None => {
                self.backoff.reset();
                self.interval.saturating_sub(elapsed)
            }
        }
    }
}

fn real(settings: &FeedSettings) -> anyhow::Result<(Plan, Duration, String)> {
    let interval = settings.poll_interval;
    let replay = |source: Source| Plan::Replay(LazyCell::new(Box::new(|| source.into_inputs())));
    let (plan, what) = match Source::open(settings.feed_url.expose(), &settings.fetch)
        .context("FEED_URL")?
    {
        Source::Replay(path, fetch) => {
            let what = format!("replaying {path:?}");
            (replay(Source::Replay(path, fetch)), what)
        }
        Source::Single(input) if interval.is_zero() => {
            ensure!(
                input.url().is_none(),
                "POLL_INTERVAL=0 is for files and folders; a URL needs a pause"
            );
            let what = format!("reading {input} once");
            (replay(Source::Single(input)), what)
        }
        Source::Single(input) => {
            let domain = input.url().and_then(|url| url.domain()).unwrap_or_default();
            let is_rtd = domain == "rtd-denver.com" || domain.ends_with(".rtd-denver.com");
            ensure!(
                !is_rtd || interval >= RTD_SHORTEST_INTERVAL,
                "POLL_INTERVAL must be at least 30s for RTD's feed, whose terms forbid polling faster"
            );
            let what = format!("polling {input}");
            (Plan::Watch(input), what)
        }
    };
    Ok((plan, interval, what))
}

fn simulated(settings: &FeedSettings) -> anyhow::Result<(Plan, Duration, String)> {
    let (vehicles, seed) =
        (settings.simulation.simulate_vehicles, settings.simulation.simulate_seed);
    let what = format!("SIMULATED fleet of {vehicles} vehicles (seed {seed})");
    let interval = settings.poll_interval;
    let Some(count) = settings.simulation.simulate_snapshots else {
        ensure!(
            !interval.is_zero(),
            "POLL_INTERVAL=0 needs SIMULATE_SNAPSHOTS, to say when to end"
        );
        ensure!(
            settings.simulation.simulate_until.is_none(),
            "SIMULATE_UNTIL needs SIMULATE_SNAPSHOTS, to say when to begin"
        );
        return Ok((Plan::Simulate(Simulator::new(vehicles, seed, interval)), interval, what));
    };
    let step = if interval.is_zero() { USUAL_INTERVAL } else { interval };
    let until = settings.simulation.simulate_until.map(jiff::Timestamp::as_millisecond);
    let (end_millis, step_millis) = (until.unwrap_or_else(now_millis), step.as_millis() as i64);
    ensure!(end_millis <= now_millis(), "SIMULATE_UNTIL is in the future");
    ensure!(
        step_millis.saturating_mul(count.into()) < end_millis,
        "SIMULATE_SNAPSHOTS times POLL_INTERVAL reaches back before 1970"
    );
    let plan = Plan::SimulateRun {
        fleet: Simulator::new(vehicles, seed, step),
        end_millis,
        step_millis,
        left: count,
    };
    Ok((plan, Duration::ZERO, format!("{what}, {count} snapshots")))
}

#[cfg(test)]
mod tests {
    use rtd_service::http::StatusCode;

    use super::*;
    use crate::test_settings;

    // No test here polls a URL: building a schedule sends nothing.

    #[test]
    fn intervals_that_would_hammer_a_server_or_never_end_are_refused() {
        for (flags, cause) in [
            (&["--poll-interval=29s"][..], "at least 30s"),
            (&["--poll-interval=0", "--feed-url=http://127.0.0.1/"], "a URL needs a pause"),
            (&["--poll-interval=0", "--simulate"], "SIMULATE_SNAPSHOTS"),
            (&["--simulate", "--simulate-until=2026-01-01T00:00Z"], "needs SIMULATE_SNAPSHOTS"),
            (
                &["--simulate", "--simulate-snapshots=1", "--simulate-until=2199-01-01T00:00Z"],
                "in the future",
            ),
            (&["--feed-url=ftp://127.0.0.1/"], "ftp:// is not supported"),
            (&["--feed-url=no-such-folder"], "FEED_URL: no-such-folder: "),
        ] {
            let error = format!("{:#}", Schedule::new(&test_settings(flags)).err().unwrap());
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn a_failing_server_gets_longer_pauses_and_what_it_asks_for() {
        let mut schedule =
            Schedule::new(&test_settings(&["--feed-url=http://127.0.0.1/"])).unwrap();
        let mut pause = |failure: Option<ReadError>| {
            schedule.pause(failure.as_ref(), Duration::from_secs(2)).as_secs()
        };
        let busy = |seconds: Option<u64>| {
            let retry_after = seconds.map(Duration::from_secs);
            Some(ReadError::Status {
                status: StatusCode::SERVICE_UNAVAILABLE,
                advice: String::new(),
                retry_after,
            })
        };
        assert_eq!(pause(None), 28);
        for expected in [28..36, 58..73, 118..148, 118..148] {
            assert!(expected.contains(&pause(busy(None))));
        }
        assert_eq!(pause(busy(Some(600))), 600);
        assert_eq!(pause(None), 28);
        assert!((28..36).contains(&pause(busy(Some(1)))));
    }

    #[test]
    fn a_simulated_run_is_spaced_by_the_interval_and_ends_now() {
        let before = now_millis();
        let mut schedule =
            Schedule::new(&test_settings(&["--simulate", "--simulate-snapshots=3"])).unwrap();
        let snapshots = std::iter::from_fn(|| schedule.poll());
        let times: Vec<_> =
            snapshots.map(|poll| poll.unwrap().unwrap().timestamp.unwrap()).collect();
        assert_eq!(times, [times[2] - 60_000, times[2] - 30_000, times[2]]);
        assert!((before - 1000..=now_millis()).contains(&times[2]));
        assert_eq!(schedule.pause(None, Duration::ZERO), Duration::ZERO);
    }
}
