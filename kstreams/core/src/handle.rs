//! A view of a running topology for other threads.

use std::sync::Arc;

use crate::Metrics;
use crate::metrics::Shared;
use crate::query::Router;

/// Watches and queries a running topology, on Kafka or embedded. It can be cloned and sent anywhere.
#[derive(Clone, Default)]
pub struct Handle {
    pub(crate) metrics: Shared<Metrics>,
    pub(crate) problem: Shared<Option<String>>,
    pub(crate) router: Arc<Router>,
}

impl Handle {
    /// The counts as of the last commit, and the state of each task.
    pub fn metrics(&self) -> Metrics {
        self.metrics.lock().clone()
    }

    /// What keeps the instance from doing its work, if anything: it has stopped, it has been
    /// retrying for 10 s, a thread or a partition has made no progress for 60 s, or the last 10
    /// records of a topic were all refused.
    pub fn health(&self) -> Result<(), String> {
        self.problem.lock().clone().map_or(Ok(()), Err)
    }
}
