//! A writer of `<table>/date=YYYY-MM-DD/*.parquet`. Any number of them may share the folder.
//!
//! Rows take three steps, and a crash may repeat any of them:
//! 1. They are appended to the journal in the writer's own `workspace`, and kept in memory.
//! 2. When that is full, or it is time to publish, they become sorted runs, and the journal starts
//!    again.
//! 3. The `publisher` makes a file of each `day` in the runs, and removes them.
//!
//! Repeating is harmless, because a day takes no record that it has. So whoever finds the workspace
//! of a writer that has died simply finishes its steps.

mod day;
mod publisher;
mod swap;
#[cfg(test)]
mod tests;
mod workspace;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use parking_lot::Mutex;
use rtd_model::Table;
use rtd_service::{Health, Monitor, Shutdown};

use crate::STAGE;
use crate::rows::Batch;
use publisher::Publisher;
use workspace::Intake;

pub(crate) struct Archive {
    shared: Arc<Shared>,
    publisher: Option<JoinHandle<Publisher>>,
    closing: Shutdown,
}

struct Shared {
    root: PathBuf,
    intake: Mutex<Intake>,
    problems: Arc<Mutex<BTreeMap<Step, String>>>,
}

/// Each can fail while the others work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Step {
    Decode,
    Journal,
    Publish,
    Recover,
    Merge,
}

impl Archive {
    pub fn start(root: &Path, interval: Duration, monitor: &Monitor) -> Result<Self> {
        let intake = Mutex::new(Intake::new(root));
        let shared = Arc::new(Shared { root: root.into(), intake, problems: Arc::default() });
        let problems = shared.problems.clone();
        monitor.add_check(STAGE, move || match problems.lock().values().next() {
            Some(problem) => Health::failing(problem),
            None => Health::ok("writing"),
        });
        let (mut publisher, closing) = (Publisher::new(shared.clone(), monitor)?, Shutdown::new());
        let (stop, watched) = (closing.clone(), shared.clone());
        let publisher = std::thread::Builder::new().name("publisher".into()).spawn(move || {
            if catch_unwind(AssertUnwindSafe(|| publisher.run(interval, &stop))).is_err() {
                watched.note(Step::Publish, Err(anyhow!("the publisher panicked; restart it")));
            }
            publisher
        })?;
        Ok(Self { shared, publisher: Some(publisher), closing })
    }

    /// Takes all of `rows` into the journal, or none. With `sync` they also outlast a power cut.
    pub fn append(&self, rows: &mut Vec<(Table, Batch)>, sync: bool) -> Result<()> {
        let appended = self.shared.intake.lock().append(rows, sync);
        appended.with_context(|| format!("cannot write to {}", self.shared.root.display()))
    }

    /// Tells the health check how a step went, and returns whether it went well.
    pub fn note(&self, step: Step, outcome: Result<()>) -> bool {
        self.shared.note(step, outcome)
    }

    /// Publishes the rest, and then merges small files until `stop` is requested.
    pub fn close(mut self, stop: &Shutdown) -> Result<()> {
        self.closing.request();
        let publisher = self.publisher.take().and_then(|thread| thread.join().ok());
        publisher.ok_or_else(|| anyhow!("the publisher panicked"))?.finish(stop)
    }
}

/// Without [`Archive::close`], the next writer publishes what this one has journalled.
impl Drop for Archive {
    fn drop(&mut self) {
        self.closing.request();
        if let Some(publisher) = self.publisher.take() {
            let _ = publisher.join();
            self.shared.intake.lock().leave();
        }
    }
}

impl Shared {
    /// Logs only when a step starts or stops failing, so that a long outage takes few lines.
    fn note(&self, step: Step, outcome: Result<()>) -> bool {
        let mut problems = self.problems.lock();
        match &outcome {
            Ok(()) if problems.remove(&step).is_some() && problems.is_empty() => {
                tracing::info!("writing to {} again", self.root.display());
            }
            Ok(()) => {}
            Err(error) => {
                if problems.insert(step, format!("{error:#}")).is_none() {
                    tracing::warn!("the archive is held up: {error:#}");
                }
            }
        }
        outcome.is_ok()
    }
}
