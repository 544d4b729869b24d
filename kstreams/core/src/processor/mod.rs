//! The processor API, and the task that drives processors in every runtime.

mod attempts;
mod breaker;
mod calls;
mod closures;
mod context;
mod dead_letter;
mod event_time;
mod expiry;
mod gate;
mod global;
mod idleness;
mod node;
mod progress;
mod runner;
mod scope;
mod setup;
mod sink;
mod source;
mod source_time;
mod task;
mod timer;

pub(crate) use attempts::Attempts;
pub(crate) use breaker::Breaker;
pub use calls::TimedOut;
pub(crate) use calls::{CallStatus, Calling, Function, Rules};
pub(crate) use closures::{FixedKey, FromFn};
pub use context::{Context, Origin};
pub use dead_letter::DeadLetter;
pub(crate) use event_time::{EventTime, IdleClosing, StoredTime};
pub(crate) use expiry::Sweeper;
pub(crate) use gate::Gate;
pub(crate) use global::check_unwritten;
pub(crate) use idleness::{Idleness, Reading};
pub(crate) use node::{Factory, Intake, processor_factory};
pub(crate) use progress::{Name, Number, Progress, UNKNOWN};
pub(crate) use runner::{Runner, RunnerKind};
pub(crate) use scope::{Collector, TaskClock};
pub use setup::Setup;
pub use sink::Partitions;
pub(crate) use sink::{Destination, Placing, refusal, refusal_to_loop, sink_factory};
pub(crate) use source::{Extractor, source_factory};
pub(crate) use task::{Order, Task};
pub use timer::{Punctuation, PunctuationType, TimerId};

use crate::{Record, Result};

/// Entries that an operator closes or expires in one go. Between slices the runtime can commit, so
/// that neither the cache nor the transaction grows with the number of keys.
pub(crate) const WORK_SLICE: usize = 1024;

/// What keys and values must be. They are cloned only where a stream has several consumers.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a key or a value, because it is not `Clone`",
    note = "for a type of your own, add `#[derive(Clone)]`",
    note = "for a `Result`, use a `try_` operator such as `try_map_values`",
    note = "for a future, use an `_async` operator such as `map_values_async`",
    note = "for an iterator, use `flat_map_values`, or collect it"
)]
pub trait Data: Clone + 'static {}

#[diagnostic::do_not_recommend]
impl<T: Clone + 'static> Data for T {}

/// A step with its own logic, state and timers. See [`KStream::process`](crate::KStream::process).
///
/// Each task has its own processor, and gets a new one whenever uncommitted work is dropped: keep
/// what must last in a store. Pass on the errors of the context and of stores with `?`, since the
/// runtime recovers from those. [`Error::processor`](crate::Error::processor) stops the application.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a processor of `Record<{KIn}, {VIn}>`",
    note = "implement `Processor<{KIn}, {VIn}, KOut, VOut>` for it, with the types that it forwards",
    note = "for a closure, use `process_fn` or `process_values` in place of `process`"
)]
pub trait Processor<KIn, VIn, KOut, VOut>: 'static {
    /// Handles one record.
    fn process(
        &mut self,
        context: &mut Context<'_, KOut, VOut>,
        record: Record<KIn, VIn>,
    ) -> Result<()>;

    /// Handles a tick of a timer from [`Setup::schedule`].
    fn punctuate(
        &mut self,
        _context: &mut Context<'_, KOut, VOut>,
        _tick: Punctuation,
    ) -> Result<()> {
        Ok(())
    }
}
