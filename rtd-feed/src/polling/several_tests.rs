//! Several running feeds, from a file.

use super::*;
use crate::decode::tests::sample;
use crate::source::test_server::{Reply, TestServer};

fn open(urls: &[String], flags: &[&str]) -> (Feeds, Monitor) {
    let (file, monitor) = (tempfile::NamedTempFile::new().unwrap(), Monitor::new());
    let entry = |(number, url)| format!("[[feed]]\nname = 'f{number}'\nurl = '{url}'\n");
    std::fs::write(&file, String::from_iter(urls.iter().enumerate().map(entry))).unwrap();
    let feeds = FeedsSettings { feed_name: None, feeds_file: Some(file.path().into()) };
    (Feeds::open(&crate::test_settings(flags), &feeds, &monitor).unwrap(), monitor)
}

fn answering_once() -> TestServer {
    TestServer::start([Reply::new("200 OK", &sample(1)), Reply::Hang(Vec::new())])
}

#[test]
fn a_feed_of_the_file_gets_nothing_that_was_meant_for_another_server() {
    let server = answering_once();
    let secrets = ["username=hunter2", "password=hunter2", "headers=Key: hunter2", "body=hunter2"];
    let flags = secrets.map(|secret| format!("--feed-{secret}"));
    let (feeds, _) = open(&[server.url()], &flags.each_ref().map(String::as_str));
    let shutdown = Shutdown::new();
    let stop = |_: &[Snapshot]| {
        shutdown.request();
        Ok(())
    };
    feeds.run(&shutdown, stop).unwrap();
    let request = server.request().to_lowercase();
    assert!(request.starts_with("get "), "{request}");
    assert!(!request.contains("hunter2") && !request.contains("authorization"), "{request}");
}

#[test]
fn the_process_is_healthy_while_one_feed_is_and_names_those_that_fail() {
    let (hanging, sound) = (TestServer::start([Reply::Hang(Vec::new())]), answering_once());
    let urls = [hanging.url(), "ftp://127.0.0.1/".into(), sound.url()];
    let (feeds, monitor) = open(&urls, &["--poll-interval=10ms", "--feed-timeout=1h"]);
    assert!(!monitor.health()["feed"].healthy);
    let shutdown = Shutdown::new();
    let outcome = feeds.run(&shutdown, |batch| {
        assert_eq!(batch[0].positions[0].key(), "f2:bus");
        shutdown.request();
        Ok(())
    });
    outcome.unwrap();
    let expected = rtd_service::Health::ok("1 of 3 feeds are healthy; failing: f1");
    assert_eq!(monitor.health()["feed"], expected);
    let metrics = super::tests::metrics(&monitor);
    for series in
        [r#"published_total{feed="f2"} 1"#, r#"healthy{feed="f0"} 0"#, r#"healthy{feed="f2"} 1"#]
    {
        assert!(metrics.contains(&format!("rtd_feed_{series}")), "{metrics}");
    }
}

#[test]
fn in_congestion_a_replay_waits_while_a_live_feed_goes_on() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("0.pb"), sample(1)).unwrap();
    let paths = [folder.path().into(), folder.path().join("0.pb")];
    let (mut feeds, _) = open(&paths.map(|it| it.display().to_string()), &["--poll-interval=5ms"]);
    let (eased, shutdown, mut live) = (Shutdown::new(), Shutdown::new(), 0);
    let watched = eased.clone();
    feeds.hold_replays_while(move || !watched.is_requested());
    let outcome = feeds.run(&shutdown, |batch| {
        if batch.iter().any(|snapshot| snapshot.feed.as_deref() == Some("f0")) {
            assert!(eased.is_requested());
            shutdown.request();
        }
        live += 1;
        if live == 10 {
            eased.request();
        }
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn first_polls_are_spread_over_the_interval_but_a_few_feeds_start_soon() {
    let delay = |place, live| first_delay(Duration::from_secs(30), place, live).as_millis();
    assert_eq!([delay(0, 500), delay(1, 500), delay(499, 500), delay(2, 3)], [0, 60, 29_940, 500]);
}
