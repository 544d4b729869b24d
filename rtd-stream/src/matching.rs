//! Follows each vehicle along its trip, by the timetables that its feed last named.

use std::sync::Arc;
use std::time::Duration;

use kstreams::prelude::*;
use kstreams::{Counts, Result};
use rtd_model::{BusPositionFeed, Match};
use rtd_shelf::Shelf;
use rtd_timetable::{Followed, Follower, Timetable};

use crate::stored::{Stored, Versioned};
use crate::timetables::resolve;

/// Every enriched record of a feed with a timetable ends in one of these counters, each with its
/// label in the metrics.
pub(crate) const MATCH_OUTCOMES: [(&str, &str); 5] = [
    ("match-matched", "matched"),
    ("match-no-shape", "no-shape"),
    ("match-off-route", "off-route"),
    ("match-unknown-trip", "unknown-trip"),
    ("match-no-trip", "no-trip"),
];

/// What the timetable made of the enriched records, by outcome.
pub fn matches(counts: &Counts) -> impl Iterator<Item = (&'static str, u64)> {
    MATCH_OUTCOMES.into_iter().map(|(counter, outcome)| (outcome, counts.get(counter)))
}

pub(crate) fn counter_of(followed: &Followed) -> &'static str {
    let [matched, no_shape, off_route, unknown_trip, no_trip] = MATCH_OUTCOMES.map(|it| it.0);
    match followed.matching {
        Match::Matched if followed.is_shapeless => no_shape,
        Match::Matched => matched,
        Match::OffRoute => off_route,
        Match::UnknownTrip => unknown_trip,
        Match::NoTrip => no_trip,
    }
}

impl Stored for Follower {}

impl Stored for String {}

#[derive(Clone)]
pub(crate) struct MatchingStores {
    followers: Store<String, Follower>,
    versions: Store<String, String>,
}

impl MatchingStores {
    pub fn new(kept_for: Duration) -> Self {
        Self {
            followers: Store::persistent("tripMatchStore", Utf8, Versioned::new())
                .time_to_live(kept_for),
            versions: Store::persistent("timetableVersionStore", Utf8, Versioned::new()),
        }
    }
}

pub(crate) struct Matching {
    shelf: Shelf,
    followers: KeyValueStore<String, Follower>,
    /// By feed.
    versions: KeyValueStore<String, String>,
    /// The feed in hand, once there is one.
    feed: Option<String>,
    listed: String,
    timetables: Vec<Arc<Timetable>>,
}

impl Matching {
    pub fn new(setup: &mut Setup<'_>, stores: &MatchingStores, shelf: &Shelf) -> Self {
        Self {
            shelf: shelf.clone(),
            followers: setup.store(&stores.followers),
            versions: setup.store(&stores.versions),
            feed: None,
            listed: String::new(),
            timetables: Vec::new(),
        }
    }

    /// To be called for each record. `named` is what a snapshot's first position lists.
    pub fn turn_to(&mut self, feed: &str, named: Option<String>) -> Result<()> {
        if named.is_none() && self.feed.as_deref() == Some(feed) {
            return Ok(());
        }
        let feed = feed.to_owned();
        let stored = self.versions.get(&feed)?.unwrap_or_default();
        if let Some(changed) = named.as_ref().filter(|named| **named != stored) {
            self.versions.put(&feed, changed)?;
        }
        let listed = named.unwrap_or(stored);
        self.timetables = resolve(&self.shelf, &listed, [])?;
        (self.feed, self.listed) = (Some(feed), listed);
        Ok(())
    }

    pub fn listed(&self) -> &str {
        &self.listed
    }

    pub fn route_type(&self, report: &BusPositionFeed) -> Option<u16> {
        rtd_timetable::route_type(&self.timetables, report)
    }

    /// Takes an accepted report. Gives `None` without a timetable.
    pub fn follow(&mut self, key: &String, report: &BusPositionFeed) -> Result<Option<Followed>> {
        if self.timetables.is_empty() {
            return Ok(None);
        }
        let mut follower = self.followers.get(key)?.unwrap_or_default();
        let unlisted = follower.version().filter(|pinned| !self.listed.contains(pinned));
        let followed = match unlisted {
            None => follower.follow(&self.timetables, report),
            Some(_) => follower.follow(&resolve(&self.shelf, &self.listed, unlisted)?, report),
        };
        self.followers.put(key, &follower)?;
        Ok(Some(followed))
    }
}
