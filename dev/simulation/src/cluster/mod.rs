//! A stand-in for Kafka: its log, one consumer group and a clock. All chance comes from one seed.

mod connection;
mod fetcher;
mod group;
mod log;
mod member;
mod producer;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use rand_chacha::ChaCha8Rng;

pub use self::connection::{Connection, Trouble};
use self::group::Coordinator;
use self::log::Broker;

/// The wall clock at the start of a run, in epoch milliseconds.
pub const EPOCH: i64 = 1_800_000_000_000;
/// The library's default for both a session and a transaction.
const TIMEOUT: Duration = Duration::from_secs(10);

pub type SharedCluster = Arc<Mutex<Cluster>>;

pub struct Cluster {
    pub broker: Broker,
    pub group: Coordinator,
    pub clock: Arc<Time>,
    pub random: ChaCha8Rng,
}

impl Cluster {
    pub fn new(random: ChaCha8Rng, drag: Duration) -> SharedCluster {
        let clock = Arc::new(Time { micros: 0.into(), drag });
        let (broker, group) = (Broker::default(), Coordinator::default());
        Arc::new(Mutex::new(Self { broker, group, clock, random }))
    }

    /// What a week without members leaves of the group.
    pub fn expire_group(&mut self) {
        self.broker.abort_overdue(Duration::MAX);
        self.broker.commits.clear();
        self.group.tick(Duration::MAX);
    }

    /// Ends what has timed out, and finishes a rebalance that all members have joined.
    pub fn tick(&mut self) {
        let now = self.clock.now();
        self.broker.abort_overdue(now);
        self.group.tick(now);
    }
}

pub struct Time {
    micros: AtomicU64,
    /// How far each look at the uptime moves it, so that work can outlast its batch.
    drag: Duration,
}

impl Time {
    pub fn now(&self) -> Duration {
        Duration::from_micros(self.micros.load(Ordering::Relaxed))
    }

    pub fn advance(&self, by: Duration) {
        self.micros.fetch_add(by.as_micros() as u64, Ordering::Relaxed);
    }

    pub fn wall(&self) -> i64 {
        EPOCH + self.now().as_millis() as i64
    }

    pub fn uptime(&self) -> Duration {
        self.advance(self.drag);
        self.now()
    }
}

fn failure(cause: &str) -> kstreams_core::Error {
    kstreams_core::Error::Kafka { action: "use the cluster".into(), cause: cause.into() }
}
