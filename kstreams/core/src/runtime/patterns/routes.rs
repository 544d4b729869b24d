//! Which task takes what a worker fetches from matching topics.

use crate::TaskId;
use crate::runtime::ports::Partition;
use crate::runtime::running::RunningTask;

/// By topic and partition: the task, and the index among its inputs.
#[derive(Default)]
pub(in crate::runtime) struct Routes(
    foldhash::HashMap<String, foldhash::HashMap<i32, (TaskId, usize)>>,
);

impl Routes {
    pub fn add(&mut self, running: &RunningTask) {
        for (index, (topic, number)) in running.matched.partitions() {
            self.0.entry(topic.clone()).or_default().insert(*number, (running.task.id(), index));
        }
    }

    /// Gives the task's partitions, also those of topics that no longer exist.
    pub fn remove(&mut self, task: TaskId) -> Vec<Partition> {
        let mut removed = Vec::new();
        self.0.retain(|topic, numbers| {
            let own = numbers.extract_if(|_, (owner, _)| *owner == task);
            removed.extend(own.map(|(number, _)| (topic.clone(), number)));
            !numbers.is_empty()
        });
        removed
    }

    pub fn find(&self, topic: &str, partition: i32) -> Option<(TaskId, usize)> {
        self.0.get(topic)?.get(&partition).copied()
    }
}
