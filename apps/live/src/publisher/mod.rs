//! Turns the fleet into the pipeline's channels. A channel is brought up to date only while it is
//! followed, or when a request is about to look at it, so a map that nobody watches costs little.

pub mod batch;
mod batches;
pub mod names;
mod symbol;
#[cfg(test)]
mod tests;
mod vehicles;

use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;
use h3o::Resolution;
use parking_lot::Mutex;
use rtd_model::keyed;

use crate::fleet::Fleet;
use crate::hub::{Change, Hub};
use crate::wire::Payload;
use batches::Batches;
use vehicles::VehicleChannels;

/// The objects that a channel holds, by payload id.
#[derive(Default)]
struct Objects(HashMap<String, Bytes>);

impl Objects {
    /// The changes that leave `payloads` as the only objects.
    fn replace(&mut self, payloads: Vec<Payload>) -> Vec<Change> {
        let new = payloads.iter().map(|it| (it.id.clone(), it.data.clone())).collect();
        let mut old = std::mem::replace(&mut self.0, new);
        let changed =
            payloads.into_iter().filter(|it| old.remove(&it.id).as_ref() != Some(&it.data));
        let mut changes: Vec<_> = changed.map(Change::Put).collect();
        changes.extend(old.into_keys().map(Change::Delete));
        changes
    }
}

/// A feed's part of `rtd/cells`.
#[derive(Default)]
struct Cells {
    objects: Objects,
    /// The feed's revision and time when they were made.
    made: Option<(u64, i64)>,
}

/// Each part is locked before the fleet or the hub, and those two are never locked together.
pub struct Publisher {
    vehicles: Mutex<VehicleChannels>,
    batches: Mutex<Batches>,
    cells: Mutex<HashMap<Option<String>, Cells>>,
    feeds: Mutex<Objects>,
}

impl Publisher {
    pub fn new(area_resolution: Resolution) -> Self {
        Self {
            vehicles: Mutex::new(VehicleChannels::new(area_resolution)),
            batches: Mutex::default(),
            cells: Mutex::default(),
            feeds: Mutex::default(),
        }
    }

    /// Sends new reports to the `followed` channels. Batches go first, being quick.
    pub fn send_reports(
        &self,
        followed: &[Arc<str>],
        fleet: &Mutex<Fleet>,
        hub: &Mutex<Hub>,
        now: i64,
    ) {
        self.batches.lock().publish(followed, fleet, hub);
        if followed.iter().any(|name| names::is_of_vehicles(name)) {
            self.update_vehicles(fleet, hub, now);
        }
    }

    pub fn update_vehicles(&self, fleet: &Mutex<Fleet>, hub: &Mutex<Hub>, now: i64) {
        let mut vehicles = self.vehicles.lock();
        let changes = vehicles.catch_up(&fleet.lock());
        for (channel, changes) in changes {
            hub.lock().publish(&channel, changes, now);
        }
    }

    pub fn update_cells(&self, fleet: &Mutex<Fleet>, hub: &Mutex<Hub>, now: i64) {
        let (mut published, mut changes) = (self.cells.lock(), Vec::new());
        for feed in fleet.lock().feeds_mut() {
            let Some(time) = feed.clock.at(now) else { continue };
            let (name, cells) =
                (feed.name.clone(), published.entry(feed.name.clone()).or_default());
            // With nothing new, the window moves in tenths.
            let made = Some((feed.revision, time / (feed.window / 10).max(1)));
            if std::mem::replace(&mut cells.made, made) != made {
                let payloads = feed.cells(time, None).into_iter().map(|(index, cell)| {
                    let mut object = cell.describe(index);
                    if let Some(name) = &name {
                        object["feed"] = name.as_str().into();
                    }
                    Payload::json(&keyed(name.as_deref(), &index.to_string()), &object)
                });
                changes.extend(cells.objects.replace(payloads.collect()));
            }
        }
        hub.lock().publish(names::CELLS, changes, now);
    }

    pub fn update_feeds(
        &self,
        describe: impl FnOnce() -> Vec<Payload>,
        hub: &Mutex<Hub>,
        now: i64,
    ) {
        let mut feeds = self.feeds.lock();
        let changes = feeds.replace(describe());
        hub.lock().publish(names::FEEDS, changes, now);
    }
}
