//! Several feeds in one `rtd run`, embedded and on Kafka, against each of them alone.

use std::net::TcpListener;
use std::path::Path;

use anyhow::Result;
use rtd_e2e::{Process, wait_until};
use rtd_model::topics;
use serde_json::{Value, json};

use crate::replays::{Archive, Documents, START, Trial};

const MINUTE: i64 = 60_000;
const YEAR: i64 = 365 * 24 * 60 * MINUTE;

fn entry(name: &str, url: impl std::fmt::Display, settings: &[(&str, &str)]) -> String {
    let lines = settings.iter().map(|(name, value)| format!("{name} = '{value}'\n"));
    format!("[[feed]]\nname = '{name}'\nurl = '{url}'\n{}", String::from_iter(lines))
}

fn start(trial: &Trial, entries: &[String], is_embedded: bool) -> Result<Process> {
    let file = trial.pipeline.path("feeds.toml");
    std::fs::write(&file, entries.concat())?;
    let mut command = trial.rtd("run")?;
    command.env_remove("FEED_URL").env("FEEDS_FILE", file).env("POLL_INTERVAL", "0");
    if is_embedded {
        command.env_remove("BOOTSTRAP_SERVERS");
    }
    Process::spawn(&mut command)
}

/// Each topic's documents of one feed, without its name.
fn of_feed(documents: &Documents, feed: Option<&str>) -> [Vec<String>; 4] {
    documents.0.each_ref().map(|topic| {
        let own = topic.values().filter(|document| document["feed"].as_str() == feed);
        let unnamed = own.filter_map(Value::as_object).map(|document| {
            let fields = document.iter().filter(|(name, _)| *name != "feed");
            Value::from_iter(fields.map(|(name, value)| (name, value.clone()))).to_string()
        });
        let mut unnamed = Vec::from_iter(unnamed);
        unnamed.sort();
        unnamed
    })
}

/// A name, a capture and settings of its own.
type Replay<'a> = (&'a str, &'a Path, &'a [(&'a str, &'a str)]);

fn check_together_and_alone(replays: &[Replay]) -> Result<()> {
    let mut alone = Vec::new();
    for (name, folder, settings) in replays {
        let trial = Trial::new()?;
        Process::run(trial.embedded(folder)?.envs(settings.iter().copied()))?;
        let documents = of_feed(&trial.documents()?, None);
        let counts = documents.each_ref().map(Vec::len);
        println!("{name}: {counts:?} positions, cell speeds, route speeds and events");
        assert!(!counts.contains(&0));
        alone.push(documents);
    }

    let entries = replays.iter().map(|(name, folder, own)| entry(name, folder.display(), own));
    let entries = Vec::from_iter(entries);
    for is_embedded in [true, false] {
        let trial = Trial::new()?;
        start(&trial, &entries, is_embedded)?.succeed()?;
        let together = trial.documents()?;
        assert!(of_feed(&together, None).iter().all(Vec::is_empty));
        for ((name, ..), alone) in replays.iter().zip(&alone) {
            for (found, expected) in of_feed(&together, Some(name)).iter().zip(alone) {
                let difference = found.iter().zip(expected).find(|(a, b)| a != b);
                let how = format!("{name}, embedded: {is_embedded}");
                assert_eq!((found.len(), difference), (expected.len(), None), "{how}");
            }
        }
    }
    Ok(())
}

#[test]
fn three_feeds_with_the_same_ids_and_other_years_give_what_each_gives_alone() -> Result<()> {
    let capture = Archive::simulated_from;
    let (a, b, old) = (capture(1, START)?, capture(2, START)?, capture(3, START - 3 * YEAR)?);
    let own_rules = [("SPEED_WINDOW", "2m"), ("MAX_SPEED_MPH", "30")];
    // One name starts with another, as its keys then do.
    check_together_and_alone(&[
        ("a", &a.part("whole"), &[]),
        ("a-b", &b.part("whole"), &own_rules),
        ("old", &old.part("whole"), &[]),
    ])
}

