//! Notices when one rule turns away most of a feed, which is then a wrong setting or a broken feed
//! and no longer a few bad reports.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kstreams::{Counts, Handle};
use parking_lot::Mutex;
use rtd_service::{Health, Monitor};

use crate::Outcome;
use crate::counts::by_feed;
use crate::feeds::from_key;

const CHECK_NAME: &str = "rules";
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// Fewer reports, or fewer polls after a gap, can be chance.
const ENOUGH: u64 = 3;
/// The recent past is this long, but no less than this many checks that found new reports.
const RECENT: Duration = Duration::from_secs(120);
const RECENT_CHECKS: usize = 5;

/// By the order of [`Outcome::ALL`].
type Tally = [u64; Outcome::ALL.len()];

/// An outcome other than a speed that most new reports have.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    feed: String,
    outcome: Outcome,
    count: u64,
    judged: u64,
}

impl Refusal {
    /// The worst among the feeds in `counts`, if there is one.
    pub fn of(counts: &Counts) -> Option<Self> {
        let refusals = judged(counts).filter_map(|(feed, tally)| Self::most_of(feed, &tally));
        refusals.filter(|it| it.count >= ENOUGH).max_by_key(|it| (it.loses_reports(), it.count))
    }

    /// Whether the reports are lost, and not only their speeds.
    pub fn loses_reports(&self) -> bool {
        !self.outcome.is_emitted()
    }

    fn most_of(feed: &str, tally: &Tally) -> Option<Self> {
        let judged = tally.iter().sum();
        let (outcome, &count) = Outcome::ALL.into_iter().zip(tally).max_by_key(|it| it.1)?;
        (outcome != Outcome::Measured && count * 2 > judged).then(|| Self {
            feed: feed.to_owned(),
            outcome,
            count,
            judged,
        })
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cause = match self.outcome {
            Outcome::AfterGap => {
                "they have no speed, since they are further apart than MAX_GAP; raise it, or poll \
                 more often"
            }
            Outcome::Older => {
                "the feed's clock has gone back, or this time has been read before. Reports count \
                 again once they pass their vehicle's last one, or after `rtd reset`; \
                 `rtd backfill` reads the past"
            }
            Outcome::Future => {
                "they are dated over MAX_AHEAD after they were published; check the feed's clock \
                 and this machine's"
            }
            Outcome::TooFast | Outcome::Restarted => {
                "they imply MAX_SPEED_MPH or more; raise it if the vehicles are that fast"
            }
            _ => "check what writes to POSITION_TOPIC; its rejected topic has the details",
        };
        let Self { feed, outcome, count, judged } = self;
        from_key(feed).map_or(Ok(()), |feed| write!(formatter, "feed {feed}: "))?;
        write!(formatter, "{count} of {judged} new reports are {}: {cause}", outcome.name())
    }
}

/// Without repeats and first sightings, which say nothing of the rules.
fn judged(counts: &Counts) -> impl Iterator<Item = (&str, Tally)> {
    by_feed(counts, Outcome::ALL.map(Outcome::name)).into_iter().map(|(feed, mut tally)| {
        tally[Outcome::Repeat as usize] = 0;
        tally[Outcome::FirstSighting as usize] = 0;
        (feed, tally)
    })
}

/// What each recent check found to be new.
#[derive(Default)]
struct Recent {
    total: Tally,
    checks: VecDeque<(Instant, Tally)>,
}

impl Recent {
    fn check(&mut self, feed: &str, total: Tally, now: Instant) -> Option<Refusal> {
        if total != self.total {
            let new = std::array::from_fn(|index| total[index].saturating_sub(self.total[index]));
            self.total = total;
            self.checks.push_back((now, new));
            while self.checks.len() > RECENT_CHECKS && now - self.checks[0].0 > RECENT {
                self.checks.pop_front();
            }
        }
        let tallies = || self.checks.iter().map(|(_, tally)| tally);
        let sum = std::array::from_fn(|index| tallies().map(|tally| tally[index]).sum());
        let refusal = Refusal::most_of(feed, &sum)?;
        let evidence = match refusal.outcome {
            // After any outage the whole fleet has a gap, but only once.
            Outcome::AfterGap => {
                let most = tallies().filter_map(|tally| Refusal::most_of(feed, tally));
                most.filter(|most| most.outcome == Outcome::AfterGap).count() as u64
            }
            _ => refusal.count,
        };
        (evidence >= ENOUGH).then_some(refusal)
    }
}

