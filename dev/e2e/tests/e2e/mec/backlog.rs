//! TIMs and MAPs wait in Kafka for each broker, and count only once it has read them.

use std::collections::BTreeSet;

use anyhow::Result;
use kstreams::kafka::Writer;
use kstreams::{RawRecord, now_millis};
use mec_sink::envelope::GeoHashRoutedMsg;
use prost::Message;
use rdkafka::admin::{AdminClient, AdminOptions};
use rdkafka::client::DefaultClientContext;
use rdkafka::{Offset, TopicPartitionList};
use rtd_e2e::v2x::{FRESH, bsm, map, tim};
use rtd_e2e::{Depositor, Mosquitto, Subscriber, wait_until};

use super::{await_count, outcome};

const MAPS: u32 = 10_000;
const RECEIVED_MAPS: &str = r#"mec_deposit_mqtt_received_total{message_type="MAP"}"#;

/// A frame of the type `id` that holds `number`.
fn geohash(id: u8, number: u32) -> Vec<u8> {
    let msg_bytes = [&[0, id, 4][..], &number.to_be_bytes()].concat().into();
    GeoHashRoutedMsg { msg_bytes, time: None, geohash: "9xm9byu".into() }.encode_to_vec()
}

/// Waits for `count` messages, and returns the number in each, which starts at byte `at`.
fn numbers(subscriber: &Subscriber, count: u32, at: usize) -> Result<Vec<u32>> {
    let received = subscriber.take(count as usize)?;
    received.iter().map(|it| Ok(u32::from_be_bytes(it.payload[at..at + 4].try_into()?))).collect()
}

/// Returns the sink's peak memory.
fn deliver_a_backlog(count: u32, padding: usize, rate: Option<&str>) -> Result<u64> {
    let (mut depositor, nmi) = (Depositor::new("backlog", &["MAP_MQTT"])?, Mosquitto::start()?);
    let subscriber = nmi.subscribe("#")?;
    depositor.add_broker("NMI", &nmi).set("NMI_MQTT_PUBLISH_RATE", rate.unwrap_or_default());
    depositor.write("MAP_MQTT", (0..count).map(|number| map(number, padding)))?;
    let mut sink = depositor.start()?;
    assert!(numbers(&subscriber, count, 0)?.into_iter().eq(0..count));
    await_count(&mut sink, &outcome("nmi", "MAP", "success"), count)?;
    await_count(&mut sink, &outcome("nmi", "MAP", ""), count)?;
    let peak = sink.peak_mib()?;
    sink.stop()?;
    assert_eq!(depositor.offsets("MAP_MQTT")?.consumed()?, i64::from(count));
    Ok(peak)
}

#[test]
fn ten_thousand_maps_written_while_it_is_stopped_all_arrive_in_order() -> Result<()> {
    deliver_a_backlog(MAPS, 0, Some("1000")).map(drop)
}

#[test]
#[ignore = "takes two minutes at the default rate"]
fn large_maps_at_the_default_rate_all_arrive_in_less_memory_than_they_take() -> Result<()> {
    const BYTES: usize = 15_000;
    let peak = deliver_a_backlog(MAPS, BYTES, None)?;
    println!("peak memory: {peak} MiB");
    assert!(peak < (u64::from(MAPS) * BYTES as u64) >> 20);
    Ok(())
}

