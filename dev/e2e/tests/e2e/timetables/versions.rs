use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use anyhow::Result;
use rtd_e2e::{Pipeline, Process, wait_until};
use rtd_model::{BusPositionFeed, BusPositionSpeed, OPENING_HEADER, TIMETABLES_HEADER};
use rtd_timetable::version_of;
use serde_json::{Value, json};

use super::{fleet, zips};

const START: i64 = 1_700_000_100_000;
const MINUTE: i64 = 60_000;

/// `rtd-feed` on a file of positions and a zip, both of which the test replaces.
struct Feed<'a> {
    pipeline: &'a Pipeline,
    process: Process,
}

impl<'a> Feed<'a> {
    fn start(pipeline: &'a Pipeline) -> Result<Self> {
        replace(pipeline, "feed", br#"{"header": {}}"#)?;
        let mut command = pipeline.command("rtd-feed")?;
        command.env("FEED_URL", pipeline.path("feed")).env("POLL_INTERVAL", "50ms");
        let process = Process::spawn(command.env("GTFS_URL", pipeline.path("gtfs.zip")))?;
        Ok(Self { pipeline, process })
    }

    fn await_versions(&mut self, count: u8) -> Result<()> {
        wait_until("the feed has its timetables", || {
            Ok(self.process.metric("rtd_timetable_versions")? == f64::from(count))
        })
    }

    /// Shows the fleet at each of these minutes, until it has been published.
    fn show(&mut self, minutes: Range<i64>) -> Result<()> {
        for time in minutes.map(|minute| START + minute * MINUTE) {
            let entities = Value::from_iter(fleet().snapshot_at(time).positions.iter().map(entity));
            let message = json!({"header": {"timestamp": time / 1000}, "entity": entities});
            replace(self.pipeline, "feed", message.to_string().as_bytes())?;
            wait_until("the snapshot has been polled", || {
                let polled = self.process.metric("rtd_feed_snapshot_timestamp_seconds")?;
                Ok(polled == (time / 1000) as f64)
            })?;
        }
        Ok(())
    }
}

fn replace(pipeline: &Pipeline, name: &str, content: &[u8]) -> Result<()> {
    Ok(rtd_service::files::replace(&pipeline.path(""), name, content)?)
}

fn entity(report: &BusPositionFeed) -> Value {
    json!({"vehicle": {
        "vehicle": {"id": report.id},
        "trip": {"trip_id": report.trip_id, "start_date": report.start_date},
        "position": {"latitude": report.location.lat, "longitude": report.location.lon},
        "timestamp": report.timestamp / 1000,
    }})
}

/// The values that the timetables' header has had, in order. It is empty where it was missing.
fn headers(pipeline: &Pipeline) -> Result<Vec<String>> {
    let mut records = pipeline.committed_records(&pipeline.positions)?;
    records.retain(|record| record.headers.last(OPENING_HEADER).is_some());
    records.sort_by_key(|record| record.timestamp);
    let values = records.iter().map(|it| it.headers.last(TIMETABLES_HEADER).unwrap_or_default());
    let mut values: Vec<_> = values.map(|it| String::from_utf8_lossy(it).into_owned()).collect();
    values.dedup();
    Ok(values)
}

#[test]
fn positions_flow_without_a_timetable_and_a_restarted_feed_keeps_its_versions() -> Result<()> {
    let (pipeline, [first, second]) = (Pipeline::new("timetable-feed")?, zips()?);
    let mut feed = Feed::start(&pipeline)?;
    feed.show(0..1)?;
    wait_until("positions flow", || Ok(feed.process.metric("rtd_feed_published_total")? > 0.0))?;
    let (status, health) = feed.process.get("/health")?;
    assert!(status == 503 && health.contains("no timetable: GTFS_URL"), "{health}");
    for (count, zip) in [(1, &first), (2, &second)] {
        replace(&pipeline, "gtfs.zip", zip)?;
        feed.await_versions(count)?;
        feed.show(i64::from(count)..i64::from(count) + 1)?;
    }
    assert_eq!(feed.process.get("/health")?.0, 200);
    feed.process.stop()?;

    replace(&pipeline, "gtfs.zip", b"<html>Gone</html>")?;
    let mut feed = Feed::start(&pipeline)?;
    feed.process.wait_for_log("stays in use")?;
    feed.show(3..4)?;
    feed.process.stop()?;
    let (first, second) = (version_of(&first), version_of(&second));
    assert_eq!(headers(&pipeline)?, ["", &first, &format!("{second},{first}")]);
    Ok(())
}

#[test]
fn the_job_loads_a_new_version_before_any_report_names_it() -> Result<()> {
    let (pipeline, [first, second]) = (Pipeline::new("timetable-ahead")?, zips()?);
    replace(&pipeline, "gtfs.zip", &first)?;
    let mut feed = Feed::start(&pipeline)?;
    feed.await_versions(1)?;
    feed.show(0..1)?;
    // The feed goes on, with nothing to publish.
    std::fs::remove_file(pipeline.path("feed"))?;
    let mut job = Process::spawn(&mut pipeline.command("rtd-stream")?)?;
    job.wait_for_log(&format!("timetable {} is ready", version_of(&first)))?;
    replace(&pipeline, "gtfs.zip", &second)?;
    job.wait_for_log(&format!("timetable {} is ready", version_of(&second)))?;
    assert_eq!(headers(&pipeline)?, [version_of(&first)]);
    job.stop()
}

#[test]
fn a_trip_stays_on_its_version_through_a_crash_and_in_a_replay() -> Result<()> {
    let (pipeline, [first, second]) = (Pipeline::new("timetable-change")?, zips()?);
    let job = |state: &str| {
        Process::spawn(pipeline.command("rtd-stream")?.env("STATE_DIR", pipeline.path(state)))
    };
    replace(&pipeline, "gtfs.zip", &first)?;
    let (mut feed, mut crashing) = (Feed::start(&pipeline)?, job("state")?);
    feed.await_versions(1)?;
    feed.show(0..10)?;
    pipeline.wait_for(&mut crashing)?;
    replace(&pipeline, "gtfs.zip", &second)?;
    feed.await_versions(2)?;
    feed.show(10..13)?;
    pipeline.wait_for(&mut crashing)?;
    feed.show(13..15)?;
    crashing.kill()?;

    std::fs::remove_dir_all(pipeline.path("state"))?;
    let mut instances = [job("state")?, job("other-state")?];
    let mut minute = 15;
    for instance in &mut instances {
        wait_until("each instance has tasks", || {
            Ok(instance.get("/metrics")?.1.contains("rtd_stream_lag{"))
        })?;
        feed.show(minute..minute + 15)?;
        minute += 15;
    }
    feed.process.stop()?;
    pipeline.wait_for(&mut instances[0])?;
    instances.iter_mut().try_for_each(Process::stop)?;

    let by_vehicle = |topic: &str| {
        let mut records = pipeline.committed_values::<BusPositionSpeed>(topic)?;
        records.sort_by_key(|record| (record.id.clone(), record.timestamp));
        anyhow::Ok(records)
    };
    let enriched = by_vehicle(&pipeline.enriched)?;
    let mut trips = BTreeMap::<_, Vec<_>>::new();
    enriched.iter().for_each(|it| trips.entry((&it.id, &it.trip_id)).or_default().push(it));
    let (mut outlasting, mut later) = (0, 0);
    for reports in trips.values() {
        let began_before = reports[0].timestamp <= START + 9 * MINUTE;
        let expected = version_of(if began_before { &first } else { &second });
        let found: BTreeSet<_> = reports.iter().map(|it| it.timetable.as_deref()).collect();
        assert_eq!(found, [Some(&*expected)].into(), "{:?}", reports[0]);
        let is_long = reports[reports.len() - 1].timestamp > START + 30 * MINUTE;
        outlasting += usize::from(began_before && is_long);
        later += usize::from(!began_before);
    }
    assert!(outlasting >= 2 && later >= 2, "{outlasting} {later}");

    let (group, topic) =
        (format!("{}-again", pipeline.name), format!("{}-again", pipeline.enriched));
    let mut command = pipeline.command("rtd-stream")?;
    let mut again =
        Process::spawn(command.env("APPLICATION_ID", group).env("ENRICHED_TOPIC", &topic))?;
    wait_until("the replay is done", || {
        again.ensure_running()?;
        Ok(by_vehicle(&topic).is_ok_and(|records| records.len() >= enriched.len()))
    })?;
    assert_eq!(by_vehicle(&topic)?, enriched);
    again.stop()
}
