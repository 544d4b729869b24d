//! What an inbox tells about itself: its lag and its trouble.

use std::sync::Arc;

use prometheus::PullingGauge;
use rtd_service::{Health, Monitor};

use crate::backlog::Backlog;
use crate::member::Member;
use crate::queue::Queue;

/// A handle on an [`Inbox`](crate::Inbox) that never blocks.
#[derive(Clone)]
pub struct Status {
    pub(crate) queue: Arc<Queue>,
    pub(crate) member: Option<Arc<Member>>,
    pub(crate) backlog: Option<Arc<Backlog>>,
}

impl Status {
    pub(crate) fn new(queue: Arc<Queue>) -> Self {
        Self { queue, member: None, backlog: None }
    }

    /// Offsets from the first unsettled record to the end, over this instance's partitions, as of a
    /// few seconds ago. In process: the records that wait.
    pub fn lag(&self) -> u64 {
        if let Some(backlog) = &self.backlog {
            return backlog.len() + self.queue.len() as u64;
        }
        self.member.as_ref().map_or(0, |member| member.state().lag)
    }

    /// The records that were dropped or still wait, of those that keep nowhere else.
    pub fn undelivered(&self) -> u64 {
        self.backlog.as_ref().map_or(0, |backlog| backlog.lost.get() + self.lag())
    }

    /// Makes a Kafka inbox end once the stage has settled all that its partitions hold. Call it
    /// when nothing more will be written.
    pub fn finish(&self) {
        if let Some(member) = &self.member {
            member.state().is_finishing = true;
            member.probe_bell.ring();
        }
    }

    /// Failing while Kafka or a topic is out of reach, and until the group is joined. In process:
    /// from when the backlog overflows until the stage has caught up.
    pub fn health(&self) -> Health {
        let overflow = self.backlog.as_ref().and_then(|backlog| backlog.problem());
        match overflow.or_else(|| self.member.as_ref()?.problem()) {
            Some(problem) => Health::failing(problem),
            None => Health::ok(format!("{} behind", self.lag())),
        }
    }

    /// Adds the check `<stage>-input`, the gauge `rtd_<stage>_lag` and, in process, the counter
    /// `rtd_<stage>_lost_total`.
    pub fn watch(&self, monitor: &Monitor, stage: &str) -> anyhow::Result<()> {
        let (for_health, for_lag) = (self.clone(), self.clone());
        monitor.add_check(&format!("{stage}-input"), move || for_health.health());
        monitor.register(PullingGauge::new(
            format!("rtd_{}_lag", stage.replace('-', "_")),
            "Offsets between the first unsettled record and the end of the input",
            Box::new(move || for_lag.lag() as f64),
        )?)?;
        if let Some(backlog) = &self.backlog {
            monitor.register(backlog.lost.clone())?;
        }
        Ok(())
    }
}
