//! One stop request that every thread of a process can watch or wait for.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use parking_lot::{Condvar, Mutex, MutexGuard};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

/// A stop request, shared by its clones. Once made it is never taken back.
#[derive(Clone, Debug, Default)]
pub struct Shutdown(Arc<(Mutex<bool>, Condvar)>);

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
        self.0.1.notify_all();
    }

    pub fn is_requested(&self) -> bool {
        *self.requested()
    }

    /// Sleeps for `duration`, or less if a stop is requested. Returns whether to carry on.
    pub fn sleep(&self, duration: Duration) -> bool {
        let mut is_requested = self.requested();
        self.0.1.wait_while_for(&mut is_requested, |stop| !*stop, duration);
        !*is_requested
    }

    /// Blocks until a stop is requested.
    pub fn wait(&self) {
        self.0.1.wait_while(&mut self.requested(), |stop| !*stop);
    }

    fn requested(&self) -> MutexGuard<'_, bool> {
        self.0.0.lock()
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
}
