//! The group's coordinator, with the cooperative protocol: a partition is first taken from its
//! owner, and given to another member in a second rebalance.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use kstreams_core::runtime::{Partition, Rebalance};
use rand::RngExt;
use rand::seq::IteratorRandom;
use rand_chacha::ChaCha8Rng;

use super::TIMEOUT;

pub type MemberId = u64;

#[derive(Default)]
pub struct Coordinator {
    pub generation: u64,
    members: BTreeMap<MemberId, Seat>,
    partitions: BTreeSet<Partition>,
    last_id: MemberId,
    is_rebalancing: bool,
}

#[derive(Default)]
pub struct Seat {
    pub news: VecDeque<Rebalance>,
    pub owned: BTreeSet<Partition>,
    /// What it has been told to give up, and may still be working on.
    pub leaving: BTreeSet<Partition>,
    pub has_joined: bool,
    name: Option<String>,
    process: u64,
    silent_since: Option<Duration>,
}

impl Coordinator {
    /// A member with the name of an earlier one gets its partitions, with no rebalance.
    pub fn join(&mut self, process: u64, name: Option<String>, wanted: &[Partition]) -> MemberId {
        self.partitions.extend(wanted.iter().cloned());
        let earlier =
            self.members.extract_if(.., |_, seat| name.is_some() && seat.name == name).next();
        let mut seat = Seat { name, process, ..Seat::default() };
        match earlier {
            Some((_, earlier)) if earlier.leaving.is_empty() && !self.is_rebalancing => {
                seat.news.push_back(Rebalance::Assigned(earlier.owned.iter().cloned().collect()));
                seat.owned = earlier.owned;
            }
            _ => self.is_rebalancing = true,
        }
        self.last_id += 1;
        self.members.insert(self.last_id, seat);
        self.last_id
    }

    pub fn seat(&mut self, member: MemberId) -> Option<&mut Seat> {
        self.members.get_mut(&member)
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

    pub fn tick(&mut self, now: Duration, random: &mut ChaCha8Rng) {
        let count = self.members.len();
        self.members.retain(|_, seat| seat.silent_since.is_none_or(|since| now - since < TIMEOUT));
        self.is_rebalancing |= self.members.len() < count;
        let is_ready = self.is_rebalancing && self.members.values().all(|seat| seat.has_joined);
        if is_ready && !self.members.is_empty() {
            self.assign(random);
        }
        if !self.is_rebalancing {
            self.members.values_mut().for_each(|seat| seat.has_joined = false);
        }
    }

    fn assign(&mut self, random: &mut ChaCha8Rng) {
        (self.generation, self.is_rebalancing) = (self.generation + 1, false);
        let share = self.partitions.len().div_ceil(self.members.len());
        for partition in &self.partitions {
            if !self.members.values().any(|seat| seat.owned.contains(partition)) {
                let with_room = self.members.values_mut().filter(|seat| seat.owned.len() < share);
                with_room.choose(random).map(|seat| seat.owned.insert(partition.clone()));
            }
        }
        for seat in self.members.values_mut() {
            // An assignor need not be as sticky as it could be.
            let keeps = share - usize::from(random.random_bool(0.03));
            let surplus = seat.owned.len().saturating_sub(keeps);
            seat.leaving = seat.owned.iter().cloned().sample(random, surplus).into_iter().collect();
            if surplus > 0 {
                seat.news.push_back(Rebalance::Revoked(seat.leaving.iter().cloned().collect()));
            }
            let kept = seat.owned.difference(&seat.leaving);
            seat.news.push_back(Rebalance::Assigned(kept.cloned().collect()));
        }
    }
}
