//! The operator behind the async ones.
//!
//! A record is put into a logged store when it comes, and taken out when its result is passed on.
//! Either step commits with the task's offsets and output. So a call may outlast any number of
//! transactions, and whoever has the task next makes the calls that are still in the store.
//!
//! The worker polls the calls between batches, and they ring its bell. So they need not be `Send`,
//! they end with their task, and a simulation runs them in one fixed order.

mod alarms;
mod call;
mod order;
mod waiting;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

pub use call::TimedOut;
use call::{Answer, Caller};
pub(crate) use call::{Function, Rules};
use order::Order;
use waiting::{Entry, WaitingRoom};

use super::progress::{Name, Number, UNKNOWN};
use super::scope::{InHand, Scope};
use super::{Attempts, Context, Data, Gate, Processor, Punctuation, Setup};
use crate::clock::millis;
use crate::on_error::Resort;
use crate::state::Store;
use crate::{Failure, Record, Result};

/// Health fails when a record's calls have failed for this long.
const FAILURE_TOLERANCE: Duration = Duration::from_secs(10);

/// How a task's async operators are doing, all together.
#[derive(Default)]
pub(crate) struct CallStatus {
    waiting: Cell<usize>,
    /// How many of them take no more records.
    full: Cell<usize>,
    /// By operator: a failure that has lasted, and is still tried again.
    failing: RefCell<BTreeMap<Rc<str>, Failure>>,
}

impl CallStatus {
    /// Whether any record waits for its result.
    pub fn is_waiting(&self) -> bool {
        self.waiting.get() > 0
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.full.get() > 0
    }

    pub fn problem(&self) -> Option<String> {
        let failing = self.failing.borrow();
        let (name, failure) = failing.first_key_value()?;
        Some(format!("the calls of {name} keep failing: {failure}"))
    }
}

pub(crate) struct Calling<K, V, VOut> {
    name: Rc<str>,
    attempts: Attempts,
    room: WaitingRoom<K, V>,
    order: Order<Answer<K, VOut>>,
    caller: Caller<K, V, VOut>,
    /// If windows follow.
    gate: Option<Rc<Gate>>,
    /// Tells other tasks that this one has not finished its input.
    has_calls: Number,
    /// By record: when its first call failed, and how the last one did.
    failing: BTreeMap<u64, (Duration, Failure)>,
    is_loaded: bool,
    /// What it has added to the task's [`CallStatus`]: its records, and whether it is full.
    reported: (usize, bool),
    /// Whether the worker has been asked to come back for new calls.
    has_rung: bool,
}

impl<K: Data, V: Data, VOut: Data> Calling<K, V, VOut> {
    pub fn new(
        setup: &mut Setup<'_>,
        store: &Store<K, V>,
        rules: &Rules,
        function: Function<K, V, VOut>,
    ) -> Self {
        setup.follow_time();
        let gate = setup.gate();
        // Code that sets timestamps moves the time of its windows by the order of its records.
        let is_total = gate.is_some() && setup.has_rewriter_ahead();
        Self {
            name: store.name().into(),
            attempts: Attempts::new(rules.on_error.clone(), &format!("a call of {}", store.name())),
            room: WaitingRoom::new(setup, store, rules.capacity()),
            order: Order::new(rules.may_overlap, is_total),
            caller: Caller::new(store.name(), rules.clone(), function),
            gate,
            has_calls: setup.task.numbers.get(Name::calls()),
            failing: BTreeMap::new(),
            is_loaded: false,
            reported: (0, false),
            has_rung: false,
        }
    }

    /// Takes up the records that the task's last owner left.
    fn load(&mut self, scope: &Scope<'_>) -> Result<()> {
        if !std::mem::replace(&mut self.is_loaded, true) {
            for (number, key) in self.room.load()? {
                self.enqueue(scope, number, key)?;
            }
        }
        Ok(())
    }

    fn enqueue(&mut self, scope: &Scope<'_>, number: u64, key: Option<Vec<u8>>) -> Result<()> {
        if self.order.add(number, key) { self.start(scope, number) } else { Ok(()) }
    }

    fn start(&mut self, scope: &Scope<'_>, number: u64) -> Result<()> {
        let (key, value) = self.room.key_and_value(number)?;
        self.caller.start(&scope.task.runner, number, key, value);
        Ok(())
    }

