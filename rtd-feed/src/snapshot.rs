//! One poll's result: the positions to publish, and what became of every entity.

use std::fmt;
use std::ops::{AddAssign, Index};

use rtd_model::BusPositionFeed;

/// The usable positions of one feed file.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Snapshot {
    /// The header's time in epoch milliseconds.
    pub timestamp: Option<i64>,
    /// In the feed's order, or oldest first when a vehicle is listed twice.
    pub positions: Vec<BusPositionFeed>,
    /// The number of different ids among the positions.
    pub vehicles: usize,
    pub counts: EntityCounts,
    /// What was wrong with the first malformed entity.
    pub first_fault: Option<String>,
}

impl Snapshot {
    /// What a person should hear about a file that could be read.
    pub fn warning(&self) -> Option<String> {
        match &self.first_fault {
            Some(fault) => Some(format!("skipped malformed {fault}")),
            None if self.positions.is_empty() && self.counts.total() > 0 => {
                Some(format!("no usable vehicle positions ({})", self.counts))
            }
            None => None,
        }
    }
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
    /// No vehicle id, and no entity id that could stand in.
    NoId,
    OversizedText,
    /// Neither it nor the header is dated.
    NoTimestamp,
    /// Dated too long after the header.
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
