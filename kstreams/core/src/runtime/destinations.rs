//! What a worker knows of the topics that its sinks choose, or choose partitions in.

use std::sync::Arc;
use std::time::Duration;

use super::Instance;
use super::ports::{Clock, Log};
use crate::processor::{refusal, refusal_to_loop};
use crate::{Result, Topology};

/// A topic can gain partitions.
const KNOWN_FOR: Duration = Duration::from_secs(60);
/// Spares the cluster a question for every record, and still finds a new topic soon.
const MISSING_FOR: Duration = Duration::from_secs(1);
const MOST_TOPICS: usize = 10_000;

pub(super) struct Destinations {
    topology: Topology,
    application_id: String,
    log: Arc<dyn Log>,
    clock: Arc<dyn Clock>,
    /// The partitions if it exists, and until when on the clock's uptime that holds.
    known: foldhash::HashMap<String, (Option<i32>, Duration)>,
}

impl Destinations {
    pub fn new(instance: &Instance) -> Self {
        Self {
            topology: instance.topology.clone(),
            application_id: instance.config.application_id.clone(),
            log: instance.log.clone(),
            clock: instance.clock.clone(),
            known: Default::default(),
        }
    }

    pub fn partitions(&mut self, topic: &str) -> Result<i32> {
        let count = match self.known.get(topic) {
            Some(&(count, until)) if self.clock.uptime() < until => count,
            _ => self.ask(topic)?,
        };
        count.ok_or_else(|| refusal(topic, "it does not exist, and chosen topics are not created"))
    }

    fn ask(&mut self, topic: &str) -> Result<Option<i32>> {
        if self.topology.pattern_reader(&self.application_id, topic)?.is_some() {
            return Err(refusal_to_loop(topic));
        }
        let count = self.log.describe(topic)?.map(|info| info.partitions);
        if self.known.len() >= MOST_TOPICS {
            self.known.clear();
        }
        let until = self.clock.uptime() + count.map_or(MISSING_FOR, |_| KNOWN_FOR);
        self.known.insert(topic.to_owned(), (count, until));
        Ok(count)
    }
}
