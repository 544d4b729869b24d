//! The connections that a listener has open, and how long each has been waiting for its client.

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep_until, timeout};

/// A connection is not closed for another's sake before its client has had this long to act.
const FAIR_CHANCE: Duration = Duration::from_millis(250);

pub(super) struct Places {
    free: Arc<Semaphore>,
    taken: Mutex<Vec<Weak<Place>>>,
}

/// One connection's place, which is free again when this is dropped.
pub(super) struct Place {
    /// `None` while the client waits for us.
    quiet_since: Mutex<Option<Instant>>,
    wanted: Notify,
    _permit: OwnedSemaphorePermit,
}

impl Places {
    pub fn new(count: usize) -> Self {
        Self { free: Arc::new(Semaphore::new(count)), taken: Mutex::default() }
    }

    /// Makes room if there is none, so that idle connections cannot keep a health check out.
    pub async fn take(&self) -> Arc<Place> {
        let permit = loop {
            if self.free.available_permits() == 0 {
                self.dismiss_quietest();
            }
            if let Ok(Ok(permit)) = timeout(FAIR_CHANCE, self.free.clone().acquire_owned()).await {
                break permit;
            }
        };
        let quiet_since = Mutex::new(Some(Instant::now()));
        let place = Arc::new(Place { quiet_since, wanted: Notify::new(), _permit: permit });
        let mut taken = self.taken.lock();
        taken.retain(|place| place.strong_count() > 0);
        taken.push(Arc::downgrade(&place));
        place
    }

    fn dismiss_quietest(&self) {
        let mut taken = self.taken.lock();
        let quiet = taken.iter().enumerate().filter_map(|(index, place)| {
            let since = (*place.upgrade()?.quiet_since.lock())?;
            (since.elapsed() >= FAIR_CHANCE).then_some((since, index))
        });
        if let Some(place) = quiet.min().and_then(|(_, index)| taken.swap_remove(index).upgrade()) {
            place.wanted.notify_one();
        }
    }
}

impl Place {
    /// The client waits for an answer, and so is not to blame for the silence.
    pub fn pause(&self) {
        *self.quiet_since.lock() = None;
    }

    /// It is the client's turn from now.
    pub fn restart(&self) {
        *self.quiet_since.lock() = Some(Instant::now());
    }

    /// The client has read something.
    pub fn note_progress(&self) {
        if let Some(since) = self.quiet_since.lock().as_mut() {
            *since = Instant::now();
        }
    }

    /// Ends when the client has been quiet for `patience`, or another needs its place.
    pub async fn lapsed(&self, patience: Duration) {
        let deadline = || self.quiet_since.lock().unwrap_or_else(Instant::now) + patience;
        let silence = async {
            while deadline() > Instant::now() {
                sleep_until(deadline()).await;
            }
        };
        tokio::select! { () = silence => {}, () = self.wanted.notified() => {} }
    }
}
