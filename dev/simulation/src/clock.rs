//! One host's clock, which can be set back from the cluster's time.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use kstreams_core::runtime::{Bell, Clock};

use crate::cluster::Time;

/// Far enough that all the input seems to come from the future.
const TWO_DAYS: i64 = 48 * 3_600_000;

pub struct HostClock {
    time: Arc<Time>,
    behind: AtomicI64,
}

impl HostClock {
    pub fn new(time: Arc<Time>) -> Self {
        Self { time, behind: AtomicI64::new(0) }
    }

    pub fn set_back(&self) {
        self.behind.store(TWO_DAYS, Ordering::Relaxed);
    }
}

impl Clock for HostClock {
    fn wall(&self) -> i64 {
        self.time.wall() - self.behind.load(Ordering::Relaxed)
    }

    fn uptime(&self) -> Duration {
        self.time.uptime()
    }

    fn wait(&self, _: &Bell, _: Duration) {}
}