#[test]
#[ignore = "needs a machine that keeps to the 250 ms of the stale threshold"]
fn bsms_lose_nothing_to_a_backlog_at_the_default_rate() -> Result<()> {
    let mut depositor = Depositor::new("beside", &["MAP_MQTT", "BSM_MQTT"])?;
    let nmi = Mosquitto::start()?;
    let mut sink =
        depositor.add_broker("NMI", &nmi).set("NMI_MQTT_PUBLISH_RATE", "").start_healthy()?;
    depositor.write("MAP_MQTT", (0..2500).map(|number| map(number, 0)))?;
    let mut writer = Writer::new(&depositor.pipeline.servers.connection()?)?;
    let record = RawRecord::new(depositor.topic("BSM_MQTT"), "", bsm(1, FRESH), now_millis());
    for _ in 0..40 {
        std::thread::sleep(std::time::Duration::from_millis(500));
        (0..30).try_for_each(|_| writer.send(&record))?;
        writer.flush()?;
    }
    assert!(sink.metric(&outcome("nmi", "MAP", ""))? < 2500.0, "the backlog ended too soon");
    await_count(&mut sink, &outcome("nmi", "BSM", ""), 1200)?;
    assert_eq!(sink.metric(&outcome("nmi", "BSM", "success"))?, 1200.0);
    await_count(&mut sink, &outcome("nmi", "MAP", "success"), 2500)?;
    sink.stop()
}

#[test]
fn an_absent_brokers_backlog_stays_in_kafka_and_delays_no_other_broker_or_type() -> Result<()> {
    const COUNT: u32 = 3000;
    let mut depositor = Depositor::new("absent", &["MAP_MQTT", "BSM_MQTT", "GEOHASH_MQTT"])?;
    let (mut nmi, av) = (Mosquitto::start()?, Mosquitto::start()?);
    let subscribe =
        |broker: &Mosquitto, id| broker.subscribe(&format!("v1/g32/9/x/m/9/b/y/u/{id}"));
    let (nmi_maps, nmi_tims) = (subscribe(&nmi, 18)?, subscribe(&nmi, 31)?);
    let (maps, tims, bsms) = (subscribe(&av, 18)?, subscribe(&av, 31)?, subscribe(&av, 20)?);
    depositor.add_broker("NMI", &nmi).add_broker("AV", &av).set("NMI_MQTT_QOS", "1");
    depositor.set("DEPOSITORS_STALE_MESSAGE_THRESHOLD", "600000");
    nmi.process.stop()?;
    depositor.write("MAP_MQTT", (0..COUNT).map(|number| map(number, 0)))?;
    depositor.write("GEOHASH_MQTT", (0..COUNT).map(|number| geohash(31, number)))?;
    let mut sink = depositor.start()?;
    assert!(numbers(&maps, COUNT, 0)?.into_iter().eq(0..COUNT));
    assert!(numbers(&tims, COUNT, 3)?.into_iter().eq(0..COUNT));
    depositor.write("GEOHASH_MQTT", [geohash(20, 1)])?;
    depositor.write("BSM_MQTT", [bsm(2, FRESH)])?;
    bsms.take(2)?;
    // The first broker's reader does the counting, and has taken only a window's worth.
    await_count(&mut sink, RECEIVED_MAPS, 256)?;
    await_count(&mut sink, "rtd_map_mqtt_depositor_lag", COUNT)?;
    await_count(&mut sink, &outcome("av", "MAP", "success"), COUNT)?;
    await_count(&mut sink, &outcome("av", "TIM", "success"), COUNT)?;
    sink.stop()?;

    nmi.restart()?;
    let mut sink = depositor.start_healthy()?;
    for (subscriber, at) in [(&nmi_maps, 0), (&nmi_tims, 3)] {
        // The subscriber may have been sent some twice, if it reconnected in the middle.
        let mut found = BTreeSet::new();
        wait_until("the backlog has arrived", || {
            found.extend(numbers(subscriber, 0, at)?);
            Ok(found.len() == COUNT as usize)
        })?;
    }
    depositor.write("MAP_MQTT", [map(COUNT, 0)])?;
    assert_eq!(numbers(&maps, 1, 0)?, [COUNT], "the other broker got the backlog again");
    sink.stop()
}

