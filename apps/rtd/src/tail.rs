//! `rtd tail`: a topic's committed records as JSON lines.

use std::time::{Duration, Instant};

use anyhow::bail;
use base64::prelude::{BASE64_STANDARD, Engine};
use kstreams::RawRecord;
use kstreams::kafka::{Reader, Start};
use kstreams::processor::DeadLetter;
use kstreams::serdes::{Avro, Serde, SerdeError};
use rtd_service::settings::topic_name;
use rtd_service::{KafkaSettings, Shutdown};
use serde_json::{Value, json};

use crate::json_lines::JsonLines;

const IDLE_WAIT: Duration = Duration::from_millis(200);
/// A running job ends each transaction well within this.
const TRANSACTION_WAIT: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub struct Settings {
    /// The topic to print
    #[arg(env = "ENRICHED_TOPIC", default_value = rtd_model::topics::ENRICHED, value_parser = topic_name)]
    topic: String,

    /// Start at the oldest record, and not at the next one to arrive
    #[arg(long, short = 'b')]
    from_beginning: bool,

    /// Print what the topic holds now, from its beginning, and end
    #[arg(long, short = 'e')]
    to_end: bool,

    /// End after this many records
    #[arg(long, short = 'n', value_name = "N")]
    count: Option<u64>,

    /// Wrap each value with its key, partition, offset, timestamp and headers
    #[arg(long)]
    metadata: bool,

    #[command(flatten)]
    kafka: KafkaSettings,
}

pub fn run(settings: Settings) -> anyhow::Result<()> {
    let (connection, registry) = (settings.kafka.connection()?, settings.kafka.registry()?);
    let start =
        if settings.from_beginning || settings.to_end { Start::Beginning } else { Start::End };
    let mut reader = Reader::open(&connection, &settings.topic, start)?;
    let shutdown = Shutdown::on_signals()?;
    if start == Start::End {
        tracing::info!(
            "waiting for new records in {}; --from-beginning shows earlier ones",
            settings.topic
        );
    }

    let (mut serde, mut out) = (Avro::any(&registry), JsonLines::stdout());
    let mut left = settings.count.unwrap_or(u64::MAX);
    let (mut wait, mut held_since) = (Duration::ZERO, None);
    while left > 0 && !out.is_closed() && !shutdown.is_requested() {
        if settings.to_end && reader.is_caught_up() {
            break;
        }
        if settings.to_end
            && !wait.is_zero()
            && let held @ [_, ..] = &reader.held_back()[..]
            && held_since.get_or_insert_with(Instant::now).elapsed() >= TRANSACTION_WAIT
        {
            tracing::warn!(
                "{} has an open transaction in the partitions {held:?}; what follows it there \
                 cannot be read until it ends",
                settings.topic
            );
            break;
        }
        // Output is flushed only when the topic has nothing more at once.
        wait = match reader.poll(wait)? {
            Some(record) => {
                out.write(&line(&record, &mut serde, settings.metadata)?)?;
                left -= 1;
                Duration::ZERO
            }
            None => {
                out.flush()?;
                IDLE_WAIT
            }
        };
    }
    out.flush()
}

fn line(record: &RawRecord, serde: &mut Avro<Value>, with_metadata: bool) -> anyhow::Result<Value> {
    let key = record.key.as_deref().map(String::from_utf8_lossy);
    let value = value(record, serde)?;
    Ok(if with_metadata {
        let headers =
            record.headers.iter().map(|(name, value)| (name, value.map(String::from_utf8_lossy)));
        json!({
            "key": key,
            "partition": record.partition,
            "offset": record.offset,
            "timestamp": record.timestamp,
            "headers": headers.collect::<Vec<_>>(),
            "value": value,
        })
    } else if let Some(DeadLetter { reason, message, topic, partition, offset }) =
        DeadLetter::of(record)
    {
        json!({
            "reason": reason,
            "message": message,
            "source": {"topic": topic, "partition": partition, "offset": offset},
            "key": key,
            "value": value,
        })
    } else {
        value
    })
}

/// Bytes that are not registry Avro are shown, since they are often what is being looked for.
fn value(record: &RawRecord, serde: &mut Avro<Value>) -> anyhow::Result<Value> {
    let Some(bytes) = &record.value else { return Ok(Value::Null) };
    match serde.decode_value(record) {
        Ok(value) => Ok(value),
        Err(SerdeError::Invalid(cause)) => {
            Ok(json!({"undecodable": cause, "base64": BASE64_STANDARD.encode(bytes)}))
        }
        Err(SerdeError::Unavailable(cause)) => bail!("{cause}"),
    }
}

#[cfg(test)]
mod tests {
    use kstreams::serdes::Registry;
    use rtd_feed::PositionEncoder;
    use rtd_model::BusPositionFeed;

    use super::*;

    #[test]
    fn avro_is_printed_with_plain_values_and_explicit_nulls() {
        let registry = Registry::in_memory();
        let position =
            BusPositionFeed { id: "7".into(), bearing: Some(90.0), ..Default::default() };
        let record = PositionEncoder::new("t", &registry).encode(&position, 5).unwrap();
        let mut serde = Avro::any(&registry);
        assert_eq!(line(&record, &mut serde, false).unwrap(), json!(position));
        let wrapped = line(&record, &mut serde, true).unwrap();
        assert_eq!((&wrapped["key"], &wrapped["timestamp"]), (&json!("7"), &json!(5)));
    }

    #[test]
    fn a_dead_letter_shows_its_reason_and_its_bytes() {
        let mut record = RawRecord::new("t-rejected", "7", "junk", 5);
        for (name, value) in [
            ("exception", "undecodable"),
            ("message", "m"),
            ("topic", "t"),
            ("partition", "1"),
            ("offset", "2"),
        ] {
            record.headers.add(format!("__streams.errors.{name}"), value);
        }
        let line = line(&record, &mut Avro::any(&Registry::in_memory()), false).unwrap();
        assert_eq!(line["reason"], "undecodable");
        assert_eq!(line["source"], json!({"topic": "t", "partition": 1, "offset": 2}));
        assert_eq!(line["value"]["base64"], "anVuaw==");
    }
}
