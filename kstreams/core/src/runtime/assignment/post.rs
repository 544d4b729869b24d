//! What a member tells the others. It is stored as JSON, with a `format`.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::Partitions;
use crate::runtime::Instance;

const FORMAT: u32 = 1;

/// All that there is to say of one member. Its next post replaces it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Post {
    format: u32,
    /// Its id in the group.
    pub member: String,
    /// A write that timed out can still arrive, after a later one.
    pub serial: u64,
    /// The identity of its state folder, which outlives the member.
    pub instance: String,
    pub address: Option<String>,
    pub threads: usize,
    pub standbys: usize,
    pub shape: Shape,
    pub is_leaving: bool,
    /// It may commit for these.
    pub held: Partitions,
    /// It takes these as soon as nobody else claims them.
    pub asked: Partitions,
    /// It had these before it restarted, and would like them back.
    pub former: Partitions,
    /// The state that it has of the partitions that it does not hold.
    pub copies: BTreeMap<i32, Freshness>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Freshness {
    /// A folder of any age.
    Stored,
    /// A standby that is still catching up.
    Following,
    /// A standby that could take over at once.
    Warm,
}

/// What members have to agree on to share the work.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Shape {
    /// A hash of the topics that each sub-topology reads.
    pub inputs: u32,
    /// How many tasks the sub-topologies have.
    pub counts: BTreeSet<i32>,
    /// The partitions below this have changelogs.
    pub stateful: i32,
}

impl Shape {
    pub fn of(instance: &Instance) -> Self {
        let subs = || instance.layout.subs.iter().filter(|sub| sub.tasks > 0);
        let names = subs().map(|sub| Vec::from_iter(sub.inputs.iter().map(|it| &it.name[..])));
        let names: Vec<_> = names.map(|names| names.join(" ")).collect();
        let logged = subs().filter(|sub| !sub.changelogs.is_empty());
        Self {
            inputs: crc32fast::hash(names.join(",").as_bytes()),
            counts: subs().map(|sub| sub.tasks).collect(),
            stateful: logged.map(|sub| sub.tasks).max().unwrap_or(0),
        }
    }

    pub fn partitions(&self) -> std::ops::Range<i32> {
        0..self.counts.last().copied().unwrap_or(0)
    }
}

impl Post {
    /// Of a member that has nothing yet.
    pub fn new(instance: &Instance, member: String) -> Self {
        Self {
            format: FORMAT,
            member,
            instance: instance.directory.instance_id().to_owned(),
            address: instance.config.advertised_address.clone(),
            threads: instance.config.threads,
            standbys: instance.config.standbys,
            shape: Shape::of(instance),
            ..Self::default()
        }
    }

    pub fn claims(&self, partition: i32) -> bool {
        self.held.contains(&partition) || self.asked.contains(&partition)
    }

    pub fn freshness(&self, partition: i32) -> Option<Freshness> {
        match partition >= self.shape.stateful || self.held.contains(&partition) {
            true => Some(Freshness::Warm),
            false => self.copies.get(&partition).copied(),
        }
    }

    /// Whether it keeps a standby.
    pub fn follows(&self, partition: i32) -> bool {
        self.copies.get(&partition) > Some(&Freshness::Stored)
    }

    pub fn is_warm(&self, partition: i32) -> bool {
        self.freshness(partition) == Some(Freshness::Warm)
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        serde_json::to_vec(self).unwrap_or_default()
    }

    /// `None` for another format. Its member then counts as one that has not posted.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        serde_json::from_slice(bytes).ok().filter(|post: &Self| post.format == FORMAT)
    }
}
