//! The bounded queue between polling and publishing.

use std::collections::VecDeque;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use crate::Snapshot;

/// What to do when publishing falls behind.
#[derive(Clone, Copy)]
pub(super) enum WhenBehind {
    /// A replay loses nothing by waiting.
    Wait,
    /// A live feed moves on, so polling must too. Holds this many positions, or one snapshot.
    DropOldest(usize),
}

pub(super) struct Backlog {
    when_behind: WhenBehind,
    queue: Mutex<Queue>,
    changed: Condvar,
}

#[derive(Default)]
struct Queue {
    snapshots: VecDeque<Snapshot>,
    weight: usize,
    is_closed: bool,
}

pub(super) enum Next {
    Snapshot(Snapshot),
    NothingYet,
    Finished,
}

impl Backlog {
    pub fn new(when_behind: WhenBehind) -> Self {
        Self { when_behind, queue: Mutex::default(), changed: Condvar::new() }
    }

    /// Adds a snapshot, and returns how many positions were dropped to make room.
    pub fn push(&self, mut snapshot: Snapshot) -> usize {
        // Room for skipped entities would be held without being counted.
        snapshot.positions.shrink_to_fit();
        let (mut queue, mut dropped) = (self.queue.lock(), 0);
        match self.when_behind {
            WhenBehind::Wait => {
                let is_full = |queue: &mut Queue| !queue.snapshots.is_empty() && !queue.is_closed;
                self.changed.wait_while(&mut queue, is_full);
            }
            WhenBehind::DropOldest(limit) => {
                while queue.weight + weight(&snapshot) > limit
                    && let Some(oldest) = queue.pop()
                {
                    dropped += oldest.positions.len();
                }
            }
        }
        queue.weight += weight(&snapshot);
        queue.snapshots.push_back(snapshot);
        self.changed.notify_all();
        dropped
    }

    pub fn next(&self, timeout: Duration) -> Next {
        let is_idle = |queue: &mut Queue| queue.snapshots.is_empty() && !queue.is_closed;
        let mut queue = self.queue.lock();
        self.changed.wait_while_for(&mut queue, is_idle, timeout);
        self.changed.notify_all();
        match queue.pop() {
            Some(snapshot) => Next::Snapshot(snapshot),
            None if queue.is_closed => Next::Finished,
            None => Next::NothingYet,
        }
    }

    pub fn positions(&self) -> usize {
        self.queue.lock().snapshots.iter().map(|snapshot| snapshot.positions.len()).sum()
    }

    /// Ends all waiting, on both sides. What is queued can still be taken.
    pub fn close(&self) {
        self.queue.lock().is_closed = true;
        self.changed.notify_all();
    }
}

impl Queue {
    fn pop(&mut self) -> Option<Snapshot> {
        self.snapshots.pop_front().inspect(|snapshot| self.weight -= weight(snapshot))
    }
}

/// An empty snapshot takes room too.
fn weight(snapshot: &Snapshot) -> usize {
    snapshot.positions.len().max(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_live_backlog_drops_the_oldest_but_always_keeps_the_newest() {
        let backlog = Backlog::new(WhenBehind::DropOldest(10));
        let push = |size| {
            backlog
                .push(Snapshot { positions: vec![Default::default(); size], ..Snapshot::default() })
        };
        assert_eq!([push(4), push(6), push(3)], [0, 0, 4]);
        assert_eq!((push(50), backlog.positions()), (9, 50));
        backlog.close();
        assert!(matches!(backlog.next(Duration::ZERO), Next::Snapshot(_)));
        assert!(matches!(backlog.next(Duration::ZERO), Next::Finished));
    }
}
