//! Where rejected records go: `<topic>-rejected` on Kafka, or the log when there is no Kafka.

use kstreams::processor::DeadLetter;
use kstreams::{RawRecord, now_millis};
use rtd_model::topics;
use rtd_service::{OccasionalWriter, TopicSettings};

use crate::bulk::Rejection;

/// Returns once Kafka has them all. After an error some may have arrived.
pub fn send(
    writer: Option<&OccasionalWriter>,
    names: &TopicSettings,
    rejected: &[(&RawRecord, &Rejection)],
) -> anyhow::Result<()> {
    let Some(writer) = writer else {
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
    writer.write(&specs, &letters)?;
    if let Some((record, rejection)) = rejected.first() {
        log(record, rejection, &format!("see {}, which got {}", letters[0].topic, letters.len()));
    }
    Ok(())
}

fn log(record: &RawRecord, Rejection { reason, message }: &Rejection, fate: &str) {
    let RawRecord { topic, partition, offset, .. } = record;
    tracing::warn!("{topic}+{partition}+{offset} is {reason} ({fate}): {message:?}");
}
