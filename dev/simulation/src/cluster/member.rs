//! One worker's side of the group.

use std::time::Duration;

use kstreams_core::Result;
use kstreams_core::runtime::{Commits, Group, Log, Partition, Rebalance, Ticket};

use super::group::MemberId;
use super::{Connection, failure};

pub struct Member {
    connection: Connection,
    name: Option<String>,
    wanted: Vec<Partition>,
    id: MemberId,
    /// As of its last news.
    generation: u64,
}

/// What a member's ticket holds.
pub struct Pass(pub MemberId, pub u64);

impl Member {
    pub fn join(connection: Connection, name: Option<String>, wanted: Vec<Partition>) -> Self {
        let id = connection.cluster.lock().group.join(connection.process, name.clone(), &wanted);
        Self { connection, name, wanted, id, generation: 0 }
    }
}

impl Group for Member {
    fn poll(&mut self, _wait: Duration) -> Result<Option<Rebalance>> {
        let group = &mut self.connection.reach()?.group;
        let generation = group.generation;
        let Some(seat) = group.seat(self.id) else { return Ok(Some(Rebalance::Lost)) };
        let news = seat.news.pop_front();
        (seat.has_joined, self.generation) = (news.is_none(), generation);
        Ok(news)
    }

    fn release(&mut self) -> Result<()> {
        let group = &mut self.connection.cluster.lock().group;
        match group.seat(self.id) {
            _ if self.connection.is_cut() => {}
            Some(seat) => {
                seat.owned = &seat.owned - &std::mem::take(&mut seat.leaving);
                group.rebalance();
            }
            None => self.id = group.join(self.connection.process, self.name.clone(), &self.wanted),
        }
        Ok(())
    }

    fn ticket(&self) -> Result<Ticket> {
        Ok(Box::new(Pass(self.id, self.generation)))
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

impl Drop for Member {
    /// A static member keeps its seat until its session ends.
    fn drop(&mut self) {
        if self.name.is_none() && !self.connection.is_cut() {
            self.connection.cluster.lock().group.leave(self.id);
        }
    }
}
