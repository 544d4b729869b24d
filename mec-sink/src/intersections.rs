//! Where each intersection is, as its newest MAP said.

use std::collections::BTreeMap;

use parking_lot::RwLock;
use serde::Deserialize;

use crate::cell::Position;

/// The United States has about 330,000 signals.
const MAX_INTERSECTIONS: usize = 500_000;

/// An id is unique only within its road regulator's region.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub struct IntersectionId {
    pub id: u16,
    pub region: Option<u16>,
}

#[derive(Default)]
pub struct Intersections(RwLock<BTreeMap<IntersectionId, (i64, Position)>>);

impl Intersections {
    /// Remembers a position from a MAP of `time`, unless a newer one is known or there is no room.
    pub fn learn(&self, id: IntersectionId, position: Position, time: i64) {
        let mut known = self.0.write();
        if known.get(&id).map_or(known.len() < MAX_INTERSECTIONS, |(newest, _)| *newest <= time) {
            known.insert(id, (time, position));
        }
    }

    /// Controllers often leave the region out of one of SPaT and MAP. Then the id alone decides,
    /// provided that it names one intersection.
    pub fn find(&self, wanted: IntersectionId) -> Option<Position> {
        let known = self.0.read();
        let in_region = |region| IntersectionId { region, ..wanted };
        let (_, position) = known.get(&wanted).or_else(|| {
            let mut same_id = known.range(in_region(None)..=in_region(Some(u16::MAX)));
            let (only, found) = same_id.next().filter(|_| same_id.next().is_none())?;
            (only.region.is_none() || wanted.region.is_none()).then_some(found)
        })?;
        Some(*position)
    }

    pub fn count(&self) -> usize {
        self.0.read().len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn regions_keep_equal_ids_apart_and_the_newest_map_wins() {
        let known = Intersections::default();
        for (id, region, lat, time) in [
            (1, Some(7), 1.0, 5),
            (1, Some(7), 9.0, 4),
            (1, Some(8), 2.0, 5),
            (2, Some(7), 3.0, 5),
            (3, None, 4.0, 5),
        ] {
            known.learn(IntersectionId { id, region }, Position::new(lat, 0.0).unwrap(), time);
        }
        let lat = |id, region| known.find(IntersectionId { id, region }).map(Position::lat);
        assert_eq!([lat(1, Some(7)), lat(1, Some(8)), lat(1, None)], [Some(1.0), Some(2.0), None]);
        assert_eq!([lat(2, None), lat(2, Some(8)), lat(3, Some(8))], [Some(3.0), None, Some(4.0)]);
    }
}
