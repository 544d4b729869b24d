//! The ToS byte of each class, as tcpdump sees it on one of our own loopback ports. Capturing
//! needs root, or CAP_NET_RAW on tcpdump.

use std::collections::BTreeSet;
use std::process::Command;

use anyhow::{Context, Result};
use rtd_e2e::{
    Depositor, Mosquitto, Process, Relay, SlowSubscriber, Version, class_rules, wait_until,
};
use rtd_model::BusPositionSpeed;
use rumqttc::QoS;

use super::{loopback, publish_numbered, test_client};

const MARKS: [(&str, &str); 5] = [
    ("flash/a", "0x18"),
    ("immediate/a", "0x10"),
    ("priority/a", "0x8"),
    ("routine/a", "0x0"),
    ("other/a", "0x0"),
];

struct Capture(Process);

impl Capture {
    /// `direction` is `src` or `dst`.
    fn start(direction: &str, port: u16) -> Result<Self> {
        let mut command = Command::new("tcpdump");
        command.args("-i lo -p -n -t -v -A -l --immediate-mode -s 16384 -B 32768".split(' '));
        command.arg(format!("tcp {direction} port {port} and (host 127.0.0.1 or host ::1)"));
        let mut process = Process::spawn(&mut command).context("./x test installs tcpdump")?;
        process.wait_for_log("listening on lo").context("capturing needs root or CAP_NET_RAW")?;
        Ok(Self(process))
    }

    /// Waits for `each` messages on every topic, and expects no mark but the topic's own.
    fn expect(mut self, marks: &[(&str, &str)], each: usize) -> Result<()> {
        wait_until("every message is captured", || {
            let text = self.0.output()?;
            Ok(marks.iter().all(|(topic, _)| text.matches(topic).count() >= each))
        })?;
        self.0.stop()?;
        let text = format!("\n{}", self.0.output()?);
        let (mut seen, mut segments) = (BTreeSet::new(), BTreeSet::new());
        for packet in text.split("\nIP").skip(1) {
            let after =
                |label| packet.split_once(label).and_then(|it| it.1.split([',', ' ']).next());
            // A retransmission takes the mark of its own moment.
            let source = packet.split_once(" > ").and_then(|it| it.0.split_whitespace().last());
            if segments.insert((source, after(", seq "))) {
                // For IPv6, tcpdump pads the class to two digits and leaves out a zero.
                let mark =
                    after("(tos ").or(after("(class ")).unwrap_or("0x0").replace("0x08", "0x8");
                let topics = marks.iter().filter(|(topic, _)| packet.contains(topic));
                seen.extend(topics.map(|(topic, _)| (*topic, mark.clone())));
            }
        }
        assert_eq!(seen, marks.iter().map(|(topic, mark)| (*topic, mark.to_string())).collect());
        Ok(())
    }
}

#[test]
fn the_relay_marks_each_class_even_behind_a_backlog() -> Result<()> {
    let topics = MARKS.map(|(topic, _)| topic).repeat(20);
    let unmarked = MARKS.map(|(topic, _)| (topic, "0x0"));
    for (version, listen, is_on, marks) in [
        (Version::V311, "127.0.0.1:0", "true", MARKS),
        (Version::V5, "127.0.0.1:0", "true", MARKS),
        (Version::V5, "[::1]:0", "true", MARKS),
        (Version::V5, "127.0.0.1:0", "false", unmarked),
    ] {
        let broker = Mosquitto::start()?;
        let relay = Relay::start(&broker.url(), &[("RELAY_LISTEN", listen), ("MQTT_DSCP", is_on)])?;
        let capture = Capture::start("src", relay.address.port())?;
        let mut slow = SlowSubscriber::connect(relay.address, version, "slow")?
            .subscribe("#", QoS::AtMostOnce)?;
        publish_numbered(broker.port, &topics, QoS::AtMostOnce)?;
        topics.iter().try_for_each(|_| slow.take().map(drop))?;
        // A topic that is cut in two by a segment's end is not found.
        capture.expect(&marks, 15)?;
    }
    Ok(())
}

#[test]
fn the_test_client_marks_each_class() -> Result<()> {
    let broker = Mosquitto::start()?;
    let capture = Capture::start("dst", broker.port)?;
    let rules =
        "-p flash/# FLASH -p immediate/# immediate -p priority/+ PRIORITY -p routine/a ROUTINE";
    for (topic, _) in MARKS {
        Process::run(&mut test_client(
            loopback(broker.port),
            &format!("publish hello -t {topic} {rules}"),
        )?)?;
    }
    capture.expect(&MARKS, 1)
}

#[test]
fn mec_sink_marks_each_class_on_one_connection() -> Result<()> {
    let (mut depositor, broker) = (Depositor::new("bus-marks", &[])?, Mosquitto::start()?);
    depositor.pipeline.create_topics()?;
    let routes = MARKS.map(|(topic, _)| topic.trim_end_matches("/a")).repeat(20);
    let bus = |route: &&str| BusPositionSpeed {
        route_id: Some(route.to_string()),
        ..crate::mec::bus("a")
    };
    depositor.write_buses(&routes.iter().map(bus).collect::<Vec<_>>())?;
    let rules = class_rules()?;
    let under_prefix = std::fs::read_to_string(&rules)?.replace("<filter>", "<filter>rtd/bus/");
    std::fs::write(&rules, under_prefix)?;

    let capture = Capture::start("dst", broker.port)?;
    depositor.set("MQTT_PRIORITY_RULES", rules.path()).set("MQTT_DSCP", "true");
    // The limit makes the classes take their turns one message at a time, as well as in a burst.
    let mut sink =
        depositor.set("MQTT_PUBLISH_RATE", "50").set("MQTT_URL", broker.url()).start()?;
    capture.expect(&MARKS, 20)?;
    sink.stop()
}
