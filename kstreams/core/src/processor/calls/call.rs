//! The calls that are under way: their permits, timeouts and retries.

use std::cell::RefCell;
use std::pin::pin;
use std::rc::Rc;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use futures_util::future::{Either, LocalBoxFuture, select};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::Semaphore;

use super::alarms::Alarms;
use crate::on_error::{Decision, Resort};
use crate::processor::attempts::TEST_PATIENCE;
use crate::processor::{Data, Runner, RunnerKind};
use crate::{Error, Failure, OnError, Result};

/// Serves the sockets and timers of tokio's clients, and the tasks that they spawn. The
/// application's own runtime would not do: its thread may be the one that waits for the job.
static RUNTIME: LazyLock<Result<Runtime, Failure>> = LazyLock::new(|| {
    let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(4));
    let mut builder = Builder::new_multi_thread();
    Ok(builder.worker_threads(threads).thread_name("kstreams-calls").enable_all().build()?)
});

pub(crate) type Function<K, V, VOut> =
    Arc<dyn Fn(K, V) -> LocalBoxFuture<'static, Result<VOut, Failure>> + Send + Sync>;

pub(super) type Answer<K, VOut> = Result<(K, VOut), (Resort, Failure)>;

/// The [`Failure`] of a call that took longer than its [timeout](crate::Calls::timeout).
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("no answer within {0:?}")]
pub struct TimedOut(Duration);

#[derive(Clone)]
pub(crate) struct Rules {
    pub concurrency: usize,
    pub capacity: Option<usize>,
    pub timeout: Duration,
    pub on_error: OnError,
    pub may_overlap: bool,
}

impl Rules {
    pub(super) fn capacity(&self) -> usize {
        self.capacity.unwrap_or(self.concurrency.saturating_mul(4).max(2000))
    }
}

pub(super) struct Caller<K, V, VOut> {
    name: String,
    common: Rc<Common<K, V, VOut>>,
    /// Shared by the instance's tasks, which get them in the order of asking.
    permits: Option<Arc<Semaphore>>,
    calls: FuturesUnordered<LocalBoxFuture<'static, (u64, Answer<K, VOut>)>>,
}

struct Common<K, V, VOut> {
    function: Function<K, V, VOut>,
    rules: Rules,
    alarms: Alarms,
    /// The failures that are tried again, until the operator takes note of them.
    retried: RefCell<Vec<(u64, Failure)>>,
}

impl<K: Data, V: Data, VOut: Data> Caller<K, V, VOut> {
    pub fn new(name: &str, rules: Rules, function: Function<K, V, VOut>) -> Self {
        let (alarms, retried, calls) = Default::default();
        let common = Rc::new(Common { function, rules, alarms, retried });
        Self { name: name.to_owned(), common, permits: None, calls }
    }

    pub fn now(&self) -> Duration {
        self.common.alarms.now()
    }

    pub fn tick(&self, uptime: Duration) {
        self.common.alarms.tick(uptime);
    }

    pub fn next_alarm(&self) -> Option<Duration> {
        self.common.alarms.next()
    }

    pub fn start(&mut self, runner: &Runner, number: u64, key: K, value: V) {
        let (common, kind) = (self.common.clone(), runner.kind);
        let shared = || runner.permits(&self.name, common.rules.concurrency);
        let permits = self.permits.get_or_insert_with(shared).clone();
        self.calls.push(Box::pin(async move {
            let value = common.call(&permits, kind, number, (&key, &value)).await;
            (number, value.map(|value| (key, value)))
        }));
    }

    /// Lets the calls advance until one has ended.
    pub fn next_answer(&mut self, waker: &Waker) -> Result<Option<(u64, Answer<K, VOut>)>> {
        if self.calls.is_empty() {
            return Ok(None);
        }
        let _entered = RUNTIME.as_ref().map_err(|cause| Error::processor(cause.clone()))?.enter();
        // Within a task of the application's runtime, tokio would ration the polls for good.
        let mut next = tokio::task::coop::unconstrained(self.calls.next());
        match next.poll_unpin(&mut Context::from_waker(waker)) {
            Poll::Ready(answer) => Ok(answer),
            Poll::Pending => Ok(None),
        }
    }

    pub fn take_retried(&self) -> Vec<(u64, Failure)> {
        self.common.retried.take()
    }
}

impl<K: Data, V: Data, VOut> Common<K, V, VOut> {
    async fn call(
        &self,
        permits: &Semaphore,
        kind: RunnerKind,
        number: u64,
        (key, value): (&K, &V),
    ) -> Result<VOut, (Resort, Failure)> {
        let (mut retried, mut paused) = (0, Duration::ZERO);
        loop {
            let failure = match self.attempt(permits, key.clone(), value.clone()).await {
                Ok(result) => return Ok(result),
                Err(failure) => failure,
            };
            let pause = match self.rules.on_error.decide(&failure, retried) {
                Decision::RetryAfter(pause) => pause,
                Decision::GiveUp(resort) => return Err((resort, failure)),
            };
            (retried, paused) = (retried.saturating_add(1), paused + pause);
            if kind == RunnerKind::Test && paused > TEST_PATIENCE {
                return Err((Resort::Stop, failure));
            }
            self.retried.borrow_mut().push((number, failure));
            if kind != RunnerKind::Test {
                self.alarms.after(pause).await;
            }
        }
    }

    async fn attempt(&self, permits: &Semaphore, key: K, value: V) -> Result<VOut, Failure> {
        let (_permit, timeout) = (permits.acquire().await?, self.rules.timeout);
        match select((self.function)(key, value), pin!(self.alarms.after(timeout))).await {
            Either::Left((result, _)) => result,
            Either::Right(_) => Err(TimedOut(timeout).into()),
        }
    }
}
