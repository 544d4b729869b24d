//! Carries out an [`OnError`] for code that runs on the worker's thread.
//!
//! A retry happens in place, so nothing overtakes the record. A pause that the transaction has no
//! time for cannot be spent there. The uncommitted work is dropped instead, and the task runs again
//! up to that record and waits before it, while commits and other tasks go on. The [`Runner`]
//! remembers how many retries the record has had.
//!
//! [`Runner`]: super::Runner

use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Duration;

use super::runner::{Barrier, Setback, fingerprint};
use super::scope::Scope;
use super::{Context, RunnerKind};
use crate::error::RecordPlace;
use crate::on_error::{Decision, Resort};
use crate::{Error, Failure, OnError, Result};

/// A test skips its pauses, so retries without end would hang it.
pub(super) const TEST_PATIENCE: Duration = Duration::from_secs(3600);

#[derive(Clone)]
pub(crate) struct Attempts {
    on_error: OnError,
    /// Names what failed, in errors and logs.
    node: Arc<str>,
    /// Of its dead letters and counters.
    reason: &'static str,
    may_pass_over: bool,
}

impl Attempts {
    /// For the application's code.
    pub fn new(on_error: OnError, node: &str) -> Self {
        Self { on_error, node: node.into(), reason: "failed", may_pass_over: true }
    }

    pub fn counted_as(self, reason: &'static str) -> Self {
        Self { reason, ..self }
    }

    /// For a step without which the state would be wrong. Where it would be given up, it stops.
    pub fn never_passing_over(self) -> Self {
        Self { may_pass_over: false, ..self }
    }

    /// What `call` makes of `input`, or `None` if the record is skipped or a dead letter.
    pub fn run<K, V, I: Clone, T>(
        &self,
        context: &mut Context<'_, K, V>,
        input: I,
        call: impl Fn(I) -> Result<T, Failure>,
    ) -> Result<Option<T>> {
        let spare = self.on_error.may_retry().then(|| input.clone());
        call(input).map(Some).or_else(|failure| {
            let again = |_: &mut Scope<'_>| Ok(call(spare.clone().expect("it may be retried")));
            self.recover(&mut context.scope, failure, again)
        })
    }

    /// As [`run`](Self::run), once the first attempt has failed.
    #[cold]
    pub(super) fn recover<T>(
        &self,
        scope: &mut Scope<'_>,
        mut failure: Failure,
        mut again: impl FnMut(&mut Scope<'_>) -> Result<Result<T, Failure>>,
    ) -> Result<Option<T>> {
        let (runner, id) = (&scope.task.runner, self.identify(scope));
        let mut setback = runner.recall(id).unwrap_or_default();
        // A replay may bring the record back before its time. That attempt does not count.
        let mut rest = Some(setback.due.saturating_sub(runner.uptime())).filter(|it| !it.is_zero());
        let mut paused = Duration::ZERO;
        loop {
            let decide = || self.on_error.decide(&failure, setback.retried);
            let decision = rest.map_or_else(decide, Decision::RetryAfter);
            let pause = match decision {
                Decision::RetryAfter(pause) => pause,
                Decision::GiveUp(resort) => {
                    return self.give_up(scope, resort, failure).map(|()| None);
                }
            };
            if rest.take().is_none() {
                let retried = setback.retried.saturating_add(1);
                setback = Setback { retried, due: runner.uptime() + pause };
                runner.remember(id, setback);
            }
            paused += pause;
            match runner.kind {
                RunnerKind::Test if paused <= TEST_PATIENCE => {}
                RunnerKind::Test => return Err(self.error(scope, failure)),
                _ if scope.collector.may_wait(paused, pause) => std::thread::sleep(pause),
                _ => return Err(self.postpone(scope, failure, setback.due)),
            }
            self.note_retry(scope, &failure);
            match again(scope)? {
                Ok(value) => return Ok(Some(value)),
                Err(next) => failure = next,
            }
        }
    }

    pub(super) fn note_retry(&self, scope: &Scope<'_>, failure: &Failure) {
        scope.task.counts.borrow_mut().increase("retried", 1);
        self.log(scope, failure, "trying again");
    }

    pub(super) fn give_up(
        &self,
        scope: &mut Scope<'_>,
        resort: Resort,
        failure: Failure,
    ) -> Result<()> {
        if resort == Resort::Stop || !self.may_pass_over {
            return Err(self.error(scope, failure));
        }
        scope.task.counts.borrow_mut().increase(self.reason, 1);
        if resort == Resort::Skip {
            scope.task.counts.borrow_mut().dropped += 1;
            self.log(scope, &failure, "skipping it");
            return Ok(());
        }
        let input = scope.input.copied().unwrap_or(scope.stored(&self.node, (None, None), 0));
        scope.send_dead_letter(&input, self.reason, &failure)
    }

    fn error(&self, scope: &Scope<'_>, cause: Failure) -> Error {
        let origin = scope.input.map(|input| input.origin()).filter(|origin| origin.offset >= 0);
        let record = origin.map(|origin| {
            let (partition, offset) = (origin.partition, origin.offset);
            Box::new(RecordPlace { topic: origin.topic.to_owned(), partition, offset })
        });
        Error::Record { node: self.node.to_string(), record, cause }
    }

    fn postpone(&self, scope: &Scope<'_>, failure: Failure, until: Duration) -> Error {
        let input = scope.input.filter(|input| input.offset >= 0 && !scope.task.is_in_tick.get());
        let barrier = Barrier { record: input.map(fingerprint), until };
        scope.task.runner.barriers.lock().insert(scope.task.id, barrier);
        Error::Postponed(self.error(scope, failure).into())
    }

    /// Ever more seldom, since every record may fail.
    fn log(&self, scope: &Scope<'_>, failure: &Failure, remedy: &str) {
        scope.task.failures.update(|count| count + 1);
        let count = scope.task.failures.get();
        if count.is_power_of_two() {
            let (error, task) = (self.error(scope, failure.clone()), scope.task.id);
            tracing::warn!("{error}; {remedy} (failure {count} of task {task})");
        }
    }

    /// The same when the input is replayed, and another for each failure that one input causes.
    fn identify(&self, scope: &Scope<'_>) -> u64 {
        let (task, hasher) = (scope.task, foldhash::quality::FixedState::default());
        let input = scope.input.map(fingerprint).ok_or(task.clock.record_time());
        let record = hasher.hash_one((task.id, input));
        let (last, count) = task.last_failed.get();
        task.last_failed.set((record, if last == record { count + 1 } else { 0 }));
        hasher.hash_one((&self.node, task.last_failed.get()))
    }
}
