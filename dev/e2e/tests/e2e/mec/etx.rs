//! ETX over mutual TLS, and the API depositors.

use std::os::unix::fs::PermissionsExt;

use anyhow::Result;
use rtd_e2e::{Depositor, Mosquitto, wait_until};
use serde_json::{Value, json};

use super::partner::{Mec, PASSWORD, Partner};
use super::{FRESH, await_count, bsm, outcome, tim};

const REGISTER: &str = "POST /prd/v2/registration";
const DEPOSIT: &str = "POST /prd/v2/deposit/geofence";

#[test]
fn it_registers_once_and_publishes_only_with_a_session_id() -> Result<()> {
    let (mut depositor, mec) = (Depositor::new("etx", &["BSM_MQTT", "TIM_MQTT"])?, Mec::start()?);
    let partner = Partner::start(&mut depositor)?;
    partner.move_to(&mec);
    let mut sink = depositor.set("LOGGING_LEVEL", "DEBUG").start()?;

    depositor.write("TIM_MQTT", [tim(1)])?;
    wait_until("the gate drops a BSM", || {
        depositor.write("BSM_MQTT", [bsm(2, FRESH)])?;
        Ok(sink.metric(&outcome("etx", "BSM", "no_session"))? > 0.0)
    })?;
    assert!(mec.subscriber.received().is_empty());
    assert_eq!(
        sink.metric(r#"mec_deposit_mqtt_publish_total{broker="etx",outcome="success"}"#)?,
        0.0
    );
    mec.give_session_id()?;
    let first = mec.subscriber.take(1)?.remove(0);
    assert_eq!(
        first.topic,
        "vzimp/1/Regional/9/x/m/9/b/y/u/-/Software/Application/Public/j2735/TIM"
    );
    assert_eq!(first.payload, [0, 0, 0, 1]);
    sink.stop()?;

    let folder = depositor.pipeline.path("etx");
    let key = folder.join("etx-key.pem");
    assert_eq!(key.metadata()?.permissions().mode() & 0o777, 0o600);
    let config: Value = serde_json::from_slice(&std::fs::read(folder.join("config.json"))?)?;
    assert_eq!(config["etxSessionID"], json!({"SessionID": "session-1"}));
    assert_eq!(
        partner.bodies(REGISTER),
        [json!({"ClientType": "Software", "ClientSubtype": "Application"})]
    );
    let wanted = json!({"DeviceID": config["deviceID"], "lat": 40.0, "long": -100.0, "NetworkType": "non-VZ"});
    assert_eq!(partner.bodies("POST /prd/v2/connection"), [wanted]);
    assert!(
        mec.broker
            .process
            .log()?
            .contains(&format!("as {} (p2, c1, k30", config["deviceID"].as_str().unwrap()))
    );
    let log = sink.log()?;
    assert!(
        log.contains("DEBUG")
            && ![PASSWORD, "secret-token", "PRIVATE KEY"].iter().any(|it| log.contains(it))
    );

    depositor.set("LOGGING_LEVEL", "").start_healthy()?.stop()?;
    assert_eq!(partner.bodies(REGISTER).len(), 1, "the stored device was not used");
    depositor.set("ETX_CLIENT_SUB_TYPE", "Bus").start_healthy()?.stop()?;
    assert_eq!(partner.bodies(REGISTER).len(), 2, "a device of another type was used");
    Ok(())
}

#[test]
fn registering_again_connects_to_the_new_broker_with_the_new_certificates() -> Result<()> {
    let mut depositor = Depositor::new("etx-again", &["TIM_MQTT"])?;
    let (mut old, new, partner) = (Mec::start()?, Mec::start()?, Partner::start(&mut depositor)?);
    old.give_session_id()?;
    new.give_session_id()?;
    partner.move_to(&old);
    let mut sink =
        depositor.set("ETX_REGISTRATION_REFRESH_FAILURE_THRESHOLD", "2").start_healthy()?;
    depositor.write("TIM_MQTT", ["not JSON", "{}", "", &tim(1)])?;
    old.subscriber.take(1)?;
    assert_eq!(partner.bodies("POST /prd/v2/connection").len(), 1, "bad records led to a refresh");

    partner.move_to(&new);
    old.broker.process.stop()?;
    sink.wait_for_log("trying again")?;
    depositor.write("TIM_MQTT", [tim(2)])?;
    assert_eq!(new.subscriber.take(1)?[0].payload, [0, 0, 0, 2]);
    sink.stop()
}

#[test]
fn a_broker_of_another_authority_is_not_trusted_and_a_wrong_password_stops_the_start() -> Result<()>
{
    let mut depositor = Depositor::new("etx-refused", &["TIM_MQTT"])?;
    let (mec, stranger, partner) = (Mec::start()?, Mec::start()?, Partner::start(&mut depositor)?);
    partner.move_to(&mec);
    depositor.set("ETX_MQTT_BROKER_URI", format!("ssl://127.0.0.1:{}", stranger.broker.tls_port));
    let mut sink = depositor.start()?;
    sink.wait_for_log("certificate verify failed")?;
    assert_eq!(sink.get("/actuator/health")?.0, 503);
    sink.stop()?;

    let mut sink = depositor.set("ETX_PARTNER_API_PASSWORD", "mistyped").start()?;
    assert!(!sink.wait()?.success());
    assert!(
        sink.log()?.contains("/auth/token with status 401") && !sink.log()?.contains("mistyped")
    );
    Ok(())
}

#[test]
fn api_deposits_outlast_outages_and_a_refusal_is_a_failure() -> Result<()> {
    let mut depositor = Depositor::new("etx-api", &["TIM_API", "MAP_API", "TIM_MQTT"])?;
    let (partner, nmi) = (Partner::start(&mut depositor)?, Mosquitto::start()?);
    let subscriber = nmi.subscribe("#")?;
    depositor.add_broker("NMI", &nmi).set("ETX_MQTT_MULTI_BROKER_TARGETS", "NMI");
    partner.books().deposit_statuses = [503, 500, 201, 400].into();
    let mut sink = depositor.set("DEPOSITORS_TIM_MQTT_GEOFENCE_PREVIEW_ENABLED", "true").start()?;
    depositor.write("TIM_API", [tim(1), tim(2).replace("asn1", "other"), tim(3)])?;
    await_count(&mut sink, r#"mec_deposit_etx_api_error_total{message_type="TIM"}"#, 1)?;
    assert_eq!(partner.bodies("POST /auth/token").len(), 1);

    partner.books().token = None;
    depositor.write("MAP_API", [tim(4)])?;
    await_count(&mut sink, "mec_deposit_etx_api_processing_seconds_count", 2)?;
    assert_eq!(
        partner.bodies(DEPOSIT),
        [1, 1, 1, 3, 4].map(|n| json!({"asn1_hex": format!("{n:08x}")}))
    );

    for (geohashes, topic) in
        [(vec!["dr5ru", "#"], "v1/g32/d/r/5/r/u/31"), (vec![], "v1/g32/9/x/m/9/b/y/u/31")]
    {
        partner.books().geohashes = geohashes;
        depositor.write("TIM_MQTT", [tim(5)])?;
        assert_eq!(subscriber.take(1)?[0].topic, topic);
    }
    sink.stop()?;
    assert_eq!(depositor.offsets("TIM_API")?.consumed()?, 3);
    Ok(())
}