#[test]
fn tims_sent_at_qos_0_to_a_broker_that_freezes_and_dies_are_sent_again() -> Result<()> {
    let (mut depositor, mut nmi) = (Depositor::new("frozen", &["TIM_MQTT"])?, Mosquitto::start()?);
    let mut sink =
        depositor.add_broker("NMI", &nmi).set("NMI_MQTT_PUBLISH_RATE", "").start_healthy()?;
    nmi.process.freeze()?;
    depositor.write("TIM_MQTT", (0..50).map(tim))?;
    await_count(&mut sink, "mec_deposit_mqtt_received_total", 50)?;
    wait_until("all are on the socket", || Ok(sink.get("/health")?.1.contains(", 0 waiting")))?;
    nmi.process.kill()?;
    sink.wait_for_log("trying again")?;
    assert_eq!(sink.metric(&outcome("nmi", "TIM", ""))?, 0.0);
    assert_eq!(depositor.offsets("TIM_MQTT")?.consumed()?, 0);

    // Until there is a subscriber.
    sink.freeze()?;
    nmi.restart()?;
    let subscriber = nmi.subscribe("#")?;
    sink.thaw()?;
    assert!(numbers(&subscriber, 50, 0)?.into_iter().eq(0..50));
    await_count(&mut sink, &outcome("nmi", "TIM", "success"), 50)?;
    sink.stop()
}

#[test]
fn a_broker_that_stays_frozen_fails_health_and_gets_its_tims_when_it_thaws() -> Result<()> {
    let (mut depositor, mut nmi) = (Depositor::new("thawed", &["TIM_MQTT"])?, Mosquitto::start()?);
    let mut sink = depositor.add_broker("NMI", &nmi).start_healthy()?;
    nmi.process.freeze()?;
    depositor.write("TIM_MQTT", (0..5).map(tim))?;
    sink.wait_for_log("the broker has stopped reading")?;
    assert_eq!((sink.get("/health")?.0, sink.metric(&outcome("nmi", "TIM", ""))?), (503, 0.0));
    nmi.process.thaw()?;
    await_count(&mut sink, &outcome("nmi", "TIM", "success"), 5)?;
    sink.stop()
}

#[test]
fn a_map_that_the_broker_hangs_up_on_is_the_only_one_to_fail() -> Result<()> {
    let mut depositor = Depositor::new("poison", &["MAP_MQTT"])?;
    let nmi = Mosquitto::with_configuration(|_| "max_packet_size 1000\n".into())?;
    let subscriber = nmi.subscribe("#")?;
    depositor.write("MAP_MQTT", (0..40).map(|n| map(n, if n == 20 { 2000 } else { 0 })))?;
    let mut sink = depositor.add_broker("NMI", &nmi).start()?;
    await_count(&mut sink, &outcome("nmi", "MAP", ""), 40)?;
    await_count(&mut sink, &outcome("nmi", "MAP", "success"), 39)?;
    let mut found = BTreeSet::new();
    wait_until("the others have arrived", || {
        found.extend(numbers(&subscriber, 0, 0)?);
        Ok(found.len() == 39)
    })?;
    sink.stop()
}

#[test]
fn a_new_group_starts_at_the_end_and_one_that_retention_overtakes_at_the_oldest() -> Result<()> {
    let (mut depositor, nmi) = (Depositor::new("overtaken", &["TIM_MQTT"])?, Mosquitto::start()?);
    let (subscriber, prefix) = (nmi.subscribe("#")?, format!("{}-new", depositor.pipeline.name));
    depositor.add_broker("NMI", &nmi).set("KAFKA_CONSUMER_GROUP_ID", prefix);
    depositor.write("TIM_MQTT", (0..5).map(tim))?;
    depositor.start_healthy()?.stop()?;
    assert!(subscriber.received().is_empty());

    depositor.write("TIM_MQTT", (5..20).map(tim))?;
    let admin: AdminClient<DefaultClientContext> =
        depositor.pipeline.servers.connection()?.client_config().create()?;
    let mut before = TopicPartitionList::new();
    before.add_partition_offset(&depositor.topic("TIM_MQTT"), 0, Offset::Offset(10))?;
    futures_executor::block_on(admin.delete_records(&before, &AdminOptions::new()))?;
    let mut sink = depositor.start()?;
    assert!(numbers(&subscriber, 10, 0)?.into_iter().eq(10..20));
    sink.stop()
}
