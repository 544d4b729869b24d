//! A worker's producer and its transactions.
//!
//! After a failure the worker drops this and creates another, whose `init_transactions` settles the
//! open transaction. That also covers a fenced producer.
//!
//! A commit that has had no answer is first tried further. A broker that restarts after a crash may
//! commit it in some partitions, from a decision that it never replicated. The next producer would
//! abort it in the others.

use std::time::{Duration, Instant};

use rdkafka::consumer::ConsumerGroupMetadata;
use rdkafka::error::KafkaError;
use rdkafka::producer::{Producer as _, PurgeConfig};

use super::cluster::commit_list;
use super::connection::fit_socket_timeout;
use super::{Connection, failure, native};
use kstreams_core::runtime::RecordView;
use kstreams_core::runtime::{Commits, Producer, Ticket};
use kstreams_core::{Config, Error, Guarantee, Result};

/// Short, so that the worker keeps answering the group and a stop request.
const INIT_SLICE: Duration = Duration::from_millis(500);
/// The broker refuses a new producer for a few milliseconds, while it aborts the transaction of a
/// crashed one. So at first a refusal is retried this often, and not after librdkafka's 500 ms.
const EARLY_INIT_SLICE: Duration = Duration::from_millis(20);
/// librdkafka's default.
const MESSAGE_MAX_BYTES: usize = 1_000_000;
const SHORT_INTERVAL: Duration = Duration::from_millis(25);
const ABORT_WAIT: Duration = Duration::from_secs(3);
/// How long a commit is tried further. It has an end, since a client can lose its way in an outage.
const COMMIT_PATIENCE: Duration = Duration::from_secs(300);

pub(super) struct KafkaProducer {
    producer: native::Producer,
    created: Instant,
    /// To ask for metadata without getting that of every topic.
    any_topic: String,
    timeout: Duration,
    max_record_bytes: usize,
    /// When a commit timed out.
    unanswered_since: Option<Instant>,
}

impl KafkaProducer {
    pub fn new(
        connection: &Connection,
        config: &Config,
        name: &str,
        any_topic: String,
    ) -> Result<Self> {
        let (timeout, millis) =
            (config.answer_timeout(), |it: Duration| it.as_millis().to_string());
        let mut settings = connection.producer_config();
        settings.set("message.timeout.ms", millis(timeout)).remove("transactional.id");
        if config.guarantee == Guarantee::ExactlyOnce {
            settings.set("transactional.id", name);
            settings.set("transaction.timeout.ms", millis(config.transaction_timeout));
            if !connection.has("linger.ms") {
                settings.set("linger.ms", millis(linger(config)));
            }
            fit_socket_timeout(&mut settings, timeout);
        }
        let max_record_bytes = settings.get("message.max.bytes").and_then(|it| it.parse().ok());
        let max_record_bytes = max_record_bytes.unwrap_or(MESSAGE_MAX_BYTES);
        let producer = native::Producer::new(settings)?;
        let (created, unanswered_since) = (Instant::now(), None);
        Ok(Self { producer, created, any_topic, timeout, max_record_bytes, unanswered_since })
    }

    fn commit_within(&mut self, timeout: Duration) -> Result<()> {
        let committed = self.producer.client().commit_transaction(timeout);
        let is_open = matches!(&committed, Err(KafkaError::Transaction(it)) if it.is_retriable());
        self.unanswered_since = is_open.then(|| self.unanswered_since.unwrap_or_else(Instant::now));
        committed.map_err(failure::to("commit a transaction"))
    }
}

/// Nothing shows before the commit, which flushes, so batches may as well fill. But a transaction's
/// first write to each partition is slow, and a short interval has no room for that at its end.
fn linger(config: &Config) -> Duration {
    match config.commit_interval < SHORT_INTERVAL {
        true => config.commit_interval / 5,
        false => (config.answer_timeout() / 2).min(Duration::from_secs(60)),
    }
}

impl Producer for KafkaProducer {
    fn initialize(&mut self) -> Result<bool> {
        let is_early = self.created.elapsed() < INIT_SLICE;
        let slice = if is_early { EARLY_INIT_SLICE } else { INIT_SLICE };
        match self.producer.client().init_transactions(slice) {
            Ok(()) => Ok(true),
            Err(KafkaError::Transaction(error)) if error.is_retriable() => {
                if is_early {
                    // Whenever metadata arrives it asks again. If none does, its timer will.
                    let client = self.producer.client().client();
                    let _ = client.fetch_metadata(Some(&self.any_topic), slice);
                }
                self.serve().map(|()| false)
            }
            Err(error) => Err(failure::to("start transactions")(error)),
        }
    }

