//! Follows each vehicle along its trip, by the timetables that its feed last named.

use std::sync::Arc;
use std::time::Duration;

use kstreams::prelude::*;
use kstreams::{Counts, Result};
use rtd_model::{BusPositionFeed, Match};
use rtd_shelf::Shelf;
use rtd_timetable::{Followed, Follower, Timetable};
use serde::{Deserialize, Serialize};

use crate::feeds::is_same;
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

/// What the first position of a feed's latest snapshot said.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Opened {
    /// The timetables, newest first.
    pub versions: String,
    /// The feed's time, or 0.
    pub time: i64,
    /// The Kafka timestamp that all of its positions have.
    pub published: i64,
}

impl Stored for Opened {
    const FORMAT: u8 = 2;

    fn upgrade(format: u8, bytes: &[u8]) -> Option<Self> {
        let versions = postcard::from_bytes(bytes).ok().filter(|_| format == 1)?;
        Some(Self { versions, ..Self::default() })
    }
}

#[derive(Clone)]
pub(crate) struct MatchingStores {
    followers: Store<String, Follower>,
    versions: Store<String, Opened>,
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
    versions: KeyValueStore<String, Opened>,
    /// The feed in hand, once there is one.
    feed: Option<String>,
    opened: Opened,
    timetables: Vec<Arc<Timetable>>,
}

impl Matching {
    pub fn new(setup: &mut Setup<'_>, stores: &MatchingStores, shelf: &Shelf) -> Self {
        Self {
            shelf: shelf.clone(),
            followers: setup.store(&stores.followers),
            versions: setup.store(&stores.versions),
            feed: None,
            opened: Opened::default(),
            timetables: Vec::new(),
        }
    }

    /// To be called for each record, with what it says if it is a snapshot's first.
    pub fn turn_to(&mut self, feed: &str, opened: Option<Opened>) -> Result<()> {
        if opened.is_none() && self.feed.as_deref().is_some_and(|own| is_same(own, feed)) {
            return Ok(());
        }
        let feed = feed.to_owned();
        let opened = match opened {
            Some(opened) => self.versions.put(&feed, &opened).map(|()| opened)?,
            None => self.versions.get(&feed)?.unwrap_or_default(),
        };
        self.timetables = resolve(&self.shelf, &opened.versions, [])?;
        (self.feed, self.opened) = (Some(feed), opened);
        Ok(())
    }

    pub fn listed(&self) -> &str {
        &self.opened.versions
    }

    /// The feed's time at the snapshot of a position that was `published` then, if it is of one.
    pub fn snapshot_time(&self, published: i64) -> Option<i64> {
        Some(self.opened.time).filter(|time| *time > 0 && published == self.opened.published)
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
        let unlisted = follower.version().filter(|pinned| !self.listed().contains(pinned));
        let followed = match unlisted {
            None => follower.follow(&self.timetables, report),
            Some(_) => follower.follow(&resolve(&self.shelf, self.listed(), unlisted)?, report),
        };
        self.followers.put(key, &follower)?;
        Ok(Some(followed))
    }
}
