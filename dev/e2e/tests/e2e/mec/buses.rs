//! Enriched buses as JSON and as BSMs, from `mec-sink` and from `rtd run`.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use rtd_e2e::{Depositor, Mosquitto, Pipeline, Process};
use rtd_model::{BusPositionSpeed, Location};
use rumqttc::QoS;
use serde_json::json;

use super::{await_count, bus, decode_independently, outcome};

#[test]
fn a_subscriber_chooses_by_route_vehicle_or_area() -> Result<()> {
    let (mut depositor, broker) = (Depositor::new("bus-json", &[])?, Mosquitto::start()?);
    depositor.pipeline.create_topics()?;
    let buses = [
        BusPositionSpeed { route_id: Some("15/L".into()), miles_per_hour: Some(12.5), ..bus("1") },
        bus("a/+#\u{0}"),
        BusPositionSpeed { location: Location { lat: 40.75, lon: -73.98 }, ..bus("3") },
    ];
    let filters = ["rtd/bus/15%2FL/#", "rtd/bus/+/a%2F%2B%23%00/#", "rtd/bus/+/+/d/r/5/#"];
    let subscribers = filters.map(|filter| broker.subscribe(filter));
    depositor.write("BUS_MQTT", ["not Avro"])?;
    depositor.write_buses(&buses)?;
    let mut sink = depositor.set("MQTT_URL", broker.url()).start()?;
    await_count(&mut sink, &outcome("mqtt", "BUS", "success"), 3)?;
    await_count(&mut sink, &outcome("mqtt", "BUS", "invalid"), 1)?;
    for (subscriber, bus) in subscribers.into_iter().zip(buses) {
        let [message] = &subscriber?.take(1)?[..] else { panic!("too many for {}", bus.id) };
        assert_eq!(serde_json::from_slice::<BusPositionSpeed>(&message.payload)?, bus);
        assert_eq!((message.qos, message.topic.split('/').count()), (QoS::AtLeastOnce, 11));
    }
    sink.stop()?;
    assert!(!sink.log()?.contains("rdkafka::"), "the client complains of how it was closed");
    Ok(())
}

#[test]
fn a_login_works_over_tls_and_a_refused_one_is_reported_without_being_shown() -> Result<()> {
    let mut depositor = Depositor::new("bus-login", &[])?;
    depositor.pipeline.create_topics()?;
    let ca = depositor.pipeline.servers.get("LOCAL_CA_FILE")?.to_owned();
    let (pem, passwords) =
        (Path::new(&ca).with_file_name("broker.pem"), depositor.pipeline.path("passwords"));
    Process::run(
        Command::new("mosquitto_passwd")
            .args(["-b", "-c"])
            .arg(&passwords)
            .args(["me", "right/one"]),
    )?;
    let broker = Mosquitto::with_configuration(|port| {
        let (pem, passwords) = (pem.display(), passwords.display());
        format!(
            "password_file {passwords}\nlistener {port} 127.0.0.1\ncertfile {pem}\nkeyfile {pem}\n"
        )
    })?;
    let subscriber = broker.subscribe("#")?;
    depositor.write_buses(&[bus("1")])?;
    let url = |password| format!("mqtts://me:{password}@127.0.0.1:{}", broker.tls_port);

    depositor.set("MQTT_CA_FILE", &ca).set("LOGGING_LEVEL", "TRACE");
    let mut sink = depositor.set("MQTT_URL", url("mistyped")).start()?;
    sink.wait_for_log("NotAuthorized")?;
    let (status, health) = sink.get("/health")?;
    sink.stop()?;
    assert!(status == 503 && !(health + &sink.log()?).contains("mistyped"));

    let mut sink = depositor.set("MQTT_URL", url("right%2Fone")).start()?;
    subscriber.take(1)?;
    sink.stop()
}

#[test]
fn only_real_and_recent_buses_become_bsms_which_asn1tools_decodes() -> Result<()> {
    let (mut depositor, nmi) = (Depositor::new("bus-bsm", &["BUS_MQTT"])?, Mosquitto::start()?);
    let subscriber = nmi.subscribe("#")?;
    let mut sink = depositor.add_broker("NMI", &nmi).start_healthy()?;
    let old = BusPositionSpeed { timestamp: kstreams::now_millis() - 61_000, ..bus("old") };
    let moving =
        BusPositionSpeed { miles_per_hour: Some(25.0), bearing: Some(90.0), ..bus("6001") };
    depositor.write_buses(&[old, bus("sim-1"), moving.clone(), bus("6001")])?;

    let [first, second] = &subscriber.take(2)?[..] else { panic!("too many BSMs") };
    assert_eq!(first.topic, "v1/g32/9/x/m/9/b/y/u/20");
    let (first, second) =
        (decode_independently(&first.payload)?, decode_independently(&second.payload)?);
    let unavailable = "unavailable";
    let expected = json!({
        "msgCnt": 0, "id": second["id"], "secMark": moving.timestamp % 60_000,
        "lat": 411_269_876, "long": -1_047_269_563, "elev": -4096,
        "accuracy": {"semiMajor": 255, "semiMinor": 255, "orientation": 65535},
        "transmission": unavailable, "speed": 559, "heading": 7200, "angle": 127,
        "accelSet": {"long": 2001, "lat": 2001, "vert": -127, "yaw": 0},
        "brakes": {
            "wheelBrakes": "80", "traction": unavailable, "abs": unavailable, "scs": unavailable,
            "brakeBoost": unavailable, "auxBrakes": unavailable,
        },
        "size": {"width": 0, "length": 0},
    });
    assert_eq!(first, expected);
    assert_eq!(
        json!([second["msgCnt"], second["speed"], second["heading"]]),
        json!([1, 8191, 28800])
    );
    await_count(&mut sink, &outcome("nmi", "BUS", "stale"), 1)?;
    await_count(&mut sink, &outcome("nmi", "BUS", "filtered"), 1)?;
    sink.stop()
}

#[test]
fn rtd_run_publishes_every_record_embedded_and_on_kafka() -> Result<()> {
    let (pipeline, broker) = (Pipeline::new("run-mqtt")?, Mosquitto::start()?);
    for prefix in ["kafka", "embedded"] {
        let subscriber = broker.subscribe(&format!("{prefix}/#"))?;
        let mut command = pipeline.command("rtd")?;
        command
            .args(["run", "--simulate"])
            .env("SIMULATE_VEHICLES", "100")
            .env("SIMULATE_SNAPSHOTS", "10");
        command.env("MQTT_URL", broker.url()).env("MQTT_TOPIC_PREFIX", prefix);
        if prefix == "embedded" {
            command.env_remove("BOOTSTRAP_SERVERS").env_remove("STATE_DIR");
        }
        let mut run = Process::spawn(&mut command)?;
        run.succeed()?;
        let summary = run.output()? + &run.log()?;
        let records = summary.lines().find_map(|line| line.strip_prefix("records "));
        let records: usize = records.context("no summary")?.trim().parse()?;
        assert!(records > 500);
        assert_eq!(subscriber.take(records)?.len(), records, "{prefix}");
    }
    Ok(())
}