/// Tells the log and the health check, for as long as `monitor` lives.
pub(crate) fn watch(monitor: &Monitor, job: Handle) -> std::io::Result<()> {
    // Each feed that has had reports to judge.
    let shown = Arc::new(Mutex::new(BTreeMap::<String, Option<Refusal>>::new()));
    let current = Arc::downgrade(&shown);
    monitor.add_check(CHECK_NAME, move || health(&shown.lock()));
    let body = move || {
        let mut recent = BTreeMap::<String, Recent>::new();
        while let Some(current) = current.upgrade() {
            for (feed, tally) in
                judged(&job.metrics().counts).filter(|(_, tally)| *tally != Tally::default())
            {
                let found =
                    recent.entry(feed.into()).or_default().check(feed, tally, Instant::now());
                let before = current.lock().insert(feed.into(), found.clone()).flatten();
                match found {
                    _ if found.as_ref().map(|it| it.outcome) == before.map(|it| it.outcome) => {}
                    Some(refusal) => tracing::warn!("{refusal}"),
                    None => tracing::info!(
                        feed = from_key(feed),
                        "no rule refuses most of the reports any more"
                    ),
                }
            }
            drop(current);
            std::thread::sleep(CHECK_INTERVAL);
        }
    };
    std::thread::Builder::new().name(CHECK_NAME.into()).spawn(body).map(drop)
}

/// It fails only when every feed is refused, since a restart would interrupt the sound ones.
fn health(feeds: &BTreeMap<String, Option<Refusal>>) -> Health {
    let refused = feeds.values().flatten().count();
    let detail = match feeds.values().flatten().next() {
        None => return Health::ok("no rule refuses most of the reports"),
        Some(refusal) if feeds.len() == 1 => refusal.to_string(),
        Some(refusal) => {
            format!("{refused} of {} feeds are refused, such as {refusal}", feeds.len())
        }
    };
    if refused == feeds.len() { Health::failing(detail) } else { Health::ok(detail) }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether health fails after each poll, in which 100 vehicles have the one outcome.
    fn failing(polls: &[Outcome]) -> Vec<bool> {
        let (mut recent, mut total, start) = (Recent::default(), Tally::default(), Instant::now());
        let check = |(poll, outcome): (u32, &Outcome)| {
            total[*outcome as usize] += 100;
            recent.check("", total, start + poll * Duration::from_secs(30)).is_some()
        };
        (0..).zip(polls).map(check).collect()
    }

    #[test]
    fn health_follows_the_recent_past_however_long_the_run() {
        let polls =
            [vec![Outcome::Measured; 100], vec![Outcome::Older; 4], vec![Outcome::Measured; 3]];
        assert_eq!(failing(&polls.concat())[100..], [false, false, true, true, true, true, false]);
    }

    #[test]
    fn one_refused_feed_among_sound_ones_is_named_and_fails_nothing() {
        let refusal = |feed: &str| {
            Some(Refusal { feed: feed.into(), outcome: Outcome::Older, count: 3, judged: 3 })
        };
        let with = |other| health(&[("a".into(), refusal("a")), ("b".into(), other)].into());
        assert!(
            with(None).healthy
                && with(None).detail.starts_with("1 of 2 feeds are refused, such as feed a:")
        );
        assert!(!with(refusal("b")).healthy);
    }

    #[test]
    fn one_outage_is_no_fault_but_gaps_at_every_poll_are() {
        assert_eq!(failing(&[Outcome::AfterGap, Outcome::Measured]), [false, false]);
        assert_eq!(failing(&[Outcome::AfterGap; 3]), [false, false, true]);
    }
}
