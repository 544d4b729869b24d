//! One of three brokers hangs, stops and comes back, under load.

use std::collections::HashSet;
use std::ops::Range;

use anyhow::Result;
use rtd_e2e::{Depositor, Mosquitto, Offsets, Subscriber, wait_until};
use rtd_model::BusPositionSpeed;

use super::{FRESH, await_count, bsm, bus, outcome, tim};

const ROUND: u32 = 3000;
const TIMS: u32 = 10;

fn numbers(subscriber: &Subscriber, topic_end: &str) -> Vec<u32> {
    let received = subscriber.received();
    let wanted = received.iter().filter(|message| message.topic.ends_with(topic_end));
    wanted.map(|message| u32::from_be_bytes(message.payload[..].try_into().unwrap())).collect()
}

fn bus_ids(subscriber: &Subscriber) -> Result<HashSet<String>> {
    let received = subscriber.received();
    received
        .iter()
        .map(|it| Ok(serde_json::from_slice::<BusPositionSpeed>(&it.payload)?.id))
        .collect()
}

fn json_offsets(depositor: &Depositor) -> Result<Offsets> {
    let pipeline = &depositor.pipeline;
    Offsets::new(
        &pipeline.servers.connection()?,
        &pipeline.enriched,
        &format!("{}-mqtt", pipeline.name),
    )
}

fn write_buses(depositor: &Depositor, ids: Range<u32>) -> Result<()> {
    depositor.write_buses(&ids.map(|id| bus(&id.to_string())).collect::<Vec<_>>())
}

#[test]
fn the_other_brokers_miss_nothing_and_every_message_is_accounted_for() -> Result<()> {
    let mut depositor = Depositor::new("outage", &["BSM_MQTT", "TIM_MQTT"])?;
    depositor.pipeline.create_topics()?;
    let (nmi, av, mut victim) = (Mosquitto::start()?, Mosquitto::start()?, Mosquitto::start()?);
    let others = [nmi.subscribe("#")?, av.subscribe("#")?];
    let (victims, buses) = (victim.subscribe("v1/#")?, victim.subscribe("rtd/bus/#")?);
    depositor.add_broker("NMI", &nmi).add_broker("AV", &av).add_broker("MB", &victim);
    depositor.set("MB_MQTT_QOS", "1").set("MQTT_URL", victim.url());
    depositor
        .set("DEPOSITORS_STALE_MESSAGE_THRESHOLD", "600000")
        .set("MB_DEPOSITORS_STALE_MESSAGE_THRESHOLD", "1000");
    let mut sink = depositor.start_healthy()?;

    let mut rounds = 0;
    let mut load = || -> Result<u32> {
        let numbers = |count: u32| rounds * count..(rounds + 1) * count;
        write_buses(&depositor, numbers(ROUND))?;
        depositor.write("TIM_MQTT", numbers(TIMS).map(tim))?;
        depositor.write("BSM_MQTT", numbers(ROUND).map(|number| bsm(number, FRESH)))?;
        rounds += 1;
        Ok(rounds)
    };
    let await_others = |rounds: u32| {
        let count = (rounds * (ROUND + TIMS)) as usize;
        wait_until("the others have it all", || {
            Ok(others.iter().all(|it| it.received().len() >= count))
        })
    };

    load()?;
    victim.process.freeze()?;
    await_others(load()?)?;
    assert!(
        json_offsets(&depositor)?.consumed()? <= ROUND.into(),
        "committed without an acknowledgement"
    );
    victim.process.thaw()?;
    load()?;
    victim.process.stop()?;
    // Enough to fill the JSON queue, and to open the breaker.
    for _ in 0..4 {
        await_others(load()?)?;
    }
    wait_until("the breaker opens", || Ok(sink.metric(&outcome("mb", "BSM", "offline"))? >= 10.0))?;
    await_others(load()?)?;
    assert_eq!(sink.get("/actuator/health")?.0, 200);
    victim.restart()?;
    wait_until("all are connected", || Ok(sink.get("/health")?.0 == 200))?;
    let rounds = load()?;
    await_others(rounds)?;

    let (total, tims) = (rounds * ROUND, rounds * TIMS);
    for (name, subscriber) in ["nmi", "av"].into_iter().zip(&others) {
        assert!(numbers(subscriber, "/20").into_iter().eq(0..total), "{name}");
        assert!(numbers(subscriber, "/31").into_iter().eq(0..tims), "{name}");
        let series = format!(r#"mec_deposit_mqtt_publish_total{{broker="{name}""#);
        await_count(&mut sink, &format!(r#"{series},outcome="success""#), total + tims)?;
        await_count(&mut sink, &series, total + tims)?;
    }
    await_count(&mut sink, &outcome("mb", "BSM", ""), total)?;
    await_count(&mut sink, &outcome("mb", "TIM", "success"), tims)?;
    await_count(&mut sink, r#"mec_deposit_mqtt_publish_total{broker="mb""#, total + tims)?;
    assert!(sink.metric("mec_deposit_mb_mqtt_circuit_skipped_total")? >= ROUND.into());
    let successes = sink.metric(&outcome("mb", "BSM", "success"))? as usize;
    wait_until("each success has arrived, and the breaker has closed", || {
        let [bsms, found] =
            ["/20", "/31"].map(|end| HashSet::<u32>::from_iter(numbers(&victims, end)));
        let has_late_bsm = bsms.iter().any(|number| *number >= total - ROUND);
        Ok(bsms.len() >= successes && has_late_bsm && found.len() == tims as usize)
    })?;

    await_count(&mut sink, &outcome("mqtt", "BUS", "success"), total)?;
    await_count(&mut sink, &outcome("mqtt", "BUS", ""), total)?;
    wait_until("every bus record has arrived", || Ok(bus_ids(&buses)?.len() == total as usize))?;
    sink.stop()?;
    assert_eq!(json_offsets(&depositor)?.consumed()?, i64::from(total));
    assert!(!sink.log()?.contains("Failed to close"), "a clean stop logs an error");
    Ok(())
}

#[test]
fn buses_and_tims_that_wait_for_a_broker_survive_a_restart_of_the_sink() -> Result<()> {
    let mut depositor = Depositor::new("restart", &["TIM_MQTT"])?;
    depositor.pipeline.create_topics()?;
    let mut broker = Mosquitto::start()?;
    let (tims, buses) = (broker.subscribe("v1/#")?, broker.subscribe("rtd/#")?);
    depositor.add_broker("NMI", &broker).set("NMI_MQTT_QOS", "1").set("MQTT_URL", broker.url());
    broker.process.stop()?;
    write_buses(&depositor, 0..50)?;
    depositor.write("TIM_MQTT", (0..5).map(tim))?;
    let mut sink = depositor.start()?;
    await_count(&mut sink, "mec_deposit_mqtt_received_total", 55)?;
    sink.stop()?;

    broker.restart()?;
    let mut sink = depositor.start()?;
    assert_eq!((tims.take(5)?.len(), buses.take(50)?.len()), (5, 50));
    sink.stop()
}
