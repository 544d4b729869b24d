//! Keeps the followed channels of batches in step with their feeds.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;

use super::batch::Batch;
use super::names;
use crate::fleet::{Feed, Fleet, Vehicle};
use crate::hub::Hub;

/// What the members of a channel have, unless they are behind.
#[derive(Default)]
struct Sent {
    revision: u64,
    vehicles: HashSet<Arc<str>>,
}

#[derive(Default)]
pub struct Batches {
    channels: HashMap<Arc<str>, Sent>,
    count: u64,
}

impl Batches {
    /// Encoding takes longest, and is done with nothing locked.
    pub fn publish(&mut self, followed: &[Arc<str>], fleet: &Mutex<Fleet>, hub: &Mutex<Hub>) {
        let mut before = std::mem::take(&mut self.channels);
        for name in followed {
            let Some(feed) = names::feed_of_batches(name) else { continue };
            let (mut sent, wants) =
                (before.remove(name).unwrap_or_default(), hub.lock().batch_wants(name));

            let mut fleet = fleet.lock();
            let feed = fleet.feed(feed).map(|feed| &*feed);
            let changes = feed.and_then(|feed| sent.catch_up(feed)).filter(|_| wants.changes);
            let vehicles = feed.into_iter().flat_map(|feed| feed.vehicles.values());
            let whole = wants.whole.then(|| Batch::whole(vehicles.map(Vehicle::report)));
            drop(fleet);

            let [changes, whole] = [changes, whole].map(|batch| {
                self.count += u64::from(batch.is_some());
                batch.map(|batch| batch.into_payload(self.count))
            });
            hub.lock().send_batch(name, changes, whole);
            self.channels.insert(name.clone(), sent);
        }
    }
}

impl Sent {
    fn catch_up(&mut self, feed: &Feed) -> Option<Batch> {
        let since = std::mem::replace(&mut self.revision, feed.revision);
        if since == feed.revision {
            return None;
        }
        let gone = self.vehicles.extract_if(|id| !feed.vehicles.contains_key(id));
        let gone = gone.map(|id| id.to_string()).collect();
        let changed = || feed.vehicles.iter().filter(|(_, vehicle)| vehicle.revision > since);
        self.vehicles.extend(changed().map(|(id, _)| id.clone()));
        Some(Batch::changes(changed().map(|(_, vehicle)| vehicle.report()), gone))
            .filter(|it| !it.is_empty())
    }
}
