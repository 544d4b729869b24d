//! One poll's result: the positions to publish, and what became of every entity.

use std::fmt;
use std::ops::{AddAssign, Index};

use foldhash::HashSet;
use rtd_model::BusPositionFeed;

/// The usable positions of one feed file.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Snapshot {
    /// The name of the feed, which its positions bear too.
    pub feed: Option<String>,
    /// The header's time in epoch milliseconds.
    pub timestamp: Option<i64>,
    /// When it was made: the header's time, unless there is none or the vehicles are all later.
    pub time: Option<i64>,
    /// In the feed's order, or oldest first when a vehicle is listed twice.
    pub positions: Vec<BusPositionFeed>,
    /// The number of different ids among the positions.
    pub vehicles: usize,
    pub counts: EntityCounts,
    /// What was wrong with the first malformed entity.
    pub first_fault: Option<String>,
    /// A field with a value that the standard does not have, unless that was reported before.
    pub unknown_word: Option<&'static str>,
    /// It has trip updates and no vehicle positions.
    pub is_trip_updates: bool,
    /// The ids that this snapshot is the first to show on more than one vehicle.
    pub newly_shared_ids: Vec<String>,
    /// The versions of the timetable that it is to be read by, newest first. Each is on the shelf.
    pub timetables: Vec<String>,
    /// The indices of the positions that get [`rtd_model::RESTART_HEADER`], in order.
    pub restarts: Vec<usize>,
    /// See [`Snapshot::end`].
    pub is_end: bool,
}

impl Snapshot {
    /// No poll's result, but word that none is to be expected. The job then writes its open windows.
    pub fn end() -> Self {
        Self { is_end: true, ..Self::default() }
    }

    /// Of reports that have passed the feed's rules before.
    pub fn of_reports(positions: Vec<BusPositionFeed>) -> Self {
        let mut counts = EntityCounts::default();
        counts.0[EntityOutcome::Accepted as usize] = positions.len() as u64;
        let time = positions.iter().map(|position| position.timestamp).max();
        Self { time, vehicles: count_vehicles(&positions), positions, counts, ..Self::default() }
    }

    /// As a snapshot of the feed with this name.
    pub fn of_feed(mut self, feed: Option<&str>) -> Self {
        self.feed = feed.map(str::to_owned);
        self.positions.iter_mut().for_each(|position| position.feed.clone_from(&self.feed));
        self
    }

    /// What a person should hear about a file that could be read.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let malformed = self.first_fault.as_ref().map(|fault| format!("skipped malformed {fault}"));
        let is_useless = self.positions.is_empty() && self.counts.total() > 0;
        let advice = match self.is_trip_updates {
            true => ": it is a TripUpdates feed; give the agency's VehiclePositions feed",
            false => "",
        };
        let useless = || format!("no usable vehicle positions ({}){advice}", self.counts);
        let refusal = self.counts.refusal().or_else(|| is_useless.then(useless));
        let shared = self.newly_shared_ids.first().map(|id| {
            let others = match self.newly_shared_ids.len() - 1 {
                0 => String::new(),
                others => format!(", and so do {others} other ids"),
            };
            let id: String = id.chars().take(80).collect();
            format!(
                "the id {id:?} stands for several vehicles{others}; each goes by \
                 <id>#<its label, trip or route>, or is left out if it has none"
            )
        });
        let unknown = self.unknown_word.map(|field| {
            format!("{field} has values that are not in GTFS-Realtime; they become null")
        });
        [malformed, refusal, unknown, shared].into_iter().flatten()
    }

    /// Keeps the positions that `keep` passes, and counts the others under `outcome`.
    pub(crate) fn retain(
        &mut self,
        outcome: EntityOutcome,
        keep: impl FnMut(&mut BusPositionFeed) -> bool,
    ) {
        let before = self.positions.len();
        self.positions.retain_mut(keep);
        let removed = (before - self.positions.len()) as u64;
        self.counts.0[EntityOutcome::Accepted as usize] -= removed;
        self.counts.0[outcome as usize] += removed;
        self.vehicles = count_vehicles(&self.positions);
    }
}

