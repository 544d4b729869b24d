//! The ODE's own samples, with the topics and bytes expected for them.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use mec_sink::bsm::Bsm;
use mec_sink::envelope::{Degrees, GeoHashRoutedMsg, GeoRoutedMsg, Timestamp};
use prost::Message;
use rtd_e2e::{Depositor, Mosquitto, Received, capture, wait_until};
use serde_json::{Value, json};

use super::partner::{Mec, Partner};
use super::{OUTCOMES, await_count, decode_independently};

fn sample(file: &str) -> Result<(String, Value)> {
    let text = std::fs::read_to_string(capture(&format!("ode/{file}"))?)?;
    let value = serde_json::from_str(&text)?;
    Ok((text, value))
}

fn asn1(file: &str) -> Result<Vec<u8>> {
    Ok(hex::decode(sample(file)?.1["metadata"]["asn1"].as_str().unwrap_or_default())?)
}

fn text<'a>(case: &'a Value, name: &str) -> &'a str {
    case[name].as_str().unwrap_or_default()
}

fn assert_topics(received: &[Received], expected: &Value, may_be_more: bool) {
    let listed = expected.as_array().map_or(std::slice::from_ref(expected), Vec::as_slice);
    let expected: BTreeSet<_> = listed.iter().filter_map(Value::as_str).collect();
    let found: BTreeSet<_> = received.iter().map(|message| message.topic.as_str()).collect();
    assert_eq!(found.len(), received.len(), "a topic came twice");
    assert!(
        found.is_superset(&expected) && (may_be_more || found == expected),
        "{found:?} for {expected:?}"
    );
}

#[test]
#[ignore = "reads SHARED_DATA"]
fn every_case_reaches_all_four_brokers_with_its_topics_and_bytes() -> Result<()> {
    let inputs =
        ["BSM_MQTT", "PSM_MQTT", "SPAT_MQTT", "TIM_MQTT", "MAP_MQTT", "SDSM_MQTT", "GEOHASH_MQTT"];
    let (mut depositor, mec) = (Depositor::new("ode", &inputs)?, Mec::start()?);
    let partner = Partner::start(&mut depositor)?;
    partner.move_to(&mec);
    mec.give_session_id()?;
    let brokers = [Mosquitto::start()?, Mosquitto::start()?, Mosquitto::start()?];
    let mut subscribers = Vec::new();
    for (name, broker) in ["NMI", "AV", "MB"].into_iter().zip(&brokers) {
        depositor.add_broker(name, broker);
        subscribers.push(broker.subscribe("#")?);
    }
    let (_, expected) = sample("expected.json")?;
    for (name, value) in expected["settings"].as_object().context("no settings")? {
        depositor.set(name, value.as_str().unwrap_or_default());
    }
    depositor.set("DEPOSITORS_STALE_MESSAGE_THRESHOLD", "600000").set("ETX_PUBLISH_RATE", "100000");
    let mut sink = depositor.start_healthy()?;

    let cases = ["messages", "geohash_inputs"].map(|key| expected[key].as_array().unwrap().iter());
    let mut count = 0;
    for case in cases.into_iter().flatten() {
        let started = kstreams::now_millis() / 1000;
        let (bytes, position) = if case["file"].is_string() {
            let (json, value) = sample(text(case, "file"))?;
            let json = json.replace(text(&value["metadata"], "odeReceivedAt"), super::FRESH);
            depositor.write(&format!("{}_MQTT", text(case, "type")), [json])?;
            let has_position = case["envelope_has_position"] == true;
            (
                asn1(text(case, "file"))?,
                if has_position { &case["positions"][0] } else { &Value::Null },
            )
        } else {
            let (bytes, geohash) = (asn1(text(case, "payload_of"))?, text(case, "geohash").into());
            let message = GeoHashRoutedMsg { msg_bytes: bytes.clone().into(), time: None, geohash };
            depositor.write("GEOHASH_MQTT", [message.encode_to_vec()])?;
            (bytes, &case["centre"])
        };
        assert!(case["payload_bytes"].as_u64().is_none_or(|length| length == bytes.len() as u64));
        count += 1;
        await_count(&mut sink, OUTCOMES, 4 * count)?;

        // A marker through each broker shows that all that was published before it has arrived.
        let collect = |subscriber: &rtd_e2e::Subscriber, name: &str| -> Result<Vec<Received>> {
            let at_least = case[name].as_array().map_or(1, Vec::len);
            wait_until("the expected topics arrive", || {
                Ok(subscriber.received().len() >= at_least)
            })?;
            subscriber.publish_retained("vzimp/1/Regional/marker", "end")?;
            wait_until("the marker arrives", || {
                Ok(subscriber.received().last().is_some_and(|it| it.payload == b"end"))
            })?;
            let mut received = subscriber.take(1)?;
            received.pop();
            assert_topics(
                &received,
                &case[name],
                case["type"] == "TIM" && case["payload_bytes"].is_u64(),
            );
            Ok(received)
        };
        for subscriber in &subscribers {
            assert!(collect(subscriber, "g32")?.iter().all(|message| message.payload == bytes));
        }
        for message in collect(&mec.subscriber, "etx")? {
            let envelope = GeoRoutedMsg::decode(&message.payload[..])?;
            assert_eq!(envelope.msg_bytes, bytes);
            assert_eq!(&json!(envelope.position.map(|at| [at.latitude, at.longitude])), position);
            assert!(
                (started..=kstreams::now_millis() / 1000).contains(&envelope.time.unwrap().seconds)
            );
        }
    }
    assert_eq!(count, 18);
    sink.stop()
}

