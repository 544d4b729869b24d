//! The running feed, with folders, loopback servers and publishers that fail.

use kstreams::Error;

use super::*;
use crate::decode::tests::sample;
use crate::source::test_server::{Reply, TestServer};

fn open(source: &str, flags: &[&str]) -> (Feeds, Monitor) {
    let monitor = Monitor::new();
    let settings = crate::test_settings(&[&["--feed-url", source], flags].concat());
    (Feeds::open(&settings, &FeedsSettings::default(), &monitor).unwrap(), monitor)
}

fn folder(files: &[&[u8]]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (number, bytes) in files.iter().enumerate() {
        std::fs::write(folder.path().join(format!("{number}.pb")), bytes).unwrap();
    }
    folder
}

fn outage() -> Error {
    Error::Kafka { action: "write".into(), cause: "no broker".into() }
}

const END: i64 = -1;

fn second(snapshot: &Snapshot) -> i64 {
    if snapshot.is_end { END } else { snapshot.timestamp.unwrap() / 1000 }
}

pub(super) fn metrics(monitor: &Monitor) -> String {
    prometheus::TextEncoder::new().encode_to_string(&monitor.registry().gather()).unwrap()
}

#[test]
fn a_replay_goes_past_a_bad_file_and_an_outage_and_loses_nothing() {
    let folder = folder(&[&sample(1), b"<html>", &sample(2), &sample(3), &sample(4)]);
    let (feed, monitor) =
        open(folder.path().to_str().unwrap(), &["--poll-interval=0", "--feed-backlog=1"]);
    let (mut published, mut attempts) = (Vec::new(), 0);
    let outcome = feed.run(&Shutdown::new(), |batch| {
        attempts += 1;
        match attempts {
            2 => return Err(outage()),
            3 => assert_eq!(monitor.health()["publishing"].detail, outage().to_string()),
            _ => {}
        }
        published.push(second(&batch[0]));
        Ok(())
    });
    assert_eq!(published, [1, 2, 3, 4, END]);
    assert_eq!(outcome.unwrap_err().to_string(), "1 of the files could not be read");
    assert!(monitor.health().values().all(|check| check.healthy));
    assert!(metrics(&monitor).contains("rtd_feed_published_total 4"));
}

#[test]
fn polling_goes_on_after_failures() {
    let server = TestServer::start([
        Reply::new("500 Oops", b""),
        Reply::new("200 OK", &sample(1)),
        Reply::new("200 OK", b""),
        Reply::new("200 OK", &sample(2)),
        Reply::Hang(Vec::new()),
    ]);
    let (feed, monitor) = open(&server.url(), &["--poll-interval=1ms", "--feed-timeout=1h"]);
    let (shutdown, mut published) = (Shutdown::new(), Vec::new());
    let outcome = feed.run(&shutdown, |batch| {
        published.push(second(&batch[0]));
        if published.len() == 2 {
            // The stop comes while the fifth request hangs.
            (0..5).for_each(|_| drop(server.request()));
            shutdown.request();
        }
        Ok(())
    });
    outcome.unwrap();
    assert_eq!(published, [1, 2]);
    assert!(metrics(&monitor).contains("rtd_feed_polls_total{outcome=\"failed\"} 2"));
}

#[test]
fn a_live_feed_is_polled_through_an_outage_and_every_position_is_accounted_for() {
    let replies = (1..=6).map(|time| Reply::new("200 OK", &sample(time)));
    let server = TestServer::start(replies.chain([Reply::Hang(Vec::new())]));
    let (feed, monitor) = open(&server.url(), &["--poll-interval=1ms", "--feed-backlog=3"]);
    let (shutdown, mut published) = (Shutdown::new(), Vec::new());
    let outcome = feed.run(&shutdown, |batch| {
        if !shutdown.is_requested() {
            (0..7).for_each(|_| drop(server.request()));
            shutdown.request();
        }
        published.push(second(&batch[0]));
        Ok(())
    });
    outcome.unwrap();
    assert!(published.ends_with(&[4, 5, 6]) && published.len() <= 4, "{published:?}");
    assert!(metrics(&monitor).contains(&format!("rtd_feed_dropped_total {}", 6 - published.len())));
}

#[test]
fn a_file_that_stays_the_same_is_reread_and_shows_as_frozen() {
    let folder = folder(&[&sample(1)]);
    let file = folder.path().join("0.pb");
    let (feed, monitor) =
        open(file.to_str().unwrap(), &["--poll-interval=2ms", "--feed-frozen-after=1ms"]);
    let (shutdown, mut published) = (Shutdown::new(), Vec::new());
    let outcome = feed.run(&shutdown, |batch| {
        published.push(second(&batch[0]));
        if published.ends_with(&[END, 1, 1]) {
            shutdown.request();
        }
        Ok(())
    });
    outcome.unwrap();
    assert_eq!(published.iter().filter(|second| **second == END).count(), 1);
    assert!(monitor.health()["feed"].detail.starts_with("frozen"));
    assert!(metrics(&monitor).contains("rtd_feed_frozen 1"));
}

#[test]
fn a_stop_during_an_outage_says_what_is_unpublished() {
    let folder = folder(&[&sample(1)]);
    let (feed, _) = open(folder.path().to_str().unwrap(), &[]);
    let shutdown = Shutdown::new();
    let outcome = feed.run(&shutdown, |_| {
        shutdown.request();
        Err(outage())
    });
    assert_eq!(outcome.unwrap_err().to_string(), "stopped with 1 positions unpublished");
}
