//! Waiting for the calls of async operators.

use std::time::Duration;

use super::Embedded;
use crate::processor::CallStatus;
use crate::{Result, now_millis};

const LONGEST_WAIT: Duration = Duration::from_secs(1);

impl Embedded {
    /// Waits until the async operators have passed on the result of every record. Without this
    /// their calls advance at each [`tick`](Self::tick), and while an operator is full.
    pub fn finish_calls(&mut self) -> Result<()> {
        self.tick()?;
        self.wait_for_calls(CallStatus::is_waiting, now_millis)
    }

    pub(crate) fn wait_for_calls(
        &mut self,
        is_waiting: impl Fn(&CallStatus) -> bool + Copy,
        now: impl Fn() -> i64,
    ) -> Result<()> {
        while self.must_wait(is_waiting) {
            self.await_calls(&now)?;
        }
        Ok(())
    }

    /// A job that is asked to stop does not wait for a service that is down.
    #[inline]
    pub(super) fn must_wait(&self, is_waiting: impl Fn(&CallStatus) -> bool) -> bool {
        let calls = || self.tasks.all.iter().map(|task| task.calls());
        calls().any(is_waiting)
            && !(self.tasks.topics.is_stopping() && calls().any(|it| it.problem().is_some()))
    }

    /// Sleeps until a call can advance, and lets it.
    pub(super) fn await_calls(&mut self, now: impl Fn() -> i64) -> Result<()> {
        let due_in = self.due_in(now()).unwrap_or(LONGEST_WAIT);
        self.tasks.topics.bell.wait(due_in.min(LONGEST_WAIT));
        self.tick_at(now())
    }
}
