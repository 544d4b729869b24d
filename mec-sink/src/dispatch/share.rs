//! Which records and brokers one reader of an input is for.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use rtd_service::Shutdown;

/// TIMs and MAPs of one input that may be on their way to one broker. The rest wait in Kafka.
const WINDOW: usize = 256;
const STOP_CHECK: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub enum Share {
    /// All but TIMs and MAPs, for every broker. It never waits.
    ShortLived,
    /// TIMs and MAPs for one broker, at that broker's pace.
    LongLived {
        broker: &'static str,
        /// Whether this reader counts the records as received, which only one may do.
        counts: bool,
        window: Arc<Window>,
    },
}

#[derive(Default)]
pub struct Window {
    taken: Mutex<usize>,
    freed: Condvar,
}

/// One message's room in a window, until it is dropped.
pub struct Place(Arc<Window>);

impl Window {
    /// Waits for room. `None` if a stop comes first.
    pub fn enter(self: &Arc<Self>, stop: &Shutdown) -> Option<Place> {
        let mut taken = self.taken.lock();
        while !stop.is_requested() {
            if *taken < WINDOW {
                *taken += 1;
                return Some(Place(self.clone()));
            }
            self.freed.wait_for(&mut taken, STOP_CHECK);
        }
        None
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        *self.0.taken.lock() -= 1;
        self.0.freed.notify_one();
    }
}
