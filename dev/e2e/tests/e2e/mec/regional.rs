//! The regional depositors: limits, the MAP cache, metrics and Kafka's login.

use anyhow::Result;
use rtd_e2e::{Depositor, Mosquitto, wait_until};
use serde_json::{Value, json};

use super::{FRESH, LAT, LONG, LONG_AGO, await_count, bsm, ode, outcome};

fn map(id: u16) -> String {
    let intersection = json!({"id": {"id": id}, "refPoint": {"lat": LAT, "long": LONG}});
    ode(id.into(), LONG_AGO, json!({"MapData": {"intersections": [intersection]}}))
}

fn spat(id: u16) -> String {
    ode(id.into(), FRESH, json!({"SPAT": {"intersections": [{"id": {"id": id}}]}}))
}

#[test]
fn spat_is_placed_after_a_restart_and_is_not_starved_by_a_flood_of_bsms() -> Result<()> {
    let mut depositor = Depositor::new("spat", &["BSM_MQTT", "SPAT_MQTT", "MAP_MQTT"])?;
    let nmi = Mosquitto::start()?;
    let subscriber = nmi.subscribe("v1/g32/9/x/m/9/b/y/u/19")?;
    depositor.add_broker("NMI", &nmi).set("NMI_MQTT_PUBLISH_RATE", "20");
    depositor.set("DEPOSITORS_STALE_MESSAGE_THRESHOLD", "600000");
    depositor.set("DEPOSITORS_SPAT_INTERSECTION_FILTER_ENABLED", "true");
    depositor.set("DEPOSITORS_SPAT_BLOCKED_INTERSECTIONS", "2, 9");
    depositor.write("MAP_MQTT", [map(1), map(2)])?;
    let mut sink = depositor.start()?;
    await_count(&mut sink, &outcome("nmi", "MAP", "success"), 2)?;
    sink.stop()?;

    let mut sink = depositor.start_healthy()?;
    await_count(&mut sink, "mec_deposit_map_intersections", 2)?;
    depositor.write("BSM_MQTT", (0..3000).map(|number| bsm(number, FRESH)))?;
    await_count(&mut sink, r#"mec_deposit_mqtt_received_total{message_type="BSM"}"#, 3000)?;
    depositor.write("SPAT_MQTT", [2, 3].into_iter().chain([1; 10]).map(spat))?;
    assert!(subscriber.take(10)?.iter().all(|message| message.payload == [0, 0, 0, 1]));
    // In order of arrival, the SPaTs would have come after all the BSMs had left the queue.
    assert!(sink.metric(&outcome("nmi", "BSM", ""))? < 3000.0);
    assert!(sink.metric(&outcome("nmi", "BSM", "rate_limited"))? > 0.0);
    for (name, count) in [("success", 10), ("filtered", 1), ("no_map", 1)] {
        await_count(&mut sink, &outcome("nmi", "SPAT", name), count)?;
    }
    assert_eq!(sink.metric(&outcome("nmi", "MAP", ""))?, 0.0, "the MAPs were deposited again");
    sink.stop()
}

#[test]
fn metrics_have_the_originals_names_with_kafka_behind_sasl_ssl() -> Result<()> {
    let mut depositor = Depositor::new("metrics", &["BSM_MQTT"])?;
    let (nmi, servers) = (Mosquitto::start()?, depositor.pipeline.servers.clone());
    depositor.add_broker("NMI", &nmi).set("NMI_MQTT_PRECISION", "6").set("NMI_MQTT_QOS", "2");
    depositor.set("DEPOSITORS_STALE_MESSAGE_THRESHOLD", "600000");
    depositor.set("SPRING_PROFILES_ACTIVE", "confluent").set("KAFKA_CONCURRENCY", "2");
    for (name, local) in [
        ("KAFKA_BOOTSTRAP_SERVERS", "LOCAL_SASL_SERVERS"),
        ("CONFLUENT_KEY", "LOCAL_SASL_USER"),
        ("CONFLUENT_SECRET", "LOCAL_SASL_PASSWORD"),
        ("SSL_CA_LOCATION", "LOCAL_CA_FILE"),
    ] {
        depositor.set(name, servers.get(local)?);
    }
    let mut sink = depositor.start_healthy()?;
    let unavailable = bsm(2, FRESH).replace(&LAT.to_string(), "900000001");
    depositor.write("BSM_MQTT", [bsm(1, LONG_AGO), unavailable, bsm(0xAB, FRESH)])?;

    wait_until("all three have ended", || {
        Ok(sink.metric("mec_deposit_etx_mqtt_processing_seconds_count")? > 0.0)
    })?;
    let (_, page) = sink.get("/actuator/prometheus")?;
    for series in [
        r#"mqtt_publish_total{broker="nmi",outcome="success"} 1"#,
        r#"mqtt_publish_total{broker="nmi",outcome="failure"} 1"#,
        r#"etx_mqtt_stale_total{message_type="BSM"} 1"#,
        r#"etx_mqtt_error_total{message_type="BSM"} 1"#,
        r#"etx_mqtt_processing_seconds_count{message_type="BSM"} 1"#,
        r#"etx_mqtt_processing_seconds_max{message_type="BSM"} 0"#,
        "nmi_mqtt_circuit_skipped_total 0",
        "etx_mqtt_publish_rate 0",
    ] {
        assert!(
            page.lines().any(|line| line == format!("mec_deposit_{series}")),
            "{series}:\n{page}"
        );
    }
    assert!(sink.get("/actuator/health")?.1.starts_with(r#"{"status":"UP""#));
    assert!(sink.get("/actuator/info")?.1.contains("mec-sink"));
    sink.stop()?;

    let records = depositor.pipeline.committed_records(&depositor.topic("METRICS"))?;
    assert!(records.iter().all(|record| record.key.is_none()));
    let values =
        records.iter().map(|it| serde_json::from_slice(it.value.as_deref().unwrap_or_default()));
    let [failed, sent]: [Value; 2] = values.collect::<Result<Vec<_>, _>>()?.try_into().unwrap();
    assert_eq!(failed["success"], false);
    assert!(failed["errorMessage"].as_str().unwrap().contains("offset 1"), "{failed}");
    let expected = json!({
        "depositorType": "MQTT", "messageType": "BSM", "odeReceivedAt": 7_258_118_400_000_i64,
        "mecDepositedAt": sent["mecDepositedAt"].as_i64().unwrap(), "latencyMs": 0, "success": true,
        "topics": ["v1/g32/9/x/m/9/b/y/20"], "mqttBrokerTargets": ["NMI"], "asn1Hex": "000000AB",
    });
    assert_eq!(sent, expected);
    Ok(())
}
