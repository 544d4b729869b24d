//! Where rejected records go: `<topic>-rejected` on Kafka, or the log when there is no Kafka.

use kstreams::kafka::{Connection, Writer, create_topics};
use kstreams::processor::DeadLetter;
use kstreams::{RawRecord, now_millis};
use rtd_model::topics;
use rtd_service::TopicSettings;

use crate::bulk::Rejection;

/// Returns once Kafka has them all. After an error some may have arrived.
pub fn send(
    kafka: Option<&Connection>,
    names: &TopicSettings,
    rejected: &[(&RawRecord, &Rejection)],
) -> anyhow::Result<()> {
    let Some(connection) = kafka else {
        rejected.iter().for_each(|(record, rejection)| log(record, rejection, "it is dropped"));
        return Ok(());
    };
    let letters = rejected.iter().map(|(record, Rejection { reason, message })| {
        DeadLetter::record(&topics::rejected(&record.topic), now_millis(), record, reason, message)
    });
    let letters: Vec<_> = letters.collect();
    let mut specs: Vec<_> = letters.iter().map(|letter| names.spec(&letter.topic)).collect();
    specs.sort_by(|a, b| a.name.cmp(&b.name));
    specs.dedup_by(|a, b| a.name == b.name);
    create_topics(connection, &specs)?;

    // Rejections are rare, so no producer is kept.
    let mut writer = Writer::new(connection)?;
    letters.iter().try_for_each(|letter| writer.send(letter))?;
    writer.flush()?;
    if let Some((record, rejection)) = rejected.first() {
        log(record, rejection, &format!("see {}, which got {}", letters[0].topic, letters.len()));
    }
    Ok(())
}

fn log(record: &RawRecord, Rejection { reason, message }: &Rejection, fate: &str) {
    let RawRecord { topic, partition, offset, .. } = record;
    tracing::warn!("{topic}+{partition}+{offset} is {reason} ({fate}): {message:?}");
}
