//! Reads one snapshot of each feed, and its timetable.

use anyhow::{Context, Result, bail};
use rtd_feed::{Address, FeedSettings, FixedTimetable, Snapshot, Source};
use rtd_shelf::Shelf;

use super::{Finding, Findings, Settings};

/// Each holds a timetable in memory.
const AT_ONCE: usize = 4;

pub(super) fn check(settings: &Settings, findings: &mut Findings) {
    let feeds = match settings.feed.for_each(&settings.stream.feeds) {
        Ok(feeds) => feeds,
        Err(error) => {
            return findings.add(Finding::fault(
                "feed",
                format!("{error:#}"),
                "correct FEEDS_FILE",
            ));
        }
    };
    let max_ahead = i64::try_from(settings.stream.limits.max_ahead.as_millis()).unwrap_or(i64::MAX);
    for some in feeds.chunks(AT_ONCE) {
        std::thread::scope(|scope| {
            let checks = some.iter().map(|(name, feed)| {
                scope.spawn(move || check_one(name.as_deref(), feed, max_ahead))
            });
            for check in Vec::from_iter(checks) {
                let found = check.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
                found.into_iter().for_each(|finding| findings.add(finding));
            }
        });
    }
}

fn check_one(name: Option<&str>, feed: &FeedSettings, max_ahead: i64) -> Vec<Finding> {
    let mut findings = match feed.simulation.simulate {
        true => vec![Finding::ok("feed", "simulated")],
        false => match first_snapshot(feed) {
            Ok((place, snapshot)) => {
                vec![judge(&place, &snapshot, feed, max_ahead), timetable(feed, Some(snapshot))]
            }
            Err(error) => {
                let remedy = "check FEED_URL, and the login or key that the agency gave you";
                vec![Finding::fault("feed", format!("{error:#}"), remedy), timetable(feed, None)]
            }
        },
    };
    if let Some(name) = name {
        findings.iter_mut().for_each(|it| it.text = format!("{name}: {}", it.text));
    }
    findings
}

/// With where it is from, which holds no key.
fn first_snapshot(feed: &FeedSettings) -> Result<(String, Snapshot)> {
    let mut inputs = Source::open(feed.feed_url.expose(), &feed.fetch)?.into_inputs();
    let mut input = inputs.next().context("there is no snapshot")?;
    let snapshot = input.read().with_context(|| input.to_string())?;
    Ok((input.to_string(), snapshot.unwrap_or_default()))
}

fn judge(place: &str, snapshot: &Snapshot, feed: &FeedSettings, max_ahead: i64) -> Finding {
    let is_useless = snapshot.positions.is_empty() && snapshot.counts.total() > 0;
    let warnings = Vec::from_iter(snapshot.warnings()).join("; ");
    if is_useless || snapshot.counts.refusal().is_some() {
        let remedy = "set FEED_URL to the agency's VehiclePositions feed";
        return Finding::fault("feed", format!("{place}: {warnings}"), remedy);
    }
    let is_live = matches!(Address::parse(feed.feed_url.expose()), Ok(Address::Url(_)));
    let age =
        snapshot.time.filter(|_| is_live).map(|time| kstreams::now_millis().saturating_sub(time));
    match age {
        Some(age) if age > 0 && age as u128 > feed.feed_frozen_after.as_millis() => Finding::fault(
            "feed",
            format!("{place} is {} s old", age / 1000),
            "check this machine's clock, and ask the agency whether the feed has moved",
        ),
        Some(age) if age < -max_ahead => Finding::fault(
            "feed",
            format!("{place} is dated {} s ahead", -(age / 1000)),
            "set this machine's clock, or raise MAX_AHEAD",
        ),
        _ if warnings.is_empty() => Finding::ok("feed", format!("{place}: {}", snapshot.counts)),
        _ => Finding::ok("feed", format!("{place}: {}; {warnings}", snapshot.counts)),
    }
}

fn timetable(feed: &FeedSettings, snapshot: Option<Snapshot>) -> Finding {
    let urls = [feed.feed_url.expose()];
    if !feed.timetable.applies_to(&urls) {
        return Finding::ok("timetable", "none; GTFS_URL adds delay, arrivals and predictions");
    }
    let fit = || {
        let shelf = Shelf::default();
        let mut timetable =
            FixedTimetable::load(None, &feed.timetable, &urls, &feed.fetch, &shelf)?;
        snapshot.into_iter().for_each(|mut snapshot| timetable.stamp(&mut snapshot));
        let health = timetable.health();
        if health.healthy { Ok(health.detail) } else { bail!(health.detail) }
    };
    Finding::of("timetable", fit(), "set GTFS_URL to the agency's current static GTFS")
}
