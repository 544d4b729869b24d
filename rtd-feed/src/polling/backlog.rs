//! The bounded queues between polling and publishing: one for each feed, which take turns.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use crate::Snapshot;

/// A batch takes no further snapshot once it has this many positions.
const FULL_BATCH: usize = 5000;

/// What to do when publishing falls behind.
#[derive(Clone, Copy)]
pub(super) enum WhenBehind {
    /// A replay loses nothing by waiting.
    Wait,
    /// A live feed moves on, so polling must too. Holds this many positions, or one snapshot.
    DropOldest(usize),
}

#[derive(Default)]
pub(super) struct Backlogs {
    state: Mutex<State>,
    has_work: Condvar,
}

#[derive(Default)]
struct State {
    queues: Vec<Queue>,
    /// The queues that are not empty, the one that has waited longest first.
    turns: VecDeque<usize>,
    writers: usize,
    is_closed: bool,
}

#[derive(Default)]
struct Queue {
    snapshots: VecDeque<Snapshot>,
    weight: usize,
    has_room: Arc<Condvar>,
}

/// At most one snapshot of each feed, so that handing it over again keeps each feed's order.
#[derive(Default)]
pub(super) struct Batch {
    /// For each snapshot, the number of its [`Backlog`].
    pub feeds: Vec<usize>,
    pub snapshots: Vec<Snapshot>,
}

impl Backlogs {
    /// Backlogs are numbered from 0.
    pub fn add(self: &Arc<Self>, when_behind: WhenBehind) -> Backlog {
        let mut state = self.state.lock();
        state.queues.push(Queue::default());
        state.writers += 1;
        Backlog { all: self.clone(), number: state.queues.len() - 1, when_behind }
    }

    /// The batch is empty after `timeout`. `None` once no more can come.
    pub fn next(&self, timeout: Duration) -> Option<Batch> {
        let is_open = |state: &State| state.writers > 0 && !state.is_closed;
        let mut state = self.state.lock();
        self.has_work.wait_while_for(&mut state, |it| it.turns.is_empty() && is_open(it), timeout);
        let (mut batch, mut size) = (Batch::default(), 0);
        while size < FULL_BATCH
            && let Some(feed) = state.turns.pop_front()
            && let Some(snapshot) = state.queues[feed].pop()
        {
            size += weight(&snapshot);
            batch.feeds.push(feed);
            batch.snapshots.push(snapshot);
        }
        for &feed in &batch.feeds {
            state.queues[feed].has_room.notify_one();
            if !state.queues[feed].snapshots.is_empty() {
                state.turns.push_back(feed);
            }
        }
        (size > 0 || is_open(&state)).then_some(batch)
    }

    pub fn positions(&self, feed: usize) -> usize {
        self.state.lock().queues[feed].snapshots.iter().map(|it| it.positions.len()).sum()
    }

    /// Ends all waiting, on both sides. What is queued can still be taken.
    pub fn close(&self) {
        let mut state = self.state.lock();
        state.is_closed = true;
        self.has_work.notify_one();
        for queue in &state.queues {
            queue.has_room.notify_one();
        }
    }
}

/// One feed's way in. The feed has ended when it is dropped, also by a panic.
pub(super) struct Backlog {
    all: Arc<Backlogs>,
    number: usize,
    when_behind: WhenBehind,
}

impl Backlog {
    /// Adds a snapshot, and returns how many positions were dropped to make room.
    pub fn push(&self, mut snapshot: Snapshot) -> usize {
        // Room for skipped entities would be held without being counted.
        snapshot.positions.shrink_to_fit();
        let (mut state, mut dropped) = (self.all.state.lock(), 0);
        let is_empty = |state: &State| state.queues[self.number].snapshots.is_empty();
        if let WhenBehind::Wait = self.when_behind {
            let has_room = state.queues[self.number].has_room.clone();
            has_room.wait_while(&mut state, |state| !is_empty(state) && !state.is_closed);
        }
        if is_empty(&state) {
            state.turns.push_back(self.number);
        }
        let queue = &mut state.queues[self.number];
        while let WhenBehind::DropOldest(limit) = self.when_behind
            && queue.weight + weight(&snapshot) > limit
            && let Some(oldest) = queue.pop()
        {
            dropped += oldest.positions.len();
        }
        queue.weight += weight(&snapshot);
        queue.snapshots.push_back(snapshot);
        self.all.has_work.notify_one();
        dropped
    }

    pub fn positions(&self) -> usize {
        self.all.positions(self.number)
    }
}

impl Drop for Backlog {
    fn drop(&mut self) {
        self.all.state.lock().writers -= 1;
        self.all.has_work.notify_one();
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

    fn snapshot(size: usize) -> Snapshot {
        Snapshot { positions: vec![Default::default(); size], ..Snapshot::default() }
    }

    fn batches(all: &Backlogs) -> Vec<Vec<usize>> {
        std::iter::from_fn(|| all.next(Duration::ZERO)).map(|batch| batch.feeds).collect()
    }

    #[test]
    fn a_live_backlog_drops_its_own_oldest_but_always_keeps_the_newest() {
        let all = Arc::<Backlogs>::default();
        let [backlog, other] = [(); 2].map(|()| all.add(WhenBehind::DropOldest(10)));
        other.push(snapshot(9));
        let push = |size| backlog.push(snapshot(size));
        assert_eq!([push(4), push(6), push(3)], [0, 0, 4]);
        assert_eq!((push(50), backlog.positions(), other.positions()), (9, 50, 9));
        all.close();
        assert_eq!(batches(&all), [[1, 0]]);
    }

    #[test]
    fn closing_ends_the_wait_for_a_feed_that_never_returns() {
        let (all, (ended, end)) = (Arc::<Backlogs>::default(), std::sync::mpsc::channel());
        let (_hanging, waiting) = (all.add(WhenBehind::Wait), all.clone());
        std::thread::spawn(move || ended.send(waiting.next(Duration::from_secs(3600)).is_none()));
        // So that it is most likely waiting by now.
        std::thread::sleep(Duration::from_millis(50));
        all.close();
        assert_eq!(end.recv_timeout(Duration::from_secs(60)), Ok(true));
    }

    #[test]
    fn a_flood_takes_turns_with_the_others_and_small_snapshots_share_a_batch() {
        let all = Arc::<Backlogs>::default();
        let feeds = [(); 3].map(|()| all.add(WhenBehind::DropOldest(usize::MAX)));
        for (feed, size) in [(0, FULL_BATCH), (0, FULL_BATCH), (0, 1), (1, 1), (1, 1), (2, 1)] {
            feeds[feed].push(snapshot(size));
        }
        drop(feeds);
        assert_eq!(batches(&all), [vec![0], vec![1, 2, 0], vec![1, 0]]);
    }
}
