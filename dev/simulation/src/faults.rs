//! What goes wrong in a run.

use std::time::Duration;

use anyhow::Result;
use rand::RngExt;
use rand::seq::{IndexedRandom, IteratorRandom};
use rand_chacha::ChaCha8Rng;

use crate::cluster::{SharedCluster, Trouble};
use crate::host::Host;

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// At one of the next calls to the cluster, so also in the middle of a commit.
    Strike(Trouble),
    Freeze,
    Restart,
    /// A restart with an empty state folder.
    Replacement,
    Rebalance,
    /// One partition cannot be fetched, at times for longer than the idle timeout.
    SlowPartition,
    Compaction,
    /// All instances stop, and the group forgets its offsets.
    OffsetsExpire,
}

impl Fault {
    pub fn random(random: &mut ChaCha8Rng) -> Self {
        let weights = [
            (Self::Strike(Trouble::Death), 5),
            (Self::Strike(Trouble::Hiccup), 3),
            (Self::Freeze, 3),
            (Self::Restart, 2),
            (Self::Replacement, 2),
            (Self::Rebalance, 1),
            (Self::SlowPartition, 2),
            (Self::Compaction, 1),
            (Self::OffsetsExpire, 1),
        ];
        weights.choose_weighted(random, |it| it.1).expect("the weights are positive").0
    }

    pub fn inject(
        self,
        hosts: &mut [Host],
        cluster: &SharedCluster,
        random: &mut ChaCha8Rng,
    ) -> Result<()> {
        let longest = if random.random_bool(0.15) { 90_000 } else { 20_000 };
        let length = Duration::from_millis(random.random_range(0..longest));
        let host = &mut hosts[random.random_range(0..hosts.len())];
        match self {
            Self::Strike(trouble) => host.arm(trouble, random.random_range(0..60)),
            Self::Freeze => host.freeze(length),
            Self::Restart => host.stop(length)?,
            Self::Replacement => host.stop(length).map(|()| host.replace_disk())?,
            Self::Rebalance => cluster.lock().group.rebalance(),
            Self::SlowPartition => {
                let cluster = &mut *cluster.lock();
                let read =
                    cluster.broker.topics.iter_mut().filter(|(name, _)| !name.starts_with("out"));
                let shard = read.flat_map(|(_, topic)| &mut topic.partitions).choose(random);
                shard
                    .into_iter()
                    .for_each(|shard| shard.is_away_until = cluster.clock.now() + length);
            }
            Self::Compaction => cluster.lock().broker.compact(),
            Self::OffsetsExpire => {
                hosts.iter_mut().try_for_each(|host| host.stop(length))?;
                cluster.lock().expire_group();
            }
        }
        Ok(())
    }
}
