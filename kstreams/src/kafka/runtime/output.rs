//! A worker's producer and its transaction.
//!
//! There is no abort. After any failure the worker drops this and creates another, whose
//! `init_transactions` settles the open transaction. That also covers a commit whose outcome is
//! unknown, and a producer that was fenced.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::TopicPartitionList;
use rdkafka::consumer::{CommitMode, Consumer as _, ConsumerGroupMetadata};
use rdkafka::error::KafkaError;
use rdkafka::producer::Producer as _;

use super::{Instance, steps};
use crate::kafka::failure;
use crate::kafka::native::{Consumer, Producer};
use crate::processor::Collector;
use crate::record::{RecordView, TO_ALL};
use crate::{Error, Guarantee, Result};

/// Short, so that the worker keeps answering the group and a stop request.
const INIT_SLICE: Duration = Duration::from_millis(500);
/// The broker refuses a new producer for a few milliseconds, while it aborts the transaction of a
/// crashed one. So at first a refusal is retried this often, and not after librdkafka's 500 ms.
const EARLY_INIT_SLICE: Duration = Duration::from_millis(20);

pub(super) struct Output {
    producer: Producer,
    is_transactional: bool,
    is_initialized: bool,
    created: Instant,
    /// To ask for metadata without getting that of every topic.
    any_topic: Option<String>,
    /// Whether anything was written since the last commit.
    is_open: bool,
    timeout: Duration,
    /// Of each topic that the application reads.
    partitions: BTreeMap<String, i32>,
}

impl Output {
    pub fn new(instance: &Instance, worker: usize) -> Result<Self> {
        let (config, id) = (&instance.config, instance.directory.instance_id());
        let is_transactional = config.guarantee == Guarantee::ExactlyOnce;
        let timeout_ms = config.transaction_timeout.as_millis().to_string();
        let mut settings = instance.connection.producer_config();
        settings.set("message.timeout.ms", &timeout_ms).remove("transactional.id");
        if is_transactional {
            settings.set("transactional.id", format!("{}-{id}-{worker}", config.application_id));
            settings.set("transaction.timeout.ms", &timeout_ms);
        }
        Ok(Self {
            producer: Producer::new(settings)?,
            is_transactional,
            is_initialized: !is_transactional,
            created: Instant::now(),
            any_topic: instance.layout.sources.keys().next().cloned(),
            is_open: false,
            timeout: config.transaction_timeout,
            partitions: instance
                .layout
                .sources
                .iter()
                .map(|(name, it)| (name.clone(), it.partitions))
                .collect(),
        })
    }

    /// Fences the previous producer with our id. Returns `false` if it needs to be called again.
    pub fn initialize(&mut self) -> Result<bool> {
        if !self.is_initialized {
            let is_early = self.created.elapsed() < INIT_SLICE;
            let slice = if is_early { EARLY_INIT_SLICE } else { INIT_SLICE };
            match self.producer.client().init_transactions(slice) {
                Ok(()) => self.is_initialized = true,
                Err(KafkaError::Transaction(error)) if error.is_retriable() => {
                    if is_early && let Some(topic) = &self.any_topic {
                        // Whenever metadata arrives it asks again. If none does, its timer will.
                        let _ = self.producer.client().client().fetch_metadata(Some(topic), slice);
                    }
                    self.serve()?;
                }
                Err(error) => return Err(failure::to("start transactions")(error)),
            }
        }
        Ok(self.is_initialized)
    }

    pub fn is_open(&self) -> bool {
        self.is_open
    }

    pub fn is_transactional(&self) -> bool {
        self.is_transactional
    }

    /// Handles the delivery reports that have arrived.
    pub fn serve(&mut self) -> Result<()> {
        self.producer.serve(Duration::ZERO)
    }

    pub fn flush(&mut self) -> Result<()> {
        self.producer.flush(self.timeout * 2)
    }

    pub fn delivered(&self, topic: &str, partition: i32) -> Option<i64> {
        self.producer.delivered(topic, partition)
    }

    /// Commits `offsets` with what has been flushed. The broker refuses if `group` is of an earlier
    /// generation, which is what fences a worker that has lost its partitions.
    pub fn commit(
        &mut self,
        offsets: TopicPartitionList,
        group: &Arc<ConsumerGroupMetadata>,
        consumer: &Consumer,
    ) -> Result<()> {
        if self.is_transactional {
            self.begin()?;
            self.send_offsets(offsets, group.clone())?;
            steps::reached("offsets-sent");
            let committed = self.producer.client().commit_transaction(self.timeout);
            committed.map_err(failure::to("commit a transaction"))?;
        } else {
            consumer
                .client()
                .commit(&offsets, CommitMode::Sync)
                .map_err(failure::to("commit offsets"))?;
        }
        self.is_open = false;
        Ok(())
    }

    /// librdkafka ignores the timeout while it looks for the group's coordinator, and after losing a
    /// broker it can wait for ever. So the call gets a thread that can be left behind. Should it
    /// ever return, its producer has been fenced.
    fn send_offsets(
        &self,
        offsets: TopicPartitionList,
        group: Arc<ConsumerGroupMetadata>,
    ) -> Result<()> {
        let (client, timeout) = (self.producer.client().clone(), self.timeout);
        let sent =
            within(timeout, move || client.send_offsets_to_transaction(&offsets, &group, timeout));
        let failed = |cause| Error::Kafka { action: "send offsets".into(), cause };
        sent.map_err(failed)?.map_err(failure::to("send offsets"))
    }

    /// At the first write, so that no transaction is open while idle.
    fn begin(&mut self) -> Result<()> {
        if !std::mem::replace(&mut self.is_open, true) && self.is_transactional {
            self.producer
                .client()
                .begin_transaction()
                .map_err(failure::to("begin a transaction"))?;
        }
        Ok(())
    }
}

impl Collector for Output {
    fn collect(&mut self, record: RecordView<'_>) -> Result<()> {
        self.begin()?;
        if record.partition != TO_ALL {
            return self.producer.send(record);
        }
        (0..self.partitions[record.topic])
            .try_for_each(|partition| self.producer.send(RecordView { partition, ..record }))
    }
}

/// The result of `call`, or why there is none in time.
fn within<T: Send + 'static>(
    timeout: Duration,
    call: impl FnOnce() -> T + Send + 'static,
) -> Result<T, String> {
    let (sender, receiver) = crossbeam_channel::bounded(1);
    let thread = std::thread::Builder::new().name("kstreams-commit".into());
    thread.spawn(move || drop(sender.send(call()))).map_err(|cause| cause.to_string())?;
    receiver.recv_timeout(timeout).map_err(|_| "the group's coordinator did not answer".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_that_never_returns_is_left_behind() {
        let (_open, never) = crossbeam_channel::bounded::<()>(0);
        assert!(within(Duration::from_millis(10), move || never.recv()).is_err());
        assert_eq!(within(Duration::from_secs(60), || 7), Ok(7));
    }
}
