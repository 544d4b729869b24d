//! Writes records that are not worth waiting for. Each is either delivered or reported as lost.

use std::sync::Arc;
use std::time::Duration;

use crate::connection::Connection;
use crate::native::Producer;
use kstreams_core::runtime::{BY_KEY, RecordView};
use kstreams_core::{Error, Headers, Result, now_millis};

/// How long the producer may outlive its writer. A report ends the wait at once.
const REPORT_WAIT: Duration = Duration::from_secs(2);

/// Writes values without keys to one topic, from any thread, and never waits for the cluster.
pub struct LossyWriter {
    producer: Arc<Producer>,
    topic: String,
    on_loss: Arc<dyn Fn(u64) + Send + Sync>,
}

impl LossyWriter {
    /// `on_loss` is told how many values found the queue full, or were not taken by the cluster.
    pub fn new(
        connection: &Connection,
        topic: &str,
        on_loss: impl Fn(u64) + Send + Sync + 'static,
    ) -> Result<Self> {
        let mut config = connection.client_config();
        if config.get("compression.type").is_none() {
            config.set("compression.type", "lz4");
        }
        config.set("linger.ms", "50");
        config.set("queue.buffering.max.kbytes", "8192");
        config.set("queue.buffering.max.messages", "20000");
        let (producer, on_loss) =
            (Arc::new(Producer::for_topic(&config, topic)?), Arc::new(on_loss));
        let (watched, report) = (Arc::downgrade(&producer), on_loss.clone());
        // A record keeps its place in the queue until its delivery report is read.
        let read_reports = move || {
            while let Some(producer) = watched.upgrade() {
                producer.next_report(REPORT_WAIT, &*report);
            }
        };
        let thread = std::thread::Builder::new().name("kstreams-reports".into());
        thread.spawn(read_reports).map_err(Error::processor)?;
        Ok(Self { producer, topic: topic.to_owned(), on_loss })
    }

    /// Queues a value, if there is room.
    pub fn send(&self, value: &[u8]) {
        let record = RecordView {
            source: None,
            topic: &self.topic,
            partition: BY_KEY,
            offset: 0,
            key: None,
            value: Some(value),
            timestamp: now_millis(),
            headers: &Headers::default(),
        };
        if !self.producer.offer(record) {
            (self.on_loss)(1);
        }
    }

    /// False if some values are still queued after `timeout`.
    pub fn flush(&self, timeout: Duration) -> bool {
        self.producer.wait_until_empty(timeout)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU64, Ordering};

    use super::*;

    #[test]
    fn without_a_broker_nothing_waits_and_every_value_is_counted_once() {
        let lost = Arc::new(AtomicU64::new(0));
        let counter = lost.clone();
        let count = move |values| _ = counter.fetch_add(values, Ordering::Relaxed);
        let connection = Connection::new("").set("message.timeout.ms", "2000");
        let writer = LossyWriter::new(&connection, "reports", count).unwrap();
        (0..25_000).for_each(|_| writer.send(b"value"));
        assert_eq!(lost.load(Ordering::Relaxed), 5_000);
        assert!(!writer.flush(Duration::ZERO));
        assert!(writer.flush(Duration::from_secs(30)));
        assert_eq!(lost.load(Ordering::Relaxed), 25_000);
    }
}
