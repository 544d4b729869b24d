//! The timetables that the input names.

use std::sync::Arc;
use std::time::{Duration, Instant};

use kstreams::{Error, Result};
use rtd_shelf::{Shelf, Unavailable};
use rtd_timetable::Timetable;

/// A timetable of ordinary size loads within this, which is well inside a transaction's timeout.
const PATIENCE: Duration = Duration::from_secs(3);
const PAUSE: Duration = Duration::from_millis(20);

/// A feed's versions, as [`rtd_model::TIMETABLES_HEADER`] lists them, and then those that trips
/// began with. A version that is gone for good is left out; the shelf reports it.
pub(crate) fn resolve<'a>(
    shelf: &Shelf,
    listed: &'a str,
    pinned: impl IntoIterator<Item = &'a str>,
) -> Result<Vec<Arc<Timetable>>> {
    let mut found = Vec::<Arc<Timetable>>::new();
    for version in listed.split_terminator(',').chain(pinned) {
        if found.iter().all(|known| known.version() != version) {
            found.extend(wait_for(shelf, version)?);
        }
    }
    Ok(found)
}

/// Going on without it would make the results depend on how soon it came. The error is retried.
fn wait_for(shelf: &Shelf, version: &str) -> Result<Option<Arc<Timetable>>> {
    let mut since = None;
    loop {
        match shelf.get(version) {
            Ok(timetable) => return Ok(timetable),
            Err(Unavailable::Loading)
                if since.get_or_insert_with(Instant::now).elapsed() < PATIENCE =>
            {
                std::thread::sleep(PAUSE);
            }
            Err(cause) => {
                let action = format!("get the timetable {version}");
                return Err(Error::Kafka { action, cause: cause.to_string() });
            }
        }
    }
}
