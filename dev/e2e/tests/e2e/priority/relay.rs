//! Order, loss and sessions through the relay.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use anyhow::Result;
use rtd_e2e::{Mosquitto, Process, Relay, SlowSubscriber, Version, wait_until};
use rumqttc::QoS;
use tempfile::TempDir;

use super::{loopback, publish_numbered, test_client};

const VERSIONS: [Version; 2] = [Version::V311, Version::V5];
/// At most this many have left the relay before a subscriber starts to read.
const PAST_RECALL: usize = 40;

fn take_numbers(subscriber: &mut SlowSubscriber, count: usize) -> Result<Vec<usize>> {
    (0..count).map(|_| Ok(std::str::from_utf8(&subscriber.take()?.1)?.parse()?)).collect()
}

/// Waits until the relay has had `count` messages from the broker in all.
fn await_relayed(relay: &mut Relay, count: usize) -> Result<()> {
    wait_until("the relay has every message", || {
        let ended = relay.process.metric("mqtt_relay_messages_total")?;
        Ok(ended + relay.process.metric("mqtt_relay_waiting")? >= count as f64)
    })
}

/// Mosquitto's own client, for one of our ports.
fn mosquitto(program: &str, port: u16, arguments: &str) -> Command {
    let mut command = Command::new(program);
    command.args(["-h", "127.0.0.1", "-p", &port.to_string()]).args(arguments.split(' '));
    command
}

#[test]
fn a_backlog_leaves_by_class_and_then_by_arrival_at_every_qos() -> Result<()> {
    let classes = ["other/a", "routine/a", "priority/a", "immediate/a", "flash/a"];
    let topics = [["other/a"; 100].to_vec(), classes.repeat(20)].concat();
    for version in VERSIONS {
        for qos in [QoS::AtMostOnce, QoS::AtLeastOnce, QoS::ExactlyOnce] {
            let broker = Mosquitto::start()?;
            // Answered in order, no more QoS 2 messages could overtake than this client's window has.
            let at_once = ((version, qos) == (Version::V5, QoS::ExactlyOnce)).to_string();
            let mut relay = Relay::start(&broker.url(), &[("RELAY_ACK_AT_ONCE", &at_once)])?;
            let mut slow =
                SlowSubscriber::connect(relay.address, version, "slow")?.subscribe("#", qos)?;
            publish_numbered(relay.address.port(), &topics, qos)?;
            await_relayed(&mut relay, topics.len())?;

            let received = take_numbers(&mut slow, topics.len())?;
            let rank = |n: &usize| (classes.iter().rev().position(|it| *it == topics[*n]), *n);
            let early = match qos {
                // The socket is the only window, and can take a few more while they still arrive.
                QoS::AtMostOnce => {
                    (0..).take_while(|at| !received[*at..].is_sorted_by_key(rank)).count()
                }
                _ => received.iter().zip(0..).take_while(|(number, at)| *number == at).count(),
            };
            assert!(early <= PAST_RECALL, "{version:?} {qos:?}: {received:?}");
            let mut rest =
                Vec::from_iter((0..topics.len()).filter(|n| !received[..early].contains(n)));
            rest.sort_by_key(rank);
            let expected = [&received[..early], &rest].concat();
            assert_eq!(received, expected, "{version:?} {qos:?}");
        }
    }
    Ok(())
}

#[test]
fn overflow_costs_only_the_least_urgent_and_only_where_the_qos_allows() -> Result<()> {
    let topics = [["routine/a"; 100].to_vec(), ["routine/a", "flash/a"].repeat(40)].concat();
    for (qos, drops_qos1, may_lose) in [
        (QoS::AtMostOnce, "false", true),
        (QoS::AtLeastOnce, "false", false),
        (QoS::AtLeastOnce, "true", true),
        (QoS::ExactlyOnce, "true", false),
    ] {
        let broker = Mosquitto::start()?;
        let variables = [("RELAY_QUEUE_MESSAGES", "50"), ("RELAY_DROP_QOS1", drops_qos1)];
        let mut relay = Relay::start(&broker.url(), &variables)?;
        let mut slow =
            SlowSubscriber::connect(relay.address, Version::V311, "slow")?.subscribe("#", qos)?;
        publish_numbered(broker.port, &topics, qos)?;
        await_relayed(&mut relay, topics.len())?;
        let series = r#"mqtt_relay_messages_total{class="ROUTINE",outcome="dropped"}"#;
        let dropped = relay.process.metric(series)? as usize;
        assert_eq!(dropped > 0, may_lose, "{qos:?} {drops_qos1}");
        let received = take_numbers(&mut slow, topics.len() - dropped)?;
        assert_eq!(received.iter().filter(|number| topics[**number] == "flash/a").count(), 40);
    }
    Ok(())
}