#[test]
#[ignore = "reads SHARED_DATA"]
fn three_real_captures_give_what_each_gives_alone() -> Result<()> {
    let folder = |name| rtd_e2e::capture(&format!("gtfs-rt/{name}"));
    let (boston, again) = (folder("mbta/sequence-30s")?, folder("mbta/sequence-5s")?);
    let denver = folder("rtd-denver/sequence-30s")?;
    // Ten minutes have no events by the usual rules.
    let eager = [("SILENT_AFTER", "2m"), ("STUCK_AFTER", "3m"), ("MAX_LAYOVER", "3m")];
    check_together_and_alone(&[
        ("mbta", &boston, &[]),
        ("mbta-5s", &again, &eager),
        ("rtd", &denver, &[]),
    ])
}

/// Shows one vehicle, `step` polls after `start`, until the feed `name` has been polled.
fn show(run: &mut Process, name: &str, file: &Path, start: i64, step: i64) -> Result<()> {
    let time = start + step * 4 * MINUTE;
    let position = json!({"latitude": 39.0 + step as f64 / 100.0, "longitude": -105});
    let vehicle = json!({"vehicle": {"id": "1"}, "trip": {"route_id": "15"}, "position": position});
    let message = json!({"header": {"timestamp": time}, "entity": [{"vehicle": vehicle}]});
    std::fs::write(file.with_extension("next"), message.to_string())?;
    std::fs::rename(file.with_extension("next"), file)?;
    let series = format!(r#"rtd_feed_snapshot_timestamp_seconds{{feed="{name}"}}"#);
    wait_until("the snapshot has been polled", || Ok(run.metric(&series)? as i64 == time / 1000))
}

#[test]
fn a_feed_that_hangs_or_lags_by_hours_neither_delays_windows_nor_is_made_late() -> Result<()> {
    let silent = TcpListener::bind("127.0.0.1:0")?;
    for is_embedded in [true, false] {
        let trial = Trial::new()?;
        let [prompt, late] = ["prompt", "late"].map(|name| trial.pipeline.path(name));
        [&prompt, &late].iter().try_for_each(|file| std::fs::write(file, r#"{"header": {}}"#))?;
        // No wait ends while the test runs, so only a feed's own time can close its windows.
        let patient = [
            ("poll_interval", "50ms"),
            ("timeout", "1h"),
            ("frozen_after", "1h"),
            ("idle_timeout", "1h"),
        ];
        let entries = [
            entry("hangs", format_args!("http://{}/", silent.local_addr()?), &patient),
            entry("prompt", prompt.display(), &patient),
            entry("late", late.display(), &patient),
        ];
        let mut run = start(&trial, &entries, is_embedded)?;
        let routes = topics::beside(topics::ROUTE_SPEED, &trial.pipeline.enriched);
        let await_windows = |feed: &str| {
            wait_until("the feed's first two windows are indexed", || {
                Ok(trial.search.count_where(&routes, json!({"term": {"feed": feed}}))? == 2)
            })
        };

        // The legs end 4, 8, ... 24 minutes into a window, so that two windows' grace is over.
        let now = START - START % (5 * MINUTE);
        let hours_ago = now - 180 * MINUTE;
        (0..2).try_for_each(|step| show(&mut run, "late", &late, hours_ago, step))?;
        (0..7).try_for_each(|step| show(&mut run, "prompt", &prompt, now, step))?;
        await_windows("prompt")?;
        assert_eq!(trial.search.count(&routes)?, 2);
        (2..7).try_for_each(|step| show(&mut run, "late", &late, hours_ago, step))?;
        await_windows("late")?;

        wait_until("the run is healthy", || Ok(run.get("/health")?.0 == 200))?;
        let mut status = |name| run.get(&format!("/health/feeds/{name}")).map(|reply| reply.0);
        assert_eq!([status("hangs")?, status("late")?, status("other")?], [503, 200, 404]);
        run.stop()?;
    }
    Ok(())
}
