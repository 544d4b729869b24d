//! The answers that a process has at hand: loaded timetables, and versions that it waits for or
//! knows to be gone. Each is forgotten when nobody has asked for it for a while.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::RwLock;
use rtd_service::Health;
use rtd_timetable::Timetable;

use crate::{Answer, Unavailable};

const TIMETABLE_LIFE: Duration = Duration::from_secs(3600);
const TROUBLE_LIFE: Duration = Duration::from_secs(600);

/// Past this many entries only timetables are added. Any record can name a version.
const MAX_ENTRIES: usize = 10_000;

#[derive(Default)]
pub(crate) struct Loaded(RwLock<HashMap<String, Entry>>);

struct Entry {
    answer: Answer,
    /// Spares each look-up a reading of the clock.
    was_asked_for: AtomicBool,
    last_used: Instant,
}

impl Entry {
    fn timetable(&self) -> Option<&Arc<Timetable>> {
        self.answer.as_ref().ok()?.as_ref()
    }
}

impl Loaded {
    pub fn answer(&self, version: &str) -> Option<Answer> {
        let entries = self.0.read();
        let entry = entries.get(version)?;
        entry.was_asked_for.store(true, Ordering::Relaxed);
        Some(entry.answer.clone())
    }

    pub fn timetable(&self, version: &str) -> Option<Arc<Timetable>> {
        self.0.read().get(version)?.timetable().cloned()
    }

    /// A timetable is never replaced.
    pub fn set(&self, version: &str, answer: Answer) {
        let mut entries = self.0.write();
        let has_room = entries.len() < MAX_ENTRIES || matches!(answer, Ok(Some(_)));
        match entries.get_mut(version) {
            Some(entry) if entry.timetable().is_none() => entry.answer = answer,
            None if has_room => {
                let entry = Entry { answer, was_asked_for: true.into(), last_used: Instant::now() };
                entries.insert(version.to_owned(), entry);
            }
            _ => {}
        }
    }

    /// The versions without a timetable, each with its error unless it is gone.
    pub fn lacking(&self) -> Vec<(String, Option<Unavailable>)> {
        let entries = self.0.read();
        let lacking = entries.iter().filter(|(_, entry)| entry.timetable().is_none());
        lacking.map(|(version, entry)| (version.clone(), entry.answer.clone().err())).collect()
    }

    pub fn forget_unused(&self, now: Instant) {
        self.0.write().retain(|_, entry| {
            let is_held = entry.timetable().is_some_and(|it| Arc::strong_count(it) > 1);
            if std::mem::take(entry.was_asked_for.get_mut()) || is_held {
                entry.last_used = now;
            }
            let life = if entry.timetable().is_some() { TIMETABLE_LIFE } else { TROUBLE_LIFE };
            now.duration_since(entry.last_used) < life
        });
    }

    pub fn health(&self) -> Health {
        let troubles = self.lacking().into_iter();
        let troubles = troubles.filter_map(|(version, error)| trouble(&version, error.as_ref()));
        match troubles.min() {
            Some(trouble) => Health::failing(trouble),
            None => Health::ok("every timetable that is asked for is there"),
        }
    }
}

/// What is wrong with a version that gives `error`, or with `None` is gone.
pub(crate) fn trouble(version: &str, error: Option<&Unavailable>) -> Option<String> {
    let version: String = version.escape_debug().take(64).collect();
    match error {
        Some(Unavailable::Loading) => None,
        Some(error) => Some(format!("waiting for timetable {version}: {error}")),
        None => Some(format!(
            "timetable {version} is gone, so the reports that name it are read without it"
        )),
    }
}