    fn begin(&mut self) -> Result<()> {
        self.producer.client().begin_transaction().map_err(failure::to("begin a transaction"))
    }

    fn send(&mut self, record: RecordView<'_>) -> Result<()> {
        self.producer.send(record)
    }

    fn max_record_bytes(&self) -> usize {
        self.max_record_bytes
    }

    fn serve(&mut self) -> Result<()> {
        self.producer.serve(Duration::ZERO)
    }

    fn flush(&mut self) -> Result<()> {
        self.producer.flush(self.timeout * 2)
    }

    fn delivered(&self, topic: &str, partition: i32) -> Option<i64> {
        self.producer.delivered(topic, partition)
    }

    /// librdkafka ignores the timeout while it looks for the group's coordinator, and after losing a
    /// broker it can wait for ever. So the call gets a thread that can be left behind. Should it
    /// ever return, its producer has been fenced.
    fn send_offsets(&mut self, commits: &Commits, ticket: Ticket) -> Result<()> {
        let failed = |cause| Error::Kafka { action: "send offsets".into(), cause };
        let group = ticket.downcast::<ConsumerGroupMetadata>();
        let group = group.map_err(|_| failed("the ticket is not Kafka's".into()))?;
        let (client, offsets, timeout) =
            (self.producer.client().clone(), commit_list(commits)?, self.timeout);
        let sent =
            within(timeout, move || client.send_offsets_to_transaction(&offsets, &group, timeout));
        sent.map_err(failed)?.map_err(failure::to("send offsets"))
    }

    fn commit(&mut self) -> Result<()> {
        self.commit_within(self.timeout)
    }

    fn settle(&mut self) -> bool {
        let Some(since) = self.unanswered_since else { return true };
        match self.commit_within(INIT_SLICE) {
            Ok(()) => tracing::info!("the commit that had timed out has gone through"),
            Err(_) if self.unanswered_since.is_some() && since.elapsed() < COMMIT_PATIENCE => {
                return false;
            }
            Err(error) => tracing::warn!("the commit that had timed out is given up: {error}"),
        }
        true
    }

    /// The client waits for every delivery report before it aborts, but does not fetch them.
    fn abort(&mut self) -> Result<()> {
        self.producer.client().purge(PurgeConfig::default().queue().non_blocking());
        let started = Instant::now();
        while self.producer.client().in_flight_count() > 0 && started.elapsed() < ABORT_WAIT {
            // The purged records report a failure.
            let _ = self.producer.serve(Duration::from_millis(2));
        }
        let aborted = self.producer.client().abort_transaction(ABORT_WAIT);
        aborted.map_err(failure::to("abort a transaction"))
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
    use rdkafka::mocking::MockCluster;

    use super::*;
    use kstreams_core::RawRecord;

    #[test]
    fn a_commit_without_an_answer_goes_through_when_the_broker_is_back() {
        let cluster = MockCluster::new(1).unwrap();
        cluster.create_topic("out", 1, 1).unwrap();
        let (servers, config) = (cluster.bootstrap_servers(), Config::new("app", ""));
        let mut producer =
            KafkaProducer::new(&Connection::new(&servers), &config, "id", "out".into()).unwrap();
        while !producer.initialize().unwrap() {}
        producer.begin().unwrap();
        producer.send(RawRecord::new("out", "key", "value", 1).view()).unwrap();
        producer.flush().unwrap();

        cluster.broker_down(1).unwrap();
        assert!(producer.commit_within(INIT_SLICE).is_err());
        assert!(!producer.settle());
        cluster.broker_up(1).unwrap();
        while !producer.settle() {}
        producer.begin().expect("the last transaction has ended");
    }

    #[test]
    fn a_call_that_never_returns_is_left_behind() {
        let (_open, never) = crossbeam_channel::bounded::<()>(0);
        assert!(within(Duration::from_millis(10), move || never.recv()).is_err());
        assert_eq!(within(Duration::from_secs(60), || 7), Ok(7));
    }
}
