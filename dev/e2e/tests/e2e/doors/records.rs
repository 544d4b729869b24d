//! Kafka records that are too large.

use std::time::Duration;

use anyhow::Result;
use kstreams::RawRecord;
use kstreams::kafka::Writer;
use kstreams::serdes::{Avro, Serde};
use rtd_e2e::v2x::tim;
use rtd_e2e::{Depositor, Mosquitto, Pipeline, Process, Search, wait_until};
use rtd_model::{BusPositionFeed, BusPositionSpeed};

use crate::mec::bus;

/// Writes a value of any size, as a producer can whose records compress well.
fn write_packed(pipeline: &Pipeline, topic: &str, values: [Vec<u8>; 2]) -> Result<()> {
    let connection = pipeline.servers.connection()?.set("compression.type", "zstd");
    let mut writer = Writer::new(&connection.set("message.max.bytes", "100000000"))?;
    for value in values {
        writer.send(&RawRecord::new(topic, "k", value, kstreams::now_millis()))?;
    }
    Ok(writer.flush()?)
}

#[test]
fn a_tim_of_20_mb_is_refused_unparsed_and_the_next_one_is_deposited() -> Result<()> {
    let (mut depositor, broker) =
        (Depositor::new("doors-tim", &["TIM_MQTT"])?, Mosquitto::start()?);
    let mut sink = depositor.add_broker("NMI", &broker).start_healthy()?;
    let before = sink.peak_mib()?;
    let description = format!(r#""description":[{}[]],"anchor""#, "[0],".repeat(5_000_000));
    let large = tim(1).replace(r#""anchor""#, &description);
    write_packed(&depositor.pipeline, &depositor.topic("TIM_MQTT"), [large.into(), tim(2).into()])?;

    let series = r#"mec_deposit_mqtt_outcome_total{broker="nmi",message_type="TIM",outcome="#;
    wait_until("both have ended", || Ok(sink.metric(series)? == 2.0))?;
    assert_eq!(sink.metric(&format!(r#"{series}"success"#))?, 1.0);
    sink.wait_for_log("the limit is 1 MiB")?;
    assert!(sink.peak_mib()? < before + 100, "from {before} to {} MiB", sink.peak_mib()?);
    sink.stop()
}

#[test]
fn an_avro_record_of_20_mb_is_refused_by_each_stage_and_the_next_one_is_taken() -> Result<()> {
    let (mut pipeline, broker) = (Pipeline::new("doors-avro")?, Mosquitto::start()?);
    pipeline.partitions = 1;
    pipeline.create_topics()?;
    let search = Search::new(&pipeline.servers, &pipeline)?;
    let (registry, good) = (pipeline.servers.registry()?, bus("good"));
    let large = BusPositionSpeed { label: Some("x".repeat(20_000_000)), ..bus("large") };
    let position = |it: &BusPositionSpeed| {
        let (id, label) = (it.id.clone(), it.label.clone());
        let (timestamp, location) = (it.timestamp, it.location);
        let position = BusPositionFeed { id, label, timestamp, location, ..Default::default() };
        Avro::new(&registry).encode_value(&pipeline.positions, &position)
    };
    write_packed(&pipeline, &pipeline.positions, [position(&large)?, position(&good)?])?;
    let enriched = |it| Avro::new(&registry).encode_value(&pipeline.enriched, it);
    let results = [enriched(&large)?, enriched(&bus("other"))?];
    write_packed(&pipeline, &pipeline.enriched, results.clone())?;

    let buses = r#"mec_deposit_mqtt_outcome_total{broker="mqtt",message_type="BUS","#;
    let stages = [
        ("rtd-stream", "rtd_stream_reports_total{", "undecodable", "first-sighting"),
        ("archive-sink", "rtd_archive_records_total{", "invalid", "archived"),
        ("rtd-live", "rtd_live_records_total{", "undecodable", "shown"),
        ("elastic-sink", "rtd_elastic_records_total{", "undecodable", "indexed"),
        ("mec-sink", buses, "invalid", "success"),
    ];
    let mut started = Vec::new();
    for (name, ..) in stages {
        let mut command = search.command(&pipeline, name)?;
        command.env("ARCHIVE_DIR", pipeline.path("archive")).env("MQTT_URL", broker.url());
        command.env("METRICS_ENABLED", "false").env("ANALYTICS", "false");
        started.push(Process::spawn(&mut command)?);
    }
    for (stage, (name, series, refused, taken)) in started.iter_mut().zip(stages) {
        let mut count = |outcome| stage.metric(&format!(r#"{series}outcome="{outcome}""#));
        wait_until(&format!("{name} has both"), || {
            Ok(count(refused)? == 1.0 && count(taken)? >= 1.0)
        })?;
        assert!(stage.peak_mib()? < 200, "{name} took {} MiB", stage.peak_mib()?);
    }
    started.iter_mut().try_for_each(Process::stop)?;

    let mut command = pipeline.command("rtd-pubsub")?;
    command.env("PUBSUB_BROKER_URL", broker.url()).env("PUBSUB_LISTEN", "0");
    let mut pubsub = Process::spawn(command.env("AGEMO_HOME", pipeline.path("agemo")))?;
    // It starts at the end of the topic, so they are written until it has met them.
    wait_until("rtd-pubsub has both", || {
        write_packed(&pipeline, &pipeline.enriched, results.clone())?;
        std::thread::sleep(Duration::from_secs(2));
        let mut count = |it| pubsub.metric(&format!(r#"rtd_pubsub_records_total{{outcome="{it}""#));
        Ok(count("invalid")? >= 1.0 && count("unwanted")? >= 1.0)
    })?;
    assert!(pubsub.peak_mib()? < 200, "rtd-pubsub took {} MiB", pubsub.peak_mib()?);
    pubsub.stop()
}