#[test]
fn a_backlog_past_the_byte_limit_stays_with_the_broker_and_all_of_it_comes() -> Result<()> {
    let topics = ["routine/a"; 1000];
    for qos in [QoS::AtLeastOnce, QoS::ExactlyOnce] {
        let broker = Mosquitto::start()?;
        let relay = Relay::start(&broker.url(), &[("RELAY_QUEUE_BYTES", "50kB")])?;
        let mut slow =
            SlowSubscriber::connect(relay.address, Version::V5, "slow")?.subscribe("#", qos)?;
        publish_numbered(broker.port, &topics, qos)?;
        assert_eq!(take_numbers(&mut slow, topics.len())?, Vec::from_iter(0..topics.len()));
    }
    Ok(())
}

#[test]
fn a_killed_relay_loses_nothing_and_repeats_a_message_only_under_its_own_id() -> Result<()> {
    let topics = ["routine/a", "flash/a"].repeat(100);
    let broker = Mosquitto::start()?;
    let mut relay = Relay::start(&broker.url(), &[])?;
    let connect = |relay: &Relay| SlowSubscriber::connect(relay.address, Version::V5, "slow");
    let mut slow = connect(&relay)?.subscribe("#", QoS::ExactlyOnce)?;
    publish_numbered(broker.port, &topics, QoS::ExactlyOnce)?;
    await_relayed(&mut relay, topics.len())?;
    let (mut ids, mut has_crashed) = (std::collections::HashMap::new(), false);
    while ids.len() < topics.len() {
        if ids.len() == 60 && !has_crashed {
            slow.ping()?;
            relay.process.kill()?;
            relay = Relay::start(&broker.url(), &[])?;
            (slow, has_crashed) = (connect(&relay)?, true);
        }
        let publish = slow.take_publish()?;
        assert_eq!(*ids.entry(publish.payload).or_insert(publish.pkid), publish.pkid);
    }
    Ok(())
}

#[test]
fn a_killed_relay_that_acknowledges_at_once_loses_nothing_and_repeats_nothing() -> Result<()> {
    let topics = ["routine/a", "flash/a"].repeat(100);
    for (version, qos) in
        VERSIONS.into_iter().flat_map(|it| [(it, QoS::AtLeastOnce), (it, QoS::ExactlyOnce)])
    {
        let broker = Mosquitto::start()?;
        let mut relay = Relay::start(&broker.url(), &[("RELAY_ACK_AT_ONCE", "true")])?;
        let mut slow =
            SlowSubscriber::connect(relay.address, version, "slow")?.subscribe("#", qos)?;
        publish_numbered(broker.port, &topics, qos)?;
        await_relayed(&mut relay, topics.len())?;
        let mut received = take_numbers(&mut slow, 60)?;
        // The answer comes after the broker has read every acknowledgement so far.
        slow.ping()?;
        relay.process.kill()?;

        let relay = Relay::start(&broker.url(), &[])?;
        let mut slow = SlowSubscriber::connect(relay.address, version, "slow")?;
        received.extend(take_numbers(&mut slow, topics.len() - 60)?);
        for parity in [0, 1] {
            let on_topic: Vec<_> = received.iter().copied().filter(|n| n % 2 == parity).collect();
            let expected: Vec<_> = (parity..topics.len()).step_by(2).collect();
            assert_eq!(on_topic, expected, "{version:?} {qos:?}");
        }
    }
    Ok(())
}

#[test]
fn mosquittos_own_clients_keep_their_logins_wills_and_retained_messages() -> Result<()> {
    let folder = TempDir::new()?;
    let passwords = folder.path().join("passwords");
    Process::run(
        Command::new("mosquitto_passwd").args(["-c", "-b"]).arg(&passwords).args(["me", "hunter2"]),
    )?;
    let broker =
        Mosquitto::with_configuration(|_| format!("password_file {}\n", passwords.display()))?;
    let relay = Relay::start(&broker.url(), &[])?;
    let wills = broker.subscribe("will/#")?;
    for version in ["mqttv31", "mqttv311", "mqttv5"] {
        let run = |program, arguments: &str| {
            let arguments = format!("-V {version} -u me {arguments}");
            Process::spawn(&mut mosquitto(program, relay.address.port(), &arguments))
        };
        let publish = format!("-P hunter2 -t flash/a -m {version} -r -q 2 --will-topic will/clean");
        run("mosquitto_pub", &publish)?.succeed()?;
        let mut refused = run("mosquitto_pub", "-P wrong -t flash/a -m no -r")?;
        assert!(!refused.wait()?.success() && refused.log()?.contains("authori"), "{version}");

        let mut subscriber =
            run("mosquitto_sub", "-P hunter2 -t flash/# -U x -q 1 --will-topic will/lost")?;
        wait_until(
            "the message is printed",
            || Ok(subscriber.output()? == format!("{version}\n")),
        )?;
        subscriber.kill()?;
        assert_eq!(wills.take(1)?.iter().map(|it| &it.topic).collect::<Vec<_>>(), ["will/lost"]);
    }
    assert!(!relay.process.log()?.contains("hunter2"));
    Ok(())
}

