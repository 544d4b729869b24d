//! Which instances have each task, as this one last heard.

use crate::TaskId;
use crate::metrics::Shared;

/// One instance of the application.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Host {
    /// Its [`Config::advertised_address`](crate::Config::advertised_address).
    pub address: Option<String>,
    /// Whether it is the instance that was asked.
    pub is_this_instance: bool,
}

/// The instances that have one partition: the one that runs its tasks, and those that keep copies.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Holders {
    /// It may still be restoring. `None` for the moment that the task is between two instances.
    pub active: Option<Host>,
    /// Those that have caught up come first.
    pub standbys: Vec<Host>,
}

/// By partition number, since the tasks with one number stay together. Clones share it.
#[derive(Clone, Default)]
pub struct Hosts(Shared<Vec<Holders>>);

impl Hosts {
    /// `None` while this instance does not know, as before it has joined the group.
    pub fn of(&self, task: TaskId) -> Option<Holders> {
        self.0.lock().get(usize::try_from(task.partition).ok()?).cloned()
    }

    pub(super) fn set(&self, holders: Vec<Holders>) {
        *self.0.lock() = holders;
    }
}
