//! The test client's commands, through the relay.

use anyhow::Result;
use rtd_e2e::{Mosquitto, Process, Relay, wait_until};

use super::{loopback, test_client};

/// Each row of a report as `topic sent received lost`, having checked its delays.
pub fn counts(report: &str) -> Vec<String> {
    let row = |line: &str| {
        let cells: Vec<_> = line.split_whitespace().collect();
        let percentiles_to_sum = cells[5..].iter().filter_map(|cell| cell.parse::<f64>().ok());
        assert!([0.0].into_iter().chain(percentiles_to_sum).is_sorted(), "{report}");
        assert_eq!(cells[4] == "-", cells[2] == "0", "{report}");
        cells[..4].join(" ")
    };
    report.lines().skip(1).map(row).collect()
}

#[test]
fn a_named_subscriber_keeps_its_subscription_until_it_is_unsubscribed() -> Result<()> {
    let broker = Mosquitto::start()?;
    let relay = Relay::start(&broker.url(), &[])?;
    let start = |arguments| Process::spawn(&mut test_client(relay.address, arguments)?);
    let prints =
        |process: &Process, text| wait_until("it prints", || Ok(process.output()? == text));
    start("publish kept -t a/b -r -q 1")?.succeed()?;
    let mut subscriber = start("subscribe a/# -c me -q 1")?;
    prints(&subscriber, "a/b: kept\n")?;
    // Once a later message is through, the first one's acknowledgement is on its way.
    start("publish live -t a/c")?.succeed()?;
    prints(&subscriber, "a/b: kept\na/c: live\n")?;
    subscriber.kill()?;

    start("publish waiting -t a/c -q 2")?.succeed()?;
    start("unsubscribe a/# -c me")?.succeed()?;
    let mut again = start("unsubscribe a/# -c me")?;
    assert!(!again.wait()?.success() && again.log()?.contains("no subscription"));
    start("publish unwanted -t a/c -q 1")?.succeed()?;
    start("publish last -t z -r -q 1")?.succeed()?;
    prints(&start("subscribe z -c me -q 1")?, "a/c: waiting\nz: last\n")
}

#[test]
fn synthetic_accounts_for_every_message_on_each_topic() -> Result<()> {
    let broker = Mosquitto::start()?;
    let relay = Relay::start(&broker.url(), &[])?;
    for qos in 0..=2 {
        let arguments = format!("synthetic -t flash -t other -n 50 -p 3 -q {qos} --timeout 120");
        let report = Process::run(&mut test_client(relay.address, &arguments)?)?;
        assert_eq!(counts(&report), ["flash 150 150 0", "other 150 150 0"]);
    }
    Ok(())
}

#[test]
fn synthetic_reports_what_a_broker_discards_as_lost() -> Result<()> {
    let rules = tempfile::NamedTempFile::new()?;
    std::fs::write(&rules, "topic write void/#\n")?;
    let broker =
        Mosquitto::with_configuration(|_| format!("acl_file {}\n", rules.path().display()))?;
    let arguments = "synthetic -t void -n 5 -p 1 -q 1 --timeout 3";
    let report = Process::run(&mut test_client(loopback(broker.port), arguments)?)?;
    assert_eq!(counts(&report), ["void 5 0 5"]);
    Ok(())
}

#[test]
fn analyze_trims_what_periodic_sends_and_gives_up_on_silence() -> Result<()> {
    let broker = Mosquitto::start()?;
    let start = |arguments| Process::spawn(&mut test_client(loopback(broker.port), arguments)?);
    let mut analyze = start("analyze bus -n 30 --discard-start 3 --discard-end 2 --timeout 120")?;
    analyze.wait_for_log("subscribed")?;
    let mut periodic = start("periodic -t bus/1 -i 1 -n 30 -q 1 -p bus/# FLASH")?;
    periodic.succeed()?;
    assert!(periodic.output()?.ends_with("sent 30 of 30\n"));
    analyze.succeed()?;
    assert_eq!(counts(&analyze.output()?), ["bus/1 - 25 0"]);

    for (arguments, cause) in [
        ("analyze bus --timeout 0.1", "only 0 of 100"),
        ("analyze bus -n 20", "--discard-start"),
        ("publish x -t a -q 3", "0, 1 or 2"),
        ("publish x -t a/#", "without + and #"),
        ("publish x -t a -p a URGENT", "FLASH"),
    ] {
        let mut process = start(arguments)?;
        assert!(!process.wait()?.success() && process.log()?.contains(cause), "{arguments}");
    }
    Ok(())
}
