//! One stop request that every thread of a process can watch or wait for.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use parking_lot::{Condvar, Mutex, MutexGuard};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

/// A stop request, shared by its clones. Once made it is never taken back.
#[derive(Clone, Default)]
pub struct Shutdown(Arc<Shared>);

#[derive(Default)]
struct Shared {
    is_requested: Mutex<bool>,
    changed: Condvar,
    actions: Mutex<Vec<Box<dyn FnOnce() + Send>>>,
}

impl std::fmt::Debug for Shutdown {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("Shutdown").field(&self.is_requested()).finish()
    }
}

impl Shutdown {
    /// A handle that only [`Shutdown::request`] triggers.
    pub fn new() -> Self {
        Self::default()
    }

    /// A handle that SIGINT or SIGTERM triggers. A second signal ends the process at once.
    pub fn on_signals() -> anyhow::Result<Self> {
        let mut signals = Signals::new([SIGINT, SIGTERM]).context("cannot listen for signals")?;
        let shutdown = Self::new();
        let handle = shutdown.clone();
        let watch = move || {
            let mut signals = signals.forever();
            signals.next();
            handle.request();
            tracing::info!("stopping; a second signal ends the process at once");
            if let Some(signal) = signals.next() {
                signal_hook::low_level::exit(128 + signal);
            }
        };
        std::thread::Builder::new().name("signals".into()).spawn(watch)?;
        Ok(shutdown)
    }

    pub fn request(&self) {
        *self.requested() = true;
        self.0.changed.notify_all();
        let actions = std::mem::take(&mut *self.0.actions.lock());
        actions.into_iter().for_each(|action| action());
    }

    /// Has `action` called once a stop is requested, to end a wait for something else.
    pub fn on_request(&self, action: impl FnOnce() + Send + 'static) {
        self.0.actions.lock().push(Box::new(action));
        if self.is_requested() {
            self.request();
        }
    }

    pub fn is_requested(&self) -> bool {
        *self.requested()
    }

    /// Sleeps for `duration`, or less if a stop is requested. Returns whether to carry on.
    pub fn sleep(&self, duration: Duration) -> bool {
        let mut is_requested = self.requested();
        self.0.changed.wait_while_for(&mut is_requested, |stop| !*stop, duration);
        !*is_requested
    }

    /// Blocks until a stop is requested.
    pub fn wait(&self) {
        self.0.changed.wait_while(&mut self.requested(), |stop| !*stop);
    }

    fn requested(&self) -> MutexGuard<'_, bool> {
        self.0.is_requested.lock()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_ends_the_sleep_of_a_clone() {
        let shutdown = Shutdown::new();
        assert!(shutdown.sleep(Duration::ZERO));
        let clone = shutdown.clone();
        let sleeper = std::thread::spawn(move || clone.sleep(Duration::from_secs(86_400)));
        shutdown.request();
        assert!(!sleeper.join().unwrap());
        assert!(shutdown.is_requested());
    }

    #[test]
    fn an_action_runs_once_whether_it_is_added_before_or_after_the_request() {
        let (shutdown, (early, calls)) = (Shutdown::new(), std::sync::mpsc::channel());
        let late = early.clone();
        shutdown.on_request(move || early.send("early").unwrap());
        assert!(calls.try_recv().is_err());
        shutdown.request();
        shutdown.on_request(move || late.send("late").unwrap());
        assert_eq!(Vec::from_iter(calls), ["early", "late"]);
    }
}
