//! Wakes a worker that waits.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::task::{Wake, Waker};
use std::time::Duration;

/// Even an idle thread looks around this often: some time passes by the wall clock alone.
pub(crate) const LONGEST_SLEEP: Duration = Duration::from_secs(1);

/// Everything that can bring a worker something to do rings its bell: its clients' queues, queries
/// and finished calls. A ring that nobody waits for ends the next wait at once.
#[derive(Clone, Default)]
pub struct Bell(Arc<Ringing>);

#[derive(Default)]
struct Ringing {
    has_rung: Mutex<bool>,
    rung: Condvar,
    rings: AtomicU64,
}

impl Bell {
    /// Ends the wait.
    pub fn ring(&self) {
        self.0.wake_by_ref();
    }

    /// Until the next ring, or for `timeout`.
    pub fn wait(&self, timeout: Duration) {
        let has_rung = self.0.has_rung.lock().unwrap_or_else(PoisonError::into_inner);
        let waited = self.0.rung.wait_timeout_while(has_rung, timeout, |has_rung| !*has_rung);
        *waited.unwrap_or_else(PoisonError::into_inner).0 = false;
    }

    /// How often it has been rung.
    pub(crate) fn rings(&self) -> u64 {
        self.0.rings.load(Ordering::Relaxed)
    }

    /// For a future that is to ring it.
    pub fn waker(&self) -> Waker {
        self.0.clone().into()
    }
}

impl Wake for Ringing {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.rings.fetch_add(1, Ordering::Relaxed);
        let mut has_rung = self.has_rung.lock().unwrap_or_else(PoisonError::into_inner);
        if !std::mem::replace(&mut *has_rung, true) {
            drop(has_rung);
            self.rung.notify_one();
        }
    }
}