    /// Passes on the results that have come and whose turn it is.
    fn advance(&mut self, context: &mut Context<'_, K, VOut>) -> Result<()> {
        self.caller.tick(context.scope.task.runner.uptime());
        let waker = context.scope.collector.waker();
        loop {
            let answered = self.caller.next_answer(&waker)?;
            self.note_retries(context)?;
            let Some((number, answer)) = answered else { return Ok(()) };
            self.failing.remove(&number);
            if let Err((Resort::Stop, _)) = answer {
                return self.release(context, number, answer);
            }
            if let Some(next) = self.order.finish(number, answer) {
                self.start(&context.scope, next)?;
            }
            while let Some((number, answer)) = self.order.next_ready() {
                self.release(context, number, answer)?;
            }
            if context.is_overdue() {
                waker.wake();
                return Ok(());
            }
        }
    }

    fn note_retries(&mut self, context: &mut Context<'_, K, VOut>) -> Result<()> {
        for (number, failure) in self.caller.take_retried() {
            let (bytes, changelog) = (self.room.bytes(number)?, &self.room.changelog);
            Entry::read(&bytes, changelog)?.view(changelog, context.task_id(), |input| {
                let scope = Scope { input: Some(input), ..context.scope.reborrow() };
                self.attempts.note_retry(&scope, &failure);
            });
            let since = self.failing.get(&number).map_or(self.caller.now(), |(since, _)| *since);
            self.failing.insert(number, (since, failure));
        }
        Ok(())
    }

    fn release(
        &mut self,
        context: &mut Context<'_, K, VOut>,
        number: u64,
        answer: Answer<K, VOut>,
    ) -> Result<()> {
        let (bytes, changelog) = (self.room.take(number)?, &self.room.changelog);
        let entry = Entry::read(&bytes, changelog)?;
        let (timestamp, source_time) = (entry.timestamp, entry.source_time);
        entry.view(changelog, context.task_id(), |input| match answer {
            Ok((key, value)) => {
                self.gate.iter().for_each(|gate| _ = gate.sent.raise(timestamp));
                let record = Record { key, value, timestamp, headers: input.headers.clone() };
                let in_hand = InHand { timestamp: Some(timestamp), source_time };
                context.forward_own(record, in_hand, Some(input))
            }
            Err((resort, failure)) => {
                let mut scope = Scope { input: Some(input), ..context.scope.reborrow() };
                self.attempts.give_up(&mut scope, resort, failure)
            }
        })
    }

    fn report_load(&mut self, status: &CallStatus) {
        let (count, is_full) = (self.room.len(), self.room.is_full());
        let (before, was_full) = std::mem::replace(&mut self.reported, (count, is_full));
        status.waiting.update(|all| all + count - before);
        status.full.update(|all| all + usize::from(is_full) - usize::from(was_full));
        self.has_calls.set(if status.is_waiting() { 1 } else { UNKNOWN });
    }

    fn report_failure(&self, status: &CallStatus) {
        let mut failing = status.failing.borrow_mut();
        match self.failing.values().next() {
            Some((since, failure)) if self.caller.now() - *since >= FAILURE_TOLERANCE => {
                failing.insert(self.name.clone(), failure.clone())
            }
            _ => failing.remove(&self.name),
        };
    }
}

impl<K: Data, V: Data, VOut: Data> Processor<K, V, K, VOut> for Calling<K, V, VOut> {
    fn process(&mut self, context: &mut Context<'_, K, VOut>, record: Record<K, V>) -> Result<()> {
        self.load(&context.scope)?;
        let times = self.gate.as_ref().map_or((UNKNOWN, UNKNOWN), |gate| {
            (gate.arrive(record.timestamp, context.clock()), gate.watermark())
        });
        let (number, key) = self.room.add(&record, context.origin(), times)?;
        self.enqueue(&context.scope, number, key)?;
        self.report_load(&context.clock().calls);
        if !std::mem::replace(&mut self.has_rung, true) {
            context.scope.collector.waker().wake();
        }
        Ok(())
    }

    fn punctuate(&mut self, context: &mut Context<'_, K, VOut>, _: Punctuation) -> Result<()> {
        self.has_rung = false;
        self.load(&context.scope)?;
        self.advance(context)?;
        if let Some(delay) = self.caller.next_alarm() {
            context.clock().wake_by(context.wall_clock() + millis(delay) + 1);
        }
        // Time stays where it was when the oldest record came, so no window closes ahead of it.
        if let Some(gate) = &self.gate {
            gate.passed.set(gate.watermark().min(self.room.oldest_watermark().unwrap_or(i64::MAX)));
        }
        self.report_load(&context.clock().calls);
        self.report_failure(&context.clock().calls);
        Ok(())
    }
}
