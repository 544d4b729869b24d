//! A transactional producer, which delivers what it is given a little later.

use kstreams_core::runtime::{Commits, Offsets, Producer, RecordView, Ticket};
use kstreams_core::{RawRecord, Result};
use rand::RngExt;

use super::log::ProducerId;
use super::member::Pass;
use super::{Connection, failure};

pub struct Sender {
    connection: Connection,
    id: ProducerId,
    queue: Vec<RawRecord>,
    delivered: Offsets,
}

impl Sender {
    pub fn new(connection: Connection, name: &str) -> Self {
        Self { connection, id: (name.to_owned(), 0), queue: Vec::new(), delivered: Offsets::new() }
    }

    fn deliver(&mut self, count: usize) -> Result<()> {
        let mut cluster = self.connection.reach()?;
        let now = cluster.clock.now();
        for record in self.queue.drain(..count) {
            let (partition, offset) = cluster.broker.append_in(&self.id, record, now)?;
            self.delivered.insert(partition, offset + 1);
        }
        Ok(())
    }
}

impl Producer for Sender {
    fn initialize(&mut self) -> Result<bool> {
        let mut cluster = self.connection.reach()?;
        let is_done = cluster.random.random_bool(0.7);
        if is_done {
            self.id = cluster.broker.fence(&self.id.0);
        }
        Ok(is_done)
    }

    fn begin(&mut self) -> Result<()> {
        Ok(())
    }

    fn send(&mut self, record: RecordView<'_>) -> Result<()> {
        self.queue.push(record.to_raw());
        Ok(())
    }

    fn serve(&mut self) -> Result<()> {
        if self.queue.is_empty() {
            return Ok(());
        }
        let count = self.connection.cluster.lock().random.random_range(0..=self.queue.len());
        self.deliver(count)
    }

    fn flush(&mut self) -> Result<()> {
        self.deliver(self.queue.len())
    }

    fn delivered(&self, topic: &str, partition: i32) -> Option<i64> {
        self.delivered.get(&(topic.to_owned(), partition)).copied()
    }

    fn send_offsets(&mut self, commits: &Commits, ticket: Ticket) -> Result<()> {
        let Pass(member, generation) = *ticket.downcast().expect("it is from this cluster's group");
        let mut cluster = self.connection.reach()?;
        if !cluster.group.has(member) || cluster.group.generation != generation {
            return Err(failure("the group has moved on"));
        }
        let now = cluster.clock.now();
        cluster.broker.commit_in(&self.id, commits, now)
    }

    fn commit(&mut self) -> Result<()> {
        self.connection.reach()?.broker.end(&self.id, true)?;
        // The answer can be lost too.
        self.connection.reach().map(drop)
    }

    fn abort(&mut self) -> Result<()> {
        self.connection.reach()?.broker.end(&self.id, false)
    }
}
