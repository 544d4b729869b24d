//! The watermark at a gate: the time that all of the node's input has reached.
//!
//! It is the least of its feeds' watermarks. A source's is the highest timestamp read from it, and a
//! windowed operator's is held back by what it still has open. Records that are filtered out on the
//! way still bring their time.
//!
//! The application's code can set any timestamp. Time flows through it for as long as it has kept
//! them. Once it has changed one, the watermark is the highest timestamp that has arrived.

use std::cell::Cell;
use std::rc::Rc;

use super::progress::{Name, Number, Numbers, UNKNOWN};
use super::{Order, TaskClock};
use crate::topology::{GatePlan, Origin, SubTopology};

#[derive(Default)]
pub(crate) struct Gate {
    feeds: Vec<Feed>,
    rewritten: Option<Rewritten>,
    /// The watermark of what leaves the node.
    pub passed: Number,
    /// The highest timestamp that has left it.
    pub sent: Number,
    pub upstream_delay: i64,
    pub tolerance: Option<i64>,
}

struct Feed {
    reached: Number,
    highest: Number,
    floor: Number,
    /// Whether its records come in one order with those of the other such feeds. None of them can
    /// then be behind.
    is_in_order: bool,
}

struct Rewritten {
    /// The highest timestamp that has arrived.
    seen: Number,
    /// The most by which a timestamp has been changed.
    shift: Number,
    floor: Number,
    kind: Rewriting,
}

enum Rewriting {
    /// Straight from one source topic. The gate stands in for it, and shows its time here.
    AtSource { time: Number },
    /// Behind a repartition, a window or a merge.
    Downstream { holds_others: bool, quiet: Cell<Option<(i64, i64)>> },
}

impl Gate {
    /// `earlier` has the gates before this one in the plan, and `None` for those of other tasks.
    pub(super) fn new(
        plan: &GatePlan,
        sub: &SubTopology,
        earlier: &[Option<Rc<Gate>>],
        numbers: &Numbers,
        (application_id, order): (&str, Order),
    ) -> Self {
        let feed = |planned: &crate::topology::Feed| {
            let highest = |input: usize| numbers.get(Name::highest(&sub.inputs[input]));
            let watermark = |input: usize| numbers.get(Name::watermark(&sub.inputs[input]));
            let (reached, highest, floor) = match planned.origin {
                Origin::Topic { input } if plan.rewritten_source().is_none() => {
                    (watermark(input), highest(input), numbers.get(plan.clock(input, sub).floor))
                }
                Origin::Topic { input } => (watermark(input), highest(input), Number::default()),
                Origin::Repartition { input, .. } => {
                    let reached = numbers.get(Name::reached(&sub.inputs[input]));
                    (reached, highest(input), Number::default())
                }
                Origin::Operator(gate) => {
                    let gate = earlier[gate].clone().unwrap_or_default();
                    (gate.passed.clone(), gate.sent.clone(), Number::default())
                }
            };
            Feed { reached, highest, floor, is_in_order: order == Order::Total && !planned.is_held }
        };
        let rewritten = (!plan.rewriters.is_empty()).then(|| {
            let (floor, kind) = match plan.rewritten_source().map(|input| plan.clock(input, sub)) {
                Some(clock) => (clock.floor, Rewriting::AtSource { time: numbers.get(clock.time) }),
                None => {
                    let (holds_others, quiet) = (plan.holds_others, None.into());
                    (Name::of("floor", &plan.name), Rewriting::Downstream { holds_others, quiet })
                }
            };
            Rewritten {
                seen: numbers.get(Name::hash(&format!("{application_id}-{}", plan.name))),
                shift: numbers.get(Name::of("shift", &plan.name)),
                floor: numbers.get(floor),
                kind,
            }
        });
        Self {
            feeds: plan.feeds.iter().map(feed).collect(),
            rewritten,
            passed: numbers.get(Name::passed(&plan.name)),
            sent: numbers.get(Name::of("sent", &plan.name)),
            upstream_delay: plan.upstream_delay,
            tolerance: plan.tolerance,
        }
    }

    /// Takes in a record's timestamp, and gives the time that its own source had reached. Judged by
    /// that, a record is late or not whatever the pace of the other partitions.
    pub fn arrive(&self, timestamp: i64, clock: &TaskClock) -> i64 {
        let in_hand = clock.in_hand.get();
        let Some(rewritten) = &self.rewritten else { return in_hand.source_time };
        let shift = match in_hand.timestamp {
            Some(original) => original.saturating_sub(timestamp).saturating_abs(),
            None => self.upstream().saturating_sub(timestamp).max(1),
        };
        rewritten.take(timestamp, shift);
        match rewritten.kind {
            _ if rewritten.shift.get() == 0 => in_hand.source_time,
            Rewriting::AtSource { .. } => rewritten.seen.get(),
            Rewriting::Downstream { .. } => UNKNOWN,
        }
    }

    /// A processor upstream says that its time has come this far.
    pub(super) fn advance(&self, timestamp: i64) {
        if let Some(rewritten) = &self.rewritten {
            rewritten.take(timestamp, self.upstream().saturating_sub(timestamp).max(1));
        }
    }

    pub fn watermark(&self) -> i64 {
        let upstream = self.upstream();
        let Some(rewritten) = &self.rewritten else { return upstream };
        let is_waiting = || self.feeds.iter().any(|feed| feed.highest.get() > upstream);
        let own = match rewritten.shift.get() {
            0 => upstream,
            _ if is_waiting() => rewritten.seen.get().min(upstream),
            _ => rewritten.seen.get(),
        };
        own.max(rewritten.floor.get())
    }

    /// Keeps code that sends nothing from holding back other tasks for ever.
    pub(super) fn tick(&self, clock: &TaskClock, idle_timeout: Option<i64>) {
        let Some(Rewritten { seen, shift, floor, kind }) = &self.rewritten else { return };
        match kind {
            Rewriting::AtSource { time } => {
                time.set(if shift.get() == 0 { self.upstream() } else { seen.get() })
            }
            Rewriting::Downstream { holds_others: true, quiet } if shift.get() != 0 => {
                let wall = clock.wall.get();
                let unchanged = quiet.get().filter(|(value, _)| *value == seen.get());
                let (_, since) = unchanged.unwrap_or((UNKNOWN, wall));
                quiet.set(Some((seen.get(), since)));
                if idle_timeout.is_some_and(|timeout| wall - since >= timeout) {
                    floor.raise(self.upstream().saturating_sub(shift.get().max(0)));
                }
            }
            Rewriting::Downstream { .. } => {}
        }
    }

    fn upstream(&self) -> i64 {
        let (mut slowest, mut in_order) = (None::<i64>, None);
        for feed in &self.feeds {
            let time = feed.reached.get().max(feed.floor.get());
            match feed.is_in_order {
                true => in_order = in_order.max(Some(time.max(feed.highest.get()))),
                false => slowest = Some(slowest.map_or(time, |slowest| slowest.min(time))),
            }
        }
        slowest.into_iter().chain(in_order).min().unwrap_or(UNKNOWN)
    }
}

impl Rewritten {
    fn take(&self, timestamp: i64, shift: i64) {
        // A floor from before the first record knew nothing of the code's own timestamps.
        if self.shift.get() == UNKNOWN && matches!(self.kind, Rewriting::Downstream { .. }) {
            self.floor.set(UNKNOWN);
        }
        self.seen.raise(timestamp);
        self.shift.raise(shift);
    }
}
