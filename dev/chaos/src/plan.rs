//! Which faults a seed gives, and in which order.

use anyhow::{Context, Result};
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// The job's trace events in a commit, in their order.
const COMMIT_STEPS: [&str; 6] =
    ["processed", "logged", "delivered", "offsets-sent", "committed", "saved"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    KillAt(&'static str),
    FreezeAt(&'static str),
    KillDuringRestore,
    RebalanceDuringRestore,
    LoseState,
    DamageState,
    FillDisk,
    RegistryOutage,
    StallPartition,
    FailOver,
    HandOver,
    CutOff,
    CrashInCommit,
    ExpireOffsets,
    JumpJobClock,
    PauseInput,
    LoseBroker,
    LoseTwoBrokers,
    Poison,
    PauseOneFeed,
    JumpFeedClock,
    KillSink(Sink),
    JumpSinkClock,
    ExpireSinkOffsets,
    OpenSearchOutage,
    MosquittoOutage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sink {
    Elastic,
    Archive,
    Mqtt,
    Depositor,
}

impl Sink {
    pub const ALL: [Self; 4] = [Self::Elastic, Self::Archive, Self::Mqtt, Self::Depositor];
}

/// Faults in different lanes overlap. Those in one lane follow each other.
#[derive(Clone, Copy)]
pub enum Lane {
    Job,
    Cluster,
    Input,
    Sinks,
}

impl Kind {
    pub fn lane(self) -> Lane {
        match self {
            Self::LoseBroker | Self::LoseTwoBrokers => Lane::Cluster,
            Self::Poison | Self::PauseOneFeed | Self::JumpFeedClock => Lane::Input,
            Self::KillSink(_)
            | Self::JumpSinkClock
            | Self::ExpireSinkOffsets
            | Self::OpenSearchOutage
            | Self::MosquittoOutage => Lane::Sinks,
            _ => Lane::Job,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault {
    pub number: usize,
    pub kind: Kind,
    /// For its own choices, such as the victim.
    pub seed: u64,
}

/// Of the kinds that `is_wanted`, each is there once before any is there twice.
pub fn plan(seed: u64, count: usize, is_wanted: impl Fn(Kind) -> bool) -> Result<Vec<Fault>> {
    let random = &mut ChaCha8Rng::seed_from_u64(seed);
    let steps = COMMIT_STEPS.into_iter();
    let mut weights: Vec<_> = steps.clone().map(|step| (Kind::KillAt(step), 24)).collect();
    weights.extend(steps.map(|step| (Kind::FreezeAt(step), 2)));
    weights.extend(Sink::ALL.map(|sink| (Kind::KillSink(sink), 16)));
    // The slow ones are rare. Those with no weight take a minute or more, and come once.
    weights.extend([
        (Kind::KillDuringRestore, 8),
        (Kind::RebalanceDuringRestore, 4),
        (Kind::LoseState, 5),
        (Kind::DamageState, 30),
        (Kind::FillDisk, 2),
        (Kind::RegistryOutage, 0),
        (Kind::StallPartition, 0),
        (Kind::FailOver, 3),
        (Kind::HandOver, 12),
        (Kind::CutOff, 10),
        (Kind::CrashInCommit, 2),
        (Kind::ExpireOffsets, 2),
        (Kind::JumpJobClock, 16),
        (Kind::PauseInput, 0),
        (Kind::LoseBroker, 10),
        (Kind::LoseTwoBrokers, 2),
        (Kind::Poison, 36),
        (Kind::PauseOneFeed, 16),
        (Kind::JumpFeedClock, 16),
        (Kind::JumpSinkClock, 16),
        (Kind::ExpireSinkOffsets, 0),
        (Kind::OpenSearchOutage, 0),
        (Kind::MosquittoOutage, 14),
    ]);

    weights.retain(|(kind, _)| is_wanted(*kind));

    let mut kinds: Vec<_> = weights.iter().map(|(kind, _)| *kind).collect();
    kinds.shuffle(random);
    kinds.truncate(count);
    while kinds.len() < count {
        let chosen = weights.choose_weighted(random, |(_, weight)| *weight);
        kinds.push(chosen.context("too few kinds of fault are left to choose from")?.0);
    }
    kinds.shuffle(random);
    Ok((1..)
        .zip(kinds)
        .map(|(number, kind)| Fault { number, kind, seed: random.random() })
        .collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seed_fixes_the_plan_and_39_faults_are_all_different() {
        let plan = |seed, count| plan(seed, count, |_| true).unwrap();
        assert_eq!(plan(1, 200), plan(1, 200));
        assert_ne!(plan(1, 200), plan(2, 200));
        let short = plan(3, 39);
        assert!(short.iter().all(|one| short.iter().filter(|it| it.kind == one.kind).count() == 1));
    }
}
