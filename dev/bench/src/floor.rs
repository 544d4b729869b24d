//! The floor: a bare rdkafka job that copies each record, with the library's transactions,
//! compression and tuning. It has no Avro, no state and no recovery.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use kstreams::kafka::Connection;
use rdkafka::Message;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::BorrowedMessage;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rtd_e2e::setting;
use rtd_service::Shutdown;

use crate::contenders::COMMIT_INTERVAL;

const RECORDS_PER_BATCH: usize = 500;
const TIMEOUT: Duration = Duration::from_secs(60);

/// Runs until SIGTERM.
pub fn run() -> Result<()> {
    let shutdown = Shutdown::on_signals()?;
    let connection = Connection::new(setting("BOOTSTRAP_SERVERS")?);
    let (name, output) = (setting("APPLICATION_ID")?, setting("ENRICHED_TOPIC")?);
    let consumer: BaseConsumer = (connection.consumer_config())
        .set("group.id", &name)
        .set("isolation.level", "read_committed")
        .set("auto.offset.reset", "earliest")
        .set("enable.auto.commit", "false")
        .set("enable.auto.offset.store", "false")
        .create()?;
    let producer: BaseProducer = (connection.producer_config())
        .set("transactional.id", &name)
        .set("partitioner", "murmur2_random")
        .set("delivery.report.only.error", "true")
        .create()?;
    producer.init_transactions(TIMEOUT)?;
    consumer.subscribe(&[&setting("POSITION_TOPIC")?])?;

    while !shutdown.is_requested() {
        let Some(first) = consumer.poll(COMMIT_INTERVAL) else { continue };
        let started = Instant::now();
        producer.begin_transaction()?;
        copy(&first?, &producer, &output)?;
        while let Some(wait) = COMMIT_INTERVAL.checked_sub(started.elapsed()) {
            let rest = std::iter::from_fn(|| consumer.poll(Duration::ZERO));
            for message in consumer.poll(wait).into_iter().chain(rest).take(RECORDS_PER_BATCH) {
                copy(&message?, &producer, &output)?;
            }
        }
        while producer.in_flight_count() > 0 {
            push(&producer);
        }
        let group = consumer.group_metadata().context("the consumer is in no group")?;
        producer.send_offsets_to_transaction(&consumer.position()?, &group, TIMEOUT)?;
        producer.commit_transaction(TIMEOUT)?;
    }
    Ok(())
}

fn copy(message: &BorrowedMessage<'_>, producer: &BaseProducer, topic: &str) -> Result<()> {
    let mut record = BaseRecord::<[u8], [u8]>::to(topic);
    (record.key, record.payload) = (message.key(), message.payload());
    record.timestamp = message.timestamp().to_millis();
    while let Err((error, refused)) = producer.send(record) {
        if error != KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull) {
            return Err(error.into());
        }
        push(producer);
        record = refused;
    }
    Ok(())
}

/// Sends lingering batches and waits a little. A longer flush would wait in 100 ms slices, and
/// spin through the last millisecond.
fn push(producer: &BaseProducer) {
    if producer.flush(Duration::ZERO).is_err() {
        std::thread::sleep(Duration::from_millis(1));
        producer.poll(Duration::ZERO);
    }
}
