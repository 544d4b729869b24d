//! Brings the channels that have a message for each vehicle up to date.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use h3o::Resolution;
use rtd_model::keyed;

use super::{names, symbol};
use crate::fleet::{Feed, Fleet};
use crate::hub::Change;
use crate::wire::Payload;

/// By channel.
pub type Changes = BTreeMap<String, Vec<Change>>;

/// What the channels hold of one feed.
#[derive(Default)]
struct Published {
    revision: u64,
    /// The JSON channels that each vehicle is in.
    channels: HashMap<Arc<str>, Vec<String>>,
}

pub struct VehicleChannels {
    feeds: HashMap<Option<String>, Published>,
    areas: Resolution,
}

impl VehicleChannels {
    pub fn new(areas: Resolution) -> Self {
        Self { feeds: HashMap::default(), areas }
    }

    /// What has changed since the last call.
    pub fn catch_up(&mut self, fleet: &Fleet) -> Changes {
        let mut changes = Changes::new();
        for feed in fleet.feeds() {
            self.feeds.entry(feed.name.clone()).or_default().catch_up(
                feed,
                self.areas,
                &mut changes,
            );
        }
        changes
    }
}

impl Published {
    fn catch_up(&mut self, feed: &Feed, areas: Resolution, changes: &mut Changes) {
        let since = std::mem::replace(&mut self.revision, feed.revision);
        if since == feed.revision {
            return;
        }
        for (id, channels) in self.channels.extract_if(|id, _| !feed.vehicles.contains_key(id)) {
            add(changes, channels.iter(), &deletes(&keyed(feed.name.as_deref(), &id)));
        }
        let mut changed: Vec<_> =
            feed.vehicles.iter().filter(|(_, it)| it.revision > since).collect();
        changed.sort_unstable_by_key(|(_, vehicle)| vehicle.revision);
        for (id, vehicle) in changed {
            let report = vehicle.report();
            let (key, channels) = (report.key(), names::of_vehicle(&report, areas));
            let before = self.channels.entry(id.clone()).or_default();
            if before.iter().any(|channel| !channels.contains(channel)) {
                add(changes, before.iter().filter(|it| !channels.contains(it)), &deletes(&key));
            }
            let puts = [Payload::json(&key, &report), symbol::payload(&report)].map(Change::Put);
            add(changes, channels.iter(), &puts);
            *before = channels;
        }
    }
}

fn deletes(key: &str) -> [Change; 2] {
    [key.to_owned(), symbol::geo_id(key)].map(Change::Delete)
}

/// Adds one change to each JSON channel, and the other to its twin of symbols.
fn add<'a>(
    changes: &mut Changes,
    channels: impl Iterator<Item = &'a String>,
    [json, symbol]: &[Change; 2],
) {
    for channel in channels {
        changes.entry(channel.clone()).or_default().push(json.clone());
        changes.entry(names::symbols(channel)).or_default().push(symbol.clone());
    }
}
