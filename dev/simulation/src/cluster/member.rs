//! One instance's side of the group.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use kstreams_core::runtime::{Commits, Group, Log, Membership, Partition, Poster, Ticket};
use kstreams_core::{RawRecord, Result};
use parking_lot::Mutex;

use super::group::MemberId;
use super::{Connection, failure};

pub struct Member {
    connection: Connection,
    name: Option<String>,
    topic: String,
    id: MemberId,
    /// As of its last news. `None` until a rebalance has taken it in.
    pass: Arc<Mutex<Option<Pass>>>,
}

/// What a ticket holds: a member and a generation.
#[derive(Clone, Copy)]
pub struct Pass(pub MemberId, pub u64);

/// A worker's right to commit under one member id.
struct Permit {
    connection: Connection,
    id: String,
    pass: Arc<Mutex<Option<Pass>>>,
}

struct Pen(Connection, String);

impl Member {
    pub fn join(connection: Connection, name: Option<String>, topic: String) -> Self {
        let id = connection.cluster.lock().group.join(connection.process, name.clone());
        Self { connection, name, topic, id, pass: Arc::default() }
    }
}

impl Membership for Member {
    fn poll(&mut self) -> Result<bool> {
        let group = &mut self.connection.reach()?.group;
        let Some(seat) = group.seat(self.id) else {
            self.id = group.join(self.connection.process, self.name.clone());
            *self.pass.lock() = None;
            return Ok(false);
        };
        let news = seat.news.take();
        seat.has_joined = news.is_none();
        Ok(news.inspect(|&now| *self.pass.lock() = Some(Pass(self.id, now))).is_some())
    }

    fn id(&self) -> Option<String> {
        self.pass.lock().map(|Pass(id, _)| id.to_string())
    }

    fn roll(&self, _: Duration) -> Result<Option<BTreeSet<String>>> {
        Ok(self.connection.reach()?.group.roll().map(|ids| ids.map(u64::to_string).collect()))
    }

    fn group(&self, id: &str) -> Box<dyn Group> {
        let (connection, pass) = (self.connection.clone(), self.pass.clone());
        Box::new(Permit { connection, id: id.to_owned(), pass })
    }

    fn poster(&self) -> Result<Box<dyn Poster>> {
        Ok(Box::new(Pen(self.connection.clone(), self.topic.clone())))
    }

    fn leave(&mut self) {
        if let Ok(mut cluster) = self.connection.reach() {
            cluster.group.leave(self.id);
        }
    }
}

impl Drop for Member {
    /// A static member keeps its seat until its session ends.
    fn drop(&mut self) {
        if self.name.is_none() {
            self.leave();
        }
    }
}

impl Poster for Pen {
    fn post(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        self.0.reach()?.broker.append(RawRecord::new(&self.1, key, value, 1));
        // The answer can be lost too.
        self.0.reach().map(drop)
    }
}

impl Group for Permit {
    fn ticket(&self) -> Result<Ticket> {
        let pass = self.pass.lock().filter(|Pass(id, _)| id.to_string() == self.id);
        Ok(Box::new(pass.ok_or_else(|| failure("the group has moved on"))?))
    }

    fn commit(&mut self, _commits: &Commits) -> Result<bool> {
        unreachable!("every run is exactly-once")
    }

    fn settled_commits(&self, of: Vec<Partition>) -> Box<dyn FnOnce() -> Result<Commits> + Send> {
        let connection = self.connection.clone();
        Box::new(move || {
            if of.iter().any(|partition| connection.cluster.lock().broker.is_committing(partition))
            {
                return Err(failure("a commit is under way"));
            }
            connection.commits(&of)
        })
    }
}