#[test]
fn a_client_that_cannot_be_upgraded_gets_the_brokers_own_answer() -> Result<()> {
    // Under MQTT 5 this broker would shorten the keep-alive, which 3.1.1 cannot be told.
    let mut broker = Mosquitto::with_configuration(|_| "max_keepalive 10\n".into())?;
    let relay = Relay::start(&broker.url(), &[])?;
    let status = |port| {
        Process::spawn(&mut mosquitto("mosquitto_pub", port, "-V mqttv311 -k 77 -t a -m b -q 1"))?
            .wait()
    };
    let through_relay = status(relay.address.port())?;
    let attempts = broker.process.wait_for_log("New connection")?.matches("New connection").count();
    assert!(attempts >= 2);
    assert_eq!(through_relay, status(broker.port)?);
    Ok(())
}

#[test]
fn tls_works_on_both_sides() -> Result<()> {
    let folder = TempDir::new()?;
    let request = "req -x509 -days 2 -noenc -newkey ec -pkeyopt ec_paramgen_curve:P-256 \
        -subj /CN=relay -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem";
    Process::run(Command::new("openssl").current_dir(&folder).args(request.split(' ')))?;
    let [cert, key] =
        ["cert.pem", "key.pem"].map(|name| folder.path().join(name).display().to_string());
    let broker = Mosquitto::with_configuration(|port| {
        format!("listener {port} 127.0.0.1\ncertfile {cert}\nkeyfile {key}\n")
    })?;
    let variables = [
        ("RELAY_TLS_CERT_FILE", &*cert),
        ("RELAY_TLS_KEY_FILE", &key),
        ("RELAY_BROKER_CA_FILE", &cert),
    ];
    let relay = Relay::start(&format!("mqtts://127.0.0.1:{}", broker.tls_port), &variables)?;
    let mut synthetic = rtd_e2e::binary("mqtt-priority")?;
    synthetic
        .args("synthetic -t flash -q 1 -p 2 --timeout 120".split(' '))
        .env("MQTT_CA_FILE", &cert);
    let report = Process::run(synthetic.args(["-b", &format!("mqtts://{}", relay.address)]))?;
    assert_eq!(super::client::counts(&report), ["flash 200 200 0"]);
    Ok(())
}

#[test]
fn bad_input_and_a_missing_broker_close_only_that_connection() -> Result<()> {
    let mut broker = Mosquitto::start()?;
    let mut relay = Relay::start(&broker.url(), &[("RELAY_MAX_CLIENTS", "2")])?;
    let mut good = SlowSubscriber::connect(relay.address, Version::V5, "good")?
        .subscribe("#", QoS::AtLeastOnce)?;
    let is_closed_after = |bytes: &[u8], relay: &mut Relay, cause| {
        let mut stream = TcpStream::connect(relay.address)?;
        stream.write_all(bytes)?;
        assert_eq!(stream.read(&mut [0]).unwrap_or(0), 0);
        relay.process.wait_for_log(cause).map(drop)
    };
    for (bytes, cause) in [
        (b"\xc0\0".as_slice(), "is not CONNECT"),
        (b"\x10\xff\xff\xff\x7f", "over the limit"),
        (b"\x10\x02\0\0", "is not valid"),
    ] {
        is_closed_after(bytes, &mut relay, cause)?;
        wait_until("its place is free", || Ok(relay.process.metric("mqtt_relay_clients")? == 1.0))?;
    }
    let second = SlowSubscriber::connect(relay.address, Version::V311, "second")?;
    is_closed_after(b"", &mut relay, "RELAY_MAX_CLIENTS")?;
    Process::run(&mut test_client(loopback(broker.port), "publish 7 -t a -q 1")?)?;
    assert_eq!(take_numbers(&mut good, 1)?, [7]);

    broker.process.stop()?;
    assert!(good.receive().is_err());
    drop((good, second));
    wait_until("both have gone", || Ok(relay.process.metric("mqtt_relay_clients")? == 0.0))?;
    assert!(SlowSubscriber::connect(relay.address, Version::V5, "good").is_err());
    assert_eq!(relay.process.get("/health")?.0, 503);
    broker.restart()?;
    SlowSubscriber::connect(relay.address, Version::V5, "good")?;
    assert_eq!(relay.process.get("/health")?.0, 200);
    relay.process.stop()
}
