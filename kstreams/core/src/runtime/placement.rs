//! Watches which partitions keys really lie in. Producers differ: Java's hashes with murmur2,
//! librdkafka's with CRC32, Sarama's with FNV-1a, and any can be told otherwise.
//!
//! A query must not call a key absent after looking in the wrong partition, and a join must not miss
//! because its inputs were partitioned differently.

use std::collections::{HashMap, HashSet};
use std::hash::BuildHasher;

use super::Instance;
use super::bookmark::Recorded;
use crate::metrics::Shared;
use crate::partitioner::Partitioner;
use crate::processor::{Name, Number, Task, UNKNOWN};
use crate::state::{CachedStore, KeyRange, Scan, StoreSpec, Timeline};
use crate::{Error, Result, TaskId};

/// Of each input partition, and of a store that has no record of strays.
const SAMPLED_KEYS: usize = 256;
/// An input follows a partitioner once the odds against chance are this high.
const CERTAINTY: f64 = 1e6;

/// A partition, and how many there are.
type Place = (i32, i32);

/// Set once the store has held a key that murmur2 would put in another partition.
pub(super) fn strays(store: &str) -> Name {
    Name::of("strays", store)
}

pub(super) fn is_stray(store: &StoreSpec, stored_key: &[u8], (partition, count): Place) -> bool {
    let key = if store.is_timed { Timeline::entry_key(stored_key) } else { Some(stored_key) };
    key.is_some_and(|key| Partitioner::Murmur2.partition(key, count) != partition)
}

pub(super) fn find_strays(
    store: &mut CachedStore,
    recorded: &Recorded,
    place: Place,
) -> Result<()> {
    store.has_strays = recorded.progress.get(strays(&store.spec.name)) > 0;
    let mut scan = Scan::new(KeyRange::default());
    for _ in (0..SAMPLED_KEYS).filter(|_| !recorded.is_complete) {
        let Some(entry) = scan.next(store)? else { break };
        store.has_strays |= is_stray(&store.spec, &entry.key, place);
    }
    Ok(())
}

/// Where an instance has seen some keys: by sub-topology, input and hash of the key, the partition.
#[derive(Clone, Default)]
pub(super) struct Witnesses(Shared<HashMap<(usize, usize, u64), i32>>);

/// Checks one task's inputs against each other.
pub(super) struct Placement {
    task: TaskId,
    partitions: i32,
    /// By input index. Empty if none meet.
    sides: Vec<Side>,
    witnesses: Witnesses,
}

struct Side {
    topic: String,
    meets: Vec<usize>,
    /// A bit for each partitioner that has agreed with every key.
    agreeing: Number,
    distinct_keys: Number,
    sampled: HashSet<u64>,
}

impl Placement {
    pub fn new(instance: &Instance, task: &Task) -> Self {
        let (id, topology) = (task.id(), &instance.topology);
        let layout = &instance.layout.subs[id.sub_topology];
        let pairs = topology.meeting_inputs(&topology.sub_topologies()[id.sub_topology]);
        let inputs =
            layout.inputs.iter().enumerate().filter(|_| !pairs.is_empty() && layout.tasks > 1);
        let sides = inputs.map(|(index, input)| {
            let both_ways = pairs.iter().flat_map(|&(a, b)| [(a, b), (b, a)]);
            let number = |kind| task.numbers().get(Name::of(kind, &input.name));
            let side = Side {
                topic: input.name.clone(),
                meets: both_ways.filter(|(a, _)| *a == index).map(|(_, b)| b).collect(),
                agreeing: number("agreeing"),
                distinct_keys: number("keys"),
                sampled: HashSet::new(),
            };
            if input.is_repartition {
                side.agreeing.set(bit(Partitioner::Murmur2));
                side.distinct_keys.set(SAMPLED_KEYS as i64);
            }
            side
        });
        let (sides, witnesses) = (sides.collect(), instance.witnesses.clone());
        Self { task: id, partitions: layout.tasks, sides, witnesses }
    }

    /// Fails if this key proves that two inputs which meet are partitioned differently.
    pub fn check(&mut self, input: usize, key: Option<&[u8]>) -> Result<()> {
        let side = self.sides.get_mut(input).filter(|side| !side.meets.is_empty());
        let (Some(side), Some(key @ [_, ..])) = (side, key) else { return Ok(()) };
        let TaskId { sub_topology, partition } = self.task;
        // `UNKNOWN` has every bit set.
        let before = side.agreeing.get();
        let still = Partitioner::ALL
            .into_iter()
            .filter(|&it| before & bit(it) != 0 && it.partition(key, self.partitions) == partition);
        side.agreeing.set(still.map(bit).sum());

        let mut has_news = side.agreeing.get() != before;
        let mut elsewhere = None;
        if side.sampled.len() < SAMPLED_KEYS
            && let hash = foldhash::quality::FixedState::default().hash_one(key)
            && side.sampled.insert(hash)
        {
            has_news |= side.distinct_keys.raise(side.sampled.len() as i64);
            let mut seen = self.witnesses.0.lock();
            seen.insert((sub_topology, input, hash), partition);
            let is_elsewhere = |other: &usize| {
                seen.get(&(sub_topology, *other, hash)).is_some_and(|at| *at != partition)
            };
            elsewhere = side.meets.iter().copied().find(is_elsewhere);
        }
        let side = &self.sides[input];
        let differs = |other: &usize| {
            let other = &self.sides[*other];
            has_news && (self.rules_out(side, other) || self.rules_out(other, side))
        };
        let Some(other) = elsewhere.or_else(|| side.meets.iter().copied().find(differs)) else {
            return Ok(());
        };
        Err(Error::doubt(
            format_args!(
                "{} and {} are partitioned differently, so records with one key would not meet",
                side.topic, self.sides[other].topic
            ),
            "repartition the inputs in the topology, or write both with one partitioner \
             (librdkafka's default is not Java's; partitioner=murmur2_random is)",
        ))
    }

    /// Whether `known` follows a partitioner that `other` has contradicted.
    fn rules_out(&self, known: &Side, other: &Side) -> bool {
        let (agreeing, keys) = (known.agreeing.get(), known.distinct_keys.get());
        ![0, UNKNOWN].contains(&agreeing)
            && agreeing & other.agreeing.get() == 0
            && f64::from(self.partitions).powi(keys as i32) >= CERTAINTY
    }
}

fn bit(partitioner: Partitioner) -> i64 {
    1 << partitioner as i64
}
