//! The bounded queue between an inbox's writers and its stage.
//!
//! A writer waits for room and then adds a whole batch, so each can overshoot by one batch.

use std::collections::VecDeque;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use anyhow::bail;
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::delivery::Delivery;

pub(crate) const BATCH: usize = 500;
pub(crate) const MAX_RECORDS: usize = 8192;
pub(crate) const MAX_BYTES: usize = 4 << 20;
const HURRIED_WAIT: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(crate) struct Queue {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    waiting: VecDeque<Delivery>,
    bytes: usize,
    writers: usize,
    is_closed: bool,
    is_hurried: bool,
    failure: Option<String>,
}

impl Queue {
    pub fn writer(self: &Arc<Self>) -> Writer {
        self.state.lock().writers += 1;
        Writer(self.clone())
    }

    /// False if the queue is still full after `timeout`. A closed queue has room: it keeps nothing.
    pub fn wait_for_room(&self, timeout: Duration) -> bool {
        let has_room = |state: &State| {
            state.is_closed || (state.waiting.len() < MAX_RECORDS && state.bytes < MAX_BYTES)
        };
        has_room(&self.wait_until(timeout, has_room))
    }

    pub fn push(&self, batch: Vec<Delivery>) {
        self.change(|state| {
            if !state.is_closed {
                state.bytes += batch.iter().map(|delivery| delivery.record.size()).sum::<usize>();
                state.waiting.extend(batch);
            }
        });
    }

    pub fn take(&self, limit: usize, timeout: Duration) -> anyhow::Result<Option<Vec<Delivery>>> {
        let has_news = |state: &State| {
            !state.waiting.is_empty() || state.writers == 0 || state.failure.is_some()
        };
        let mut state = self.wait_until(timeout, |state| has_news(state) || state.is_hurried);
        if state.is_hurried {
            self.changed.wait_while_for(&mut state, |it| !has_news(it), timeout.min(HURRIED_WAIT));
        }
        if let Some(failure) = &state.failure {
            bail!("{failure}");
        }
        if state.waiting.is_empty() {
            return Ok((state.writers > 0).then(Vec::new));
        }
        let count = limit.min(state.waiting.len());
        let mut batch: Vec<_> = state.waiting.drain(..count).collect();
        state.bytes -= batch.iter().map(|delivery| delivery.record.size()).sum::<usize>();
        drop(state);
        self.changed.notify_all();
        batch.retain(|delivery| !delivery.receipt.is_revoked());
        Ok(Some(batch))
    }

    pub fn len(&self) -> usize {
        self.state.lock().waiting.len()
    }

    pub fn fail(&self, failure: String) {
        self.change(|state| state.failure = Some(failure));
    }

    pub fn hurry(&self) {
        self.change(|state| state.is_hurried = true);
    }

    pub fn close(&self) {
        self.change(|state| state.is_closed = true);
    }

    pub fn is_closed(&self) -> bool {
        self.state.lock().is_closed
    }

    pub fn wait_for_writers(&self, timeout: Duration) -> bool {
        self.wait_until(timeout, |state| state.writers == 0).writers == 0
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state.lock());
        self.changed.notify_all();
    }

    fn wait_until(
        &self,
        timeout: Duration,
        done: impl Fn(&State) -> bool,
    ) -> MutexGuard<'_, State> {
        let mut state = self.state.lock();
        self.changed.wait_while_for(&mut state, |state| !done(state), timeout);
        state
    }
}

/// Keeps the queue from ending.
pub(crate) struct Writer(Arc<Queue>);

impl Deref for Writer {
    type Target = Queue;

    fn deref(&self) -> &Queue {
        &self.0
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.fail("the source of the records has crashed".into());
        }
        self.change(|state| state.writers -= 1);
    }
}