pub(crate) fn count_vehicles(positions: &[BusPositionFeed]) -> usize {
    positions.iter().map(|position| &position.id).collect::<HashSet<_>>().len()
}

/// What became of an entity. Each ends in exactly one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntityOutcome {
    Accepted,
    /// A trip update, an alert or anything else without a vehicle position.
    NotAVehicle,
    Deleted,
    /// It could not be decoded, though the file around it could.
    Malformed,
    NoPosition,
    /// At 0,0, not finite, or out of range.
    InvalidPosition,
    /// Nothing names it that could not also mean another vehicle.
    NoId,
    OversizedText,
    /// Neither it nor the header is dated.
    NoTimestamp,
    /// Dated too long after both the header and the other vehicles.
    AheadOfHeader,
}

impl EntityOutcome {
    pub const ALL: [Self; 10] = [
        Self::Accepted,
        Self::NotAVehicle,
        Self::Deleted,
        Self::Malformed,
        Self::NoPosition,
        Self::InvalidPosition,
        Self::NoId,
        Self::OversizedText,
        Self::NoTimestamp,
        Self::AheadOfHeader,
    ];

    /// The name in metrics and summaries.
    pub fn name(self) -> &'static str {
        match self {
            Self::Accepted => "accepted",
            Self::NotAVehicle => "not-a-vehicle",
            Self::Deleted => "deleted",
            Self::Malformed => "malformed",
            Self::NoPosition => "no-position",
            Self::InvalidPosition => "invalid-position",
            Self::NoId => "no-id",
            Self::OversizedText => "oversized-text",
            Self::NoTimestamp => "no-timestamp",
            Self::AheadOfHeader => "ahead-of-header",
        }
    }

    /// What is wrong with a vehicle that ends so, if anything is.
    fn fault(self) -> Option<&'static str> {
        Some(match self {
            Self::Accepted | Self::NotAVehicle | Self::Deleted => return None,
            Self::Malformed => "they cannot be decoded",
            Self::NoPosition => "they have no coordinates",
            Self::InvalidPosition => "they are at 0,0 or not on Earth",
            Self::NoId => "no id or label tells them apart",
            Self::OversizedText => "an id or label is too long",
            Self::NoTimestamp => "neither they nor the header have a time",
            Self::AheadOfHeader => "they are dated long after the header and the other vehicles",
        })
    }
}

/// Entities by outcome.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct EntityCounts([u64; EntityOutcome::ALL.len()]);

impl EntityCounts {
    pub(crate) fn count(&mut self, outcome: EntityOutcome) {
        self.0[outcome as usize] += 1;
    }

    pub fn total(&self) -> u64 {
        self.0.iter().sum()
    }

    /// Says so if most vehicles were left out for one reason.
    pub fn refusal(&self) -> Option<String> {
        let vehicles =
            self.total() - self[EntityOutcome::NotAVehicle] - self[EntityOutcome::Deleted];
        EntityOutcome::ALL.into_iter().find_map(|outcome| {
            let (count, name) = (self[outcome], outcome.name());
            let fault = outcome.fault().filter(|_| count * 2 > vehicles)?;
            Some(format!("{count} of {vehicles} vehicles are {name}: {fault}; check FEED_URL"))
        })
    }

    /// The reasons for which entities were left out, with how many each.
    pub fn skipped(&self) -> impl Iterator<Item = (&'static str, u64)> {
        EntityOutcome::ALL
            .into_iter()
            .filter(|&outcome| outcome != EntityOutcome::Accepted && self[outcome] > 0)
            .map(|outcome| (outcome.name(), self[outcome]))
    }
}

impl Index<EntityOutcome> for EntityCounts {
    type Output = u64;

    fn index(&self, outcome: EntityOutcome) -> &u64 {
        &self.0[outcome as usize]
    }
}

impl AddAssign for EntityCounts {
    fn add_assign(&mut self, other: Self) {
        self.0.iter_mut().zip(other.0).for_each(|(sum, count)| *sum += count);
    }
}

impl fmt::Display for EntityCounts {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} positions", self[EntityOutcome::Accepted])?;
        self.skipped().try_for_each(|(reason, count)| write!(formatter, ", {count} {reason}"))
    }
}
