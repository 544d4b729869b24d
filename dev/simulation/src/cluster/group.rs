//! The group's coordinator. A rebalance ends when every member has joined it, or has timed out.

use std::collections::BTreeMap;
use std::time::Duration;

use super::TIMEOUT;

pub type MemberId = u64;

#[derive(Default)]
pub struct Coordinator {
    pub generation: u64,
    members: BTreeMap<MemberId, Seat>,
    last_id: MemberId,
    is_rebalancing: bool,
}

#[derive(Default)]
pub struct Seat {
    /// The generation that it has yet to hear of.
    pub news: Option<u64>,
    pub has_joined: bool,
    name: Option<String>,
    process: u64,
    silent_since: Option<Duration>,
}

impl Coordinator {
    /// A member with the name of an earlier one takes its place, with no rebalance.
    pub fn join(&mut self, process: u64, name: Option<String>) -> MemberId {
        let count = self.members.len();
        self.members.retain(|_, seat| name.is_none() || seat.name != name);
        self.is_rebalancing |= self.members.len() == count;
        let news = (!self.is_rebalancing).then_some(self.generation);
        self.last_id += 1;
        self.members.insert(self.last_id, Seat { news, name, process, ..Seat::default() });
        self.last_id
    }

    pub fn has(&self, member: MemberId) -> bool {
        self.members.contains_key(&member)
    }

    pub fn seat(&mut self, member: MemberId) -> Option<&mut Seat> {
        self.members.get_mut(&member)
    }

    /// `None` during a rebalance.
    pub fn roll(&self) -> Option<impl Iterator<Item = &MemberId>> {
        (!self.is_rebalancing).then(|| self.members.keys())
    }

    pub fn leave(&mut self, member: MemberId) {
        self.is_rebalancing |= self.members.remove(&member).is_some();
    }

    pub fn rebalance(&mut self) {
        self.is_rebalancing = true;
    }

    /// Stops the heartbeats of a process from this time on, or starts them again.
    pub fn set_silent(&mut self, process: u64, since: Option<Duration>) {
        for seat in self.members.values_mut().filter(|seat| seat.process == process) {
            seat.silent_since = since.map(|since| seat.silent_since.unwrap_or(since));
        }
    }

    pub fn tick(&mut self, now: Duration) {
        let count = self.members.len();
        self.members.retain(|_, seat| seat.silent_since.is_none_or(|since| now - since < TIMEOUT));
        self.is_rebalancing |= self.members.len() < count;
        let is_ready = self.is_rebalancing && self.members.values().all(|seat| seat.has_joined);
        if is_ready && !self.members.is_empty() {
            (self.generation, self.is_rebalancing) = (self.generation + 1, false);
            self.members.values_mut().for_each(|seat| seat.news = Some(self.generation));
        }
        if !self.is_rebalancing {
            self.members.values_mut().for_each(|seat| seat.has_joined = false);
        }
    }
}
