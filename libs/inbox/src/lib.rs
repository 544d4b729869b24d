//! How a sink stage gets its records: from Kafka, or from the job in the same process.
//!
//! Each record comes with a [`Receipt`]. A record is kept, in Kafka or on disk, until its receipt
//! is settled, so after a crash or a rebalance it may come twice but is never skipped.
//! A stage pauses simply by not calling [`Inbox::receive`], for as long as it likes.
//!
//! ```
//! use std::time::Duration;
//!
//! use kstreams::RawRecord;
//! use rtd_inbox::{Delivery, Inbox, Overflow};
//!
//! let folder = tempfile::tempdir()?;
//! let (feeder, inbox) = Inbox::in_process("printer", ["speeds"], &Overflow::new(folder.path()))?;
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

mod backlog;
mod decode;
mod delivery;
mod kafka;
mod ledger;
mod member;
mod probe;
mod queue;
mod segment;
mod spool;
mod start;
mod status;
mod subscription;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use backlog::Backlog;
pub use backlog::{Overflow, WhenFull};
pub use decode::decode_patiently;
pub use delivery::Delivery;
use kstreams::RawRecord;
use kstreams::kafka::Connection;
pub use kstreams::kafka::Start;
pub use ledger::Receipt;
use rtd_service::Shutdown;
pub use start::{has_offsets, set_start};
pub use status::Status;
pub use subscription::Subscription;

/// A wait for records that costs an idle stage nothing. See [`Inbox::hurry_on`].
pub const LONG_WAIT: Duration = Duration::from_secs(10);

/// A stage's input. Any number of threads may receive from it. Dropping it closes it.
pub struct Inbox {
    status: Status,
}

impl Inbox {
    /// Reads committed records. It connects in the background and waits out any outage, and for
    /// topics that do not exist yet; [`Inbox::status`] tells.
    pub fn kafka(connection: &Connection, subscription: &Subscription) -> anyhow::Result<Self> {
        let mut inbox = Self { status: Status::new(Arc::default()) };
        inbox.status.member = Some(kafka::join(connection, subscription, &inbox.status.queue)?);
        Ok(inbox)
    }

    /// Gives what an earlier run left unsettled, then the records of `topics` from the [`Feeder`],
    /// and ends when that is dropped.
    pub fn in_process(
        stage: &str,
        topics: impl IntoIterator<Item = impl Into<String>>,
        overflow: &Overflow,
    ) -> anyhow::Result<(Feeder, Self)> {
        let mut status = Status::new(Arc::default());
        let backlog = Arc::new(Backlog::new(stage, status.queue.writer(), overflow)?);
        status.backlog = Some(backlog.clone());
        let topics = topics.into_iter().map(Into::into).collect();
        Ok((Feeder { topics, backlog }, Self { status }))
    }

    /// Up to `limit` records, in order within each partition. The batch is empty if none came
    /// within `timeout`. `None` is the end: the feeder has gone and all its records were received,
    /// or see [`Status::finish`]. An error is one that waiting cannot cure.
    pub fn receive(
        &self,
        limit: usize,
        timeout: Duration,
    ) -> anyhow::Result<Option<Vec<Delivery>>> {
        self.status.backlog.iter().for_each(|backlog| backlog.refill());
        self.status.queue.take(limit, timeout)
    }

    /// From when `stop` is requested, no [`Inbox::receive`] waits for more than a moment. So a stage
    /// can wait long for records, and still stop at once.
    pub fn hurry_on(&self, stop: &Shutdown) {
        let queue = Arc::downgrade(&self.status.queue);
        stop.on_request(move || queue.upgrade().into_iter().for_each(|queue| queue.hurry()));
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
        self.status.backlog.iter().for_each(|backlog| backlog.close());
        let Some(member) = &self.status.member else { return };
        member.bell.ring();
        if !queue.wait_for_writers(kafka::CLOSE_TIMEOUT) {
            tracing::warn!("Kafka did not take the last commit, so some records will come again");
        }
    }
}

/// The writing end of [`Inbox::in_process`].
pub struct Feeder {
    topics: Vec<String>,
    backlog: Arc<Backlog>,
}

impl Feeder {
    /// Queues copies of the records of the inbox's topics. They are in its [`Overflow`] on return.
    /// Returns false if the inbox was closed before it had them all.
    pub fn send(&self, records: &[RawRecord]) -> bool {
        let mut wanted = records.iter().filter(|record| self.topics.contains(&record.topic));
        let mut is_open = true;
        loop {
            let batch: Vec<_> = wanted.by_ref().take(queue::BATCH).cloned().collect();
            if batch.is_empty() {
                return is_open;
            }
            is_open &= self.backlog.add(batch);
        }
    }
}

impl Drop for Feeder {
    fn drop(&mut self) {
        self.backlog.end();
    }
}
