//! What an inbox tells about itself: its lag and its trouble.

use std::sync::Arc;

use prometheus::PullingGauge;

use super::member::Member;
use super::queue::Queue;
use crate::{Health, Monitor};

/// A handle on an [`Inbox`](super::Inbox) that never blocks.
#[derive(Clone)]
pub struct Status {
    pub(super) queue: Arc<Queue>,
    pub(super) members: Vec<Arc<Member>>,
}

impl Status {
    pub(super) fn new(queue: Arc<Queue>) -> Self {
        Self { queue, members: Vec::new() }
    }

    /// Offsets from the first unsettled record to the end, over this instance's partitions, as of a
    /// few seconds ago. In process: the records that wait.
    pub fn lag(&self) -> u64 {
        if self.members.is_empty() {
            return self.queue.len() as u64;
        }
        self.members.iter().map(|member| member.state().lag).sum()
    }

    /// Makes a Kafka inbox end once the stage has settled all that its partitions hold. Call it
    /// when nothing more will be written.
    pub fn finish(&self) {
        self.members.iter().for_each(|member| member.state().is_finishing = true);
    }

    /// Failing while Kafka or a topic is out of reach, and until the group is joined.
    pub fn health(&self) -> Health {
        match self.members.iter().find_map(|member| member.problem()) {
            Some(problem) => Health::failing(problem),
            None => Health::ok(format!("{} behind", self.lag())),
        }
    }

    /// Adds the check `<stage>-input` and the gauge `rtd_<stage>_lag`.
    pub fn watch(&self, monitor: &Monitor, stage: &str) -> anyhow::Result<()> {
        let (for_health, for_lag) = (self.clone(), self.clone());
        monitor.add_check(&format!("{stage}-input"), move || for_health.health());
        monitor.register(PullingGauge::new(
            format!("rtd_{}_lag", stage.replace('-', "_")),
            "Offsets between the first unsettled record and the end of the input",
            Box::new(move || for_lag.lag() as f64),
        )?)?;
        Ok(())
    }
}
