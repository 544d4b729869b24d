//! Several feeds in one job: each gives what it gives alone.

use std::io::Write;

use rtd_feed::Snapshot;
use rtd_model::{BusPositionFeed, RouteSpeed, topics};
use rtd_stream::{Outcome, Refusal};

use crate::analytics::on_route;
use crate::replays::{Feed, Results, fleet_with_breakdowns, snapshot};
use crate::{Job, report};

const YEAR: i64 = 365 * 86_400_000;

fn a_year_earlier(mut snapshot: Snapshot) -> Snapshot {
    snapshot.time = snapshot.time.map(|time| time - YEAR);
    snapshot.positions.iter_mut().for_each(|position| position.timestamp -= YEAR);
    snapshot
}

#[test]
fn feeds_with_the_same_ids_and_other_years_give_what_each_gives_alone() {
    let earlier = fleet_with_breakdowns(3).into_iter().map(a_year_earlier).collect();
    let feeds = [
        (None, fleet_with_breakdowns(1)),
        (Some("b"), fleet_with_breakdowns(2)),
        (Some("bb"), earlier),
    ];
    let feeds = feeds.map(|(name, snapshots)| {
        let whole = snapshots.into_iter().chain([Snapshot::end()]);
        (name, Vec::from_iter(whole.map(|snapshot| snapshot.of_feed(name))))
    });

    let together = Job::new(&[]);
    let polls = 0..feeds[0].1.len();
    Feed::new(&together).publish(polls.flat_map(|poll| feeds.iter().map(move |it| &it.1[poll])));
    let (results, enriched) = (Results::of(&together).0, together.enriched());
    for (name, snapshots) in &feeds {
        let alone = Job::new(&[]);
        Feed::new(&alone).publish(snapshots);
        let expected = Results::of(&alone).0;
        assert!(!expected.events.is_empty() && !expected.routes.is_empty());
        assert_eq!(results.of_feed(*name), expected);
        let own = enriched.iter().filter(|record| record.feed.as_deref() == *name);
        assert!(own.eq(&alone.enriched()));
    }
}

#[test]
fn a_feed_that_stands_still_holds_back_no_other_and_is_not_made_late() {
    let job = Job::new(&[]);
    let poll = |name, at| snapshot(at, vec![on_route("a", at, at as f64)]).of_feed(Some(name));
    let written = |job: &Job| {
        let windows = job.read::<RouteSpeed>(topics::ROUTE_SPEED).into_iter();
        Vec::from_iter(windows.map(|it| (it.feed.unwrap(), it.samples)))
    };
    Feed::new(&job).publish(&[poll("slow", 0), poll("slow", 30)]);
    Feed::new(&job).publish(&[0, 30, 450, 900].map(|at| poll("quick", at)));
    assert_eq!(written(&job), [("quick".into(), 1)]);
    let job = job.restart();
    Feed::new(&job).publish(&[60, 450, 900].map(|at| poll("slow", at)));
    assert_eq!(written(&job).last(), Some(&("slow".into(), 2)));
}

#[test]
fn a_feed_has_its_own_rules_and_counters() {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    write!(file, "[[feed]]\nname = 'rail'\nurl = 'unused'\nmax_speed_mph = 250").unwrap();
    let job = Job::new(&["--feeds-file", file.path().to_str().unwrap()]);
    for feed in ["rail", "bus"] {
        for (id, second) in ["a", "b", "c"].into_iter().flat_map(|id| [(id, 0), (id, 30)]) {
            let at_180_mph = report(id, second, second as f64 * 80.0);
            job.publish(BusPositionFeed { feed: Some(feed.into()), ..at_180_mph }, second);
        }
    }
    let counts = job.driver.counts();
    let too_fast = |feed| counts.get_labelled(Outcome::TooFast.name(), feed);
    assert_eq!((too_fast("rail"), too_fast("bus")), (0, 3));
    let refusal = Refusal::of(&counts).unwrap().to_string();
    assert!(refusal.starts_with("feed bus: 3 of 3 new reports are too-fast"), "{refusal}");
}

#[test]
fn a_name_that_could_pass_for_another_feeds_key_is_refused() {
    let job = Job::new(&[]);
    job.publish(BusPositionFeed { feed: Some("a:b".into()), ..report("c", 0, 0.0) }, 0);
    assert_eq!((job.enriched().len(), job.driver.counts().get("invalid")), (0, 1));
}