#[test]
#[ignore = "reads SHARED_DATA"]
fn the_protobuf_messages_have_the_expected_encodings() -> Result<()> {
    let (_, expected) = sample("expected.json")?;
    for case in expected["protobuf"].as_array().context("no cases")? {
        let msg_bytes = hex::decode(text(case, "msgBytes"))?.into();
        let time = case["seconds"].as_i64().map(|seconds| Timestamp { seconds, nanos: 0 });
        let degrees = case["latitude"].as_f64().zip(case["longitude"].as_f64());
        let position = degrees.map(|(latitude, longitude)| Degrees { latitude, longitude });
        let encoded = match case["geohash"].as_str() {
            Some(hash) => {
                GeoHashRoutedMsg { msg_bytes, time, geohash: hash.into() }.encode_to_vec()
            }
            None => GeoRoutedMsg { msg_bytes, time, position }.encode_to_vec(),
        };
        assert_eq!(hex::encode(encoded), text(case, "hex"));
    }
    Ok(())
}

#[test]
#[ignore = "reads SHARED_DATA"]
fn the_real_bsm_decodes_to_the_values_in_its_json() -> Result<()> {
    let (bytes, (_, record)) = (asn1("schema9/bsm.json")?, sample("schema9/bsm.json")?);
    let expected = &record["payload"]["data"]["value"]["BasicSafetyMessage"];
    let bsm = Bsm::from_frame(&bytes)?;
    let core = &bsm.core_data;
    let name =
        |value: u8, unavailable: u8| if value == unavailable { "unavailable" } else { "other" };
    let found = json!({
        "msgCnt": core.msg_count, "id": format!("{:08X}", core.id), "secMark": core.sec_mark,
        "lat": core.lat, "long": core.long, "elev": core.elevation,
        "accuracy": {"semiMajor": core.semi_major, "semiMinor": core.semi_minor, "orientation": core.orientation},
        "transmission": name(core.transmission, 7), "speed": core.speed, "heading": core.heading,
        "angle": core.steering_angle,
        "accelSet": {"long": core.accel_long, "lat": core.accel_lat, "vert": core.accel_vert, "yaw": core.yaw_rate},
        "brakes": {
            "wheelBrakes": format!("{:02X}", core.wheel_brakes << 3), "traction": name(core.traction, 0),
            "abs": name(core.abs, 0), "scs": name(core.stability_control, 0),
            "brakeBoost": name(core.brake_boost, 0), "auxBrakes": name(core.aux_brakes, 0),
        },
        "size": {"width": core.width, "length": core.length},
    });
    assert_eq!(found, expected["coreData"]);
    let part_ids: Vec<_> = bsm.part_two.iter().flatten().map(|part| part.id).collect();
    assert_eq!(
        json!(part_ids),
        json!([expected["partII"][0]["partII-Id"], expected["partII"][1]["partII-Id"]])
    );
    assert_eq!(bsm.to_frame()?, bytes);
    // This also shows that the module given to asn1tools is right.
    assert_eq!(decode_independently(&bytes)?, expected["coreData"]);
    Ok(())
}
