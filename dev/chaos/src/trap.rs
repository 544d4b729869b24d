//! `rtd-stream` with a trap: a file that names a step of the job, and what happens there.
//!
//! The job is the released code. The trap only listens to its trace events.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use nix::sys::signal::{Signal, raise};
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

/// With this variable set to the trap's path, this program is the job.
pub const VARIABLE: &str = "CHAOS_TRAP";

#[derive(Clone, Copy, Debug)]
pub enum Action {
    Kill,
    Freeze,
    /// Waits at the step until it is let go, while the process's other threads run on.
    Hold,
}

pub struct Trap(pub PathBuf);

impl Trap {
    pub fn set(&self, step: &str, action: Action) -> Result<()> {
        Ok(std::fs::write(&self.0, format!("{step} {action:?}"))?)
    }

    pub fn has_sprung(&self) -> bool {
        !self.0.exists()
    }

    pub fn let_go(&self) -> Result<()> {
        Ok(std::fs::remove_file(self.sprung())?)
    }

    fn sprung(&self) -> PathBuf {
        self.0.with_extension("sprung")
    }
}

pub fn run_job(trap: &Path) -> Result<()> {
    let log = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_ansi(false);
    let steps = Targets::new().with_target("kstreams::step", Level::TRACE);
    tracing_subscriber::registry()
        .with(log.with_filter(LevelFilter::INFO))
        .with(Trap(trap.to_owned()).with_filter(steps))
        .init();
    rtd_stream::run(rtd_service::settings::parse())
}

impl<S: Subscriber> Layer<S> for Trap {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        event.record(&mut &*self);
    }
}

impl Visit for &Trap {
    fn record_str(&mut self, _: &Field, step: &str) {
        let Ok(order) = std::fs::read_to_string(&self.0) else { return };
        let is_ordered = |action: &Action| order == format!("{step} {action:?}");
        let Some(action) =
            [Action::Kill, Action::Freeze, Action::Hold].into_iter().find(is_ordered)
        else {
            return;
        };
        // Of two threads at this step, one springs it.
        if std::fs::rename(&self.0, self.sprung()).is_err() {
            return;
        }
        match action {
            Action::Kill => raise(Signal::SIGKILL).expect("a process may signal itself"),
            Action::Freeze => raise(Signal::SIGSTOP).expect("a process may signal itself"),
            Action::Hold => {
                while self.sprung().exists() {
                    std::thread::sleep(Duration::from_millis(20));
                }
            }
        }
    }

    fn record_debug(&mut self, _: &Field, _: &dyn std::fmt::Debug) {}
}
