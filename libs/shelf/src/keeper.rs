//! A shelf's background thread. It loads what is waited for, then what soon will be, and frees
//! what is no longer used. It ends with the shelf.

use std::collections::HashSet;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use crossbeam_channel::{RecvTimeoutError, Sender};
use kstreams::now_millis;
use rtd_service::Health;

use crate::loaded::trouble;
use crate::{Inner, Shelf};

const CHECK_NAME: &str = "timetable-shelf";
const ROUND: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Keeper {
    /// The listed versions that were loaded ahead once.
    preloaded: HashSet<String>,
    /// Versions whose kept copy cannot be loaded.
    damaged: HashSet<String>,
    is_reporting: bool,
}

/// The sender starts a round at once.
pub(crate) fn start(shelf: Weak<Inner>) -> Sender<()> {
    let (waker, woken) = crossbeam_channel::bounded(1);
    let run = move || {
        let mut keeper = Keeper::default();
        while woken.recv_timeout(ROUND) != Err(RecvTimeoutError::Disconnected)
            && let Some(shelf) = shelf.upgrade().map(Shelf)
        {
            keeper.load_lacking(&shelf);
            keeper.report(&shelf);
            if shelf.0.has_missed.load(Ordering::Relaxed) {
                keeper.preload_one(&shelf);
            }
            shelf.0.loaded.forget_unused(Instant::now());
        }
    };
    let thread = std::thread::Builder::new().name("shelf".into());
    thread.spawn(run).expect("a process can start one more thread");
    waker
}

impl Keeper {
    fn load_lacking(&mut self, shelf: &Shelf) {
        let lacking = shelf.0.loaded.lacking();
        self.damaged.retain(|damaged| lacking.iter().any(|(version, _)| version == damaged));
        for (version, before) in lacking {
            // A feed puts a version back when it finds it gone.
            let is_back = || !self.damaged.contains(&version) && shelf.has(&version) == Ok(true);
            if before.is_none() && !is_back() {
                continue;
            }
            let answer = shelf.wait_for(&version);
            if !matches!(answer, Ok(Some(_))) {
                let now = answer.as_ref().err();
                if now.is_none() && before.is_none() {
                    self.damaged.insert(version.clone());
                }
                if let Some(trouble) = trouble(&version, now).filter(|_| now != before.as_ref()) {
                    tracing::warn!("{trouble}");
                }
            }
            shelf.0.loaded.set(&version, answer);
        }
    }

    /// Not before there is trouble: a check that passes would make a starting process look healthy.
    fn report(&mut self, shelf: &Shelf) {
        let Some(monitor) = shelf.0.monitor.get() else { return };
        if !self.is_reporting && !shelf.0.loaded.health().healthy {
            let inner = Arc::downgrade(&shelf.0);
            monitor.add_check(CHECK_NAME, move || {
                inner.upgrade().map_or_else(|| Health::ok("closed"), |it| it.loaded.health())
            });
            self.is_reporting = true;
        }
    }

    /// One in a round, so that a version that somebody waits for never stands in a long queue.
    fn preload_one(&mut self, shelf: &Shelf) {
        let Ok(listings) = shelf.0.store.shared_listings() else { return };
        let current = listings.into_iter().filter(|listing| listing.is_current(now_millis()));
        let listed: HashSet<_> = current.flat_map(|listing| listing.versions).collect();
        self.preloaded.retain(|version| listed.contains(version));
        if let Some(version) = listed.into_iter().find(|version| !self.preloaded.contains(version))
        {
            // Whoever comes to need it hears of a failure.
            if let Ok(Some(_)) = shelf.wait_for(&version) {
                tracing::info!("timetable {version} is ready");
            }
            self.preloaded.insert(version);
            shelf.wake_keeper();
        }
    }
}
