//! How a sink stage gets its records: from Kafka, or from the job in the same process.
//!
//! Each record comes with a [`Receipt`]. A Kafka offset is committed only past records whose
//! receipts are settled, so after a crash or a rebalance a record may come twice but is never
//! skipped. A stage pauses simply by not calling [`Inbox::receive`], for as long as it likes.
//!
//! ```
//! use std::time::Duration;
//!
//! use kstreams::RawRecord;
//! use rtd_service::inbox::{Delivery, Inbox};
//!
//! let (feeder, inbox) = Inbox::in_process(["speeds"]);
//! feeder.send(&[RawRecord::new("speeds", "bus", "12", 0)]);
//! drop(feeder);
//! while let Some(batch) = inbox.receive(500, Duration::from_millis(200))? {
//!     for Delivery { record, receipt } in batch {
//!         assert_eq!(record.topic, "speeds");
//!         receipt.settle();
//!     }
//! }
//! inbox.close();
//! # anyhow::Ok(())
//! ```

mod decode;
mod kafka;
mod ledger;
mod member;
mod probe;
mod queue;
mod status;

use std::sync::Arc;
use std::time::Duration;

pub use decode::decode_patiently;
use kstreams::RawRecord;
use kstreams::kafka::Connection;
pub use kstreams::kafka::Start;
pub use ledger::Receipt;
use queue::Queue;
pub use status::Status;

use crate::ApplicationSettings;

/// How long closing waits for Kafka to take the last commit.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(10);

/// A record, and the means to say that it is dealt with.
#[derive(Debug)]
pub struct Delivery {
    pub record: RawRecord,
    pub receipt: Receipt,
}

/// What to read from Kafka, and as whom.
#[derive(Clone, Debug)]
pub struct Subscription {
    pub group: String,
    pub topics: Vec<String>,
    /// Where to start in a partition for which the group has no offset.
    pub start: Start,
}

impl Subscription {
    /// The group `<APPLICATION_ID>-<stage>`, whose instances share the partitions and carry on
    /// where the last one stopped.
    pub fn shared(
        application: &ApplicationSettings,
        stage: &str,
        topics: impl IntoIterator<Item = impl Into<String>>,
        start: Start,
    ) -> Self {
        let group = format!("{}-{stage}", application.application_id);
        Self { group, topics: topics.into_iter().map(Into::into).collect(), start }
    }
}

/// A stage's input. Any number of threads may receive from it. Dropping it closes it.
pub struct Inbox {
    status: Status,
}

impl Inbox {
    /// Reads committed records. It connects in the background and waits out any outage, and for
    /// topics that do not exist yet; [`Inbox::status`] tells.
    pub fn kafka(connection: &Connection, subscription: &Subscription) -> anyhow::Result<Self> {
        let mut inbox = Self { status: Status::new(Arc::default()) };
        for topic in &subscription.topics {
            let member = kafka::join(connection, subscription, topic, &inbox.status.queue)?;
            inbox.status.members.push(member);
        }
        Ok(inbox)
    }

    /// Takes the records of `topics` from the [`Feeder`], and ends when that is dropped.
    pub fn in_process(topics: impl IntoIterator<Item = impl Into<String>>) -> (Feeder, Self) {
        let queue = Arc::<Queue>::default();
        let topics = topics.into_iter().map(Into::into).collect();
        (Feeder { topics, writer: queue.writer() }, Self { status: Status::new(queue) })
    }

    /// Up to `limit` records, in order within each partition. The batch is empty if none came
    /// within `timeout`. `None` is the end: the feeder has gone and all its records were received,
    /// or see [`Status::finish`]. An error is one that waiting cannot cure.
    pub fn receive(
        &self,
        limit: usize,
        timeout: Duration,
    ) -> anyhow::Result<Option<Vec<Delivery>>> {
        self.status.queue.take(limit, timeout)
    }

    /// Lag and health, for any thread.
    pub fn status(&self) -> Status {
        self.status.clone()
    }

    /// Commits what is settled and leaves the group, or releases a waiting [`Feeder`].
    pub fn close(self) {}
}

impl Drop for Inbox {
    fn drop(&mut self) {
        let queue = &self.status.queue;
        queue.close();
        if !self.status.members.is_empty() && !queue.wait_for_writers(CLOSE_TIMEOUT) {
            tracing::warn!("Kafka did not take the last commit, so some records will come again");
        }
    }
}

/// The writing end of [`Inbox::in_process`].
pub struct Feeder {
    topics: Vec<String>,
    writer: queue::Writer,
}

impl Feeder {
    /// Queues copies of the records of the inbox's topics, and waits while the queue is full.
    /// Returns false once the inbox is closed.
    pub fn send(&self, records: &[RawRecord]) -> bool {
        let mut wanted = records.iter().filter(|record| self.topics.contains(&record.topic));
        loop {
            let batch = wanted.by_ref().take(queue::BATCH).cloned();
            let batch: Vec<_> =
                batch.map(|record| Delivery { record, receipt: Receipt::detached() }).collect();
            if batch.is_empty() {
                return !self.writer.is_closed();
            }
            while !self.writer.wait_for_room(Duration::from_secs(60)) {}
            self.writer.push(batch);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_feeder_waits_for_room_and_nothing_is_lost_or_reordered() {
        let (feeder, inbox) = Inbox::in_process(["wanted"]);
        let record = |n: i64| RawRecord::new(["wanted", "other"][n as usize % 2], "k", "v", n);
        let records: Vec<_> = (0..60_000).map(record).collect();
        let sender = std::thread::spawn(move || feeder.send(&records));
        let mut times = Vec::new();
        while let Some(batch) = inbox.receive(usize::MAX, Duration::from_secs(60)).unwrap() {
            assert!(batch.len() <= queue::MAX_RECORDS + queue::BATCH);
            times.extend(batch.iter().map(|delivery| delivery.record.timestamp));
        }
        assert!(sender.join().unwrap());
        assert!(times.into_iter().eq((0..60_000).step_by(2)));
    }

    #[test]
    fn closing_releases_a_waiting_feeder() {
        let (feeder, inbox) = Inbox::in_process(["t"]);
        let records = vec![RawRecord::new("t", "k", "v", 0); queue::MAX_RECORDS * 3];
        let sender = std::thread::spawn(move || feeder.send(&records));
        assert_eq!(inbox.receive(1, Duration::from_secs(60)).unwrap().unwrap().len(), 1);
        inbox.close();
        assert!(!sender.join().unwrap());
    }
}
