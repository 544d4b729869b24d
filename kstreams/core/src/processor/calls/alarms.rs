//! Timers for the calls, on the runner's clock.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

/// A call cannot advance while the worker is away, so no more than this of an absence counts.
const LONGEST_STEP: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Alarms {
    now: Cell<Duration>,
    last_uptime: Cell<Option<Duration>>,
    /// By time, and then in the order of setting.
    set: RefCell<BTreeMap<(Duration, u64), Waker>>,
    count: Cell<u64>,
}

pub(super) struct Alarm<'a> {
    alarms: &'a Alarms,
    id: (Duration, u64),
}

impl Alarms {
    pub fn now(&self) -> Duration {
        self.now.get()
    }

    /// Wakes those that are due.
    pub fn tick(&self, uptime: Duration) {
        let last = self.last_uptime.replace(Some(uptime)).unwrap_or(uptime);
        self.now.update(|now| now + uptime.saturating_sub(last).min(LONGEST_STEP));
        let mut set = self.set.borrow_mut();
        while let Some(due) = set.first_entry().filter(|first| first.key().0 <= self.now()) {
            due.remove().wake();
        }
    }

    /// How long until the next one is due.
    pub fn next(&self) -> Option<Duration> {
        self.set.borrow().keys().next().map(|(due, _)| due.saturating_sub(self.now()))
    }

    pub fn after(&self, delay: Duration) -> Alarm<'_> {
        self.count.update(|count| count + 1);
        Alarm { alarms: self, id: (self.now().saturating_add(delay), self.count.get()) }
    }
}

impl Future for Alarm<'_> {
    type Output = ();

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        if self.alarms.now() >= self.id.0 {
            return Poll::Ready(());
        }
        self.alarms.set.borrow_mut().insert(self.id, context.waker().clone());
        Poll::Pending
    }
}

impl Drop for Alarm<'_> {
    fn drop(&mut self) {
        self.alarms.set.borrow_mut().remove(&self.id);
    }
}
