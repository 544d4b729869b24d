//! How a worker takes on topics that have come to match a pattern.

use super::Worker;
use crate::Result;
use crate::runtime::tasks::Slot;

impl Worker {
    /// Commits, and starts those tasks again that have more partitions to read. The others go on.
    pub(super) fn follow_patterns(&mut self) -> Result<()> {
        if self.instance.topology.patterns().is_empty() {
            return Ok(());
        }
        let mut outdated = Vec::new();
        for running in self.tasks.running_mut() {
            let id = running.task.id();
            outdated.extend(running.matched.lacks_any(&self.instance.layout, id)?.then_some(id));
        }
        if outdated.is_empty() || !self.commit()? {
            return Ok(());
        }
        for id in outdated {
            self.tasks.0.get_mut(&id).map(Slot::suspend);
            self.stop_reading(id)?;
        }
        self.report_positions();
        Ok(())
    }
}
