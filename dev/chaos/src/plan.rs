//! Which faults a seed gives, and in which order.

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
    LoseBroker,
    Poison,
    KillElasticSink,
    KillMqttSink,
    OpenSearchOutage,
    MosquittoOutage,
}

/// Faults in different lanes overlap. Those in one lane follow each other.
#[derive(Clone, Copy)]
pub enum Lane {
    Job,
    Cluster,
    Edges,
}

impl Kind {
    pub fn lane(self) -> Lane {
        match self {
            Self::LoseBroker => Lane::Cluster,
            Self::Poison
            | Self::KillElasticSink
            | Self::KillMqttSink
            | Self::OpenSearchOutage
            | Self::MosquittoOutage => Lane::Edges,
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

/// Every kind comes once before any comes twice. `exactly_once` adds the step that only a
/// transaction has.
pub fn plan(seed: u64, count: usize, exactly_once: bool) -> Vec<Fault> {
    let random = &mut ChaCha8Rng::seed_from_u64(seed);
    let steps = COMMIT_STEPS.into_iter().filter(|step| exactly_once || *step != "offsets-sent");
    let mut weights: Vec<_> = steps.clone().map(|step| (Kind::KillAt(step), 14)).collect();
    weights.extend(steps.map(|step| (Kind::FreezeAt(step), 2)));
    // The slow ones are rare, and a stall takes over a minute.
    weights.extend([
        (Kind::KillDuringRestore, 6),
        (Kind::RebalanceDuringRestore, 5),
        (Kind::LoseState, 5),
        (Kind::DamageState, 20),
        (Kind::FillDisk, 3),
        (Kind::RegistryOutage, 1),
        (Kind::StallPartition, 0),
        (Kind::LoseBroker, 10),
        (Kind::Poison, 12),
        (Kind::KillElasticSink, 6),
        (Kind::KillMqttSink, 6),
        (Kind::OpenSearchOutage, 1),
        (Kind::MosquittoOutage, 5),
    ]);

    let mut kinds: Vec<_> = weights.iter().map(|(kind, _)| *kind).collect();
    kinds.shuffle(random);
    kinds.resize_with(count, || {
        weights.choose_weighted(random, |(_, weight)| *weight).expect("some weights are above 0").0
    });
    kinds.shuffle(random);
    (1..).zip(kinds).map(|(number, kind)| Fault { number, kind, seed: random.random() }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seed_fixes_the_plan_and_25_faults_are_all_different() {
        assert_eq!(plan(1, 200, true), plan(1, 200, true));
        assert_ne!(plan(1, 200, true), plan(2, 200, true));
        let short = plan(3, 25, true);
        assert!(short.iter().all(|one| short.iter().filter(|it| it.kind == one.kind).count() == 1));
    }
}
