//! The speed of each H3 cell, worked out from legs when somebody asks.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use h3o::{CellIndex, LatLng, Resolution};
use rtd_model::Travel;
use serde_json::{Value, json};

use super::Leg;

#[derive(Default)]
pub struct Cell<'a> {
    pub travel: Travel,
    pub routes: BTreeSet<&'a str>,
}

/// Sums legs by cell. Finding a cell is most of the work, so it remembers those of the last sum.
pub struct CellFinder {
    resolution: Resolution,
    known: HashMap<[u64; 2], Option<CellIndex>>,
}

impl CellFinder {
    pub fn new(resolution: Resolution) -> Self {
        Self { resolution, known: HashMap::default() }
    }

    /// Counts each leg of `route`, or of any route, in the cell where it ended.
    pub fn sum<'a>(
        &mut self,
        legs: impl Iterator<Item = Leg<'a>>,
        route: Option<&str>,
    ) -> BTreeMap<CellIndex, Cell<'a>> {
        let before = std::mem::take(&mut self.known);
        let mut cells = HashMap::<_, Cell>::default();
        for leg in legs.filter(|leg| route.is_none() || leg.route == route) {
            let place = [leg.end.lon, leg.end.lat].map(f64::to_bits);
            let index =
                before.get(&place).copied().unwrap_or_else(|| leg.end.cell(self.resolution));
            self.known.insert(place, index);
            if let Some(index) = index {
                let cell = cells.entry(index).or_default();
                cell.travel = cell.travel.plus(Travel::leg(leg.meters, leg.seconds));
                cell.routes.extend(leg.route);
            }
        }
        if route.is_some() {
            self.known = before;
        }
        cells.into_iter().collect()
    }
}

impl Cell<'_> {
    pub fn describe(&self, index: CellIndex) -> Value {
        let (meters, seconds, miles_per_hour) = self.travel.measures();
        let rounded = |at: &LatLng| [at.lng(), at.lat()].map(|degrees| super::round(degrees, 6));
        json!({
            "h3": index.to_string(),
            "milesPerHour": miles_per_hour,
            "meters": meters,
            "seconds": seconds,
            "reports": self.travel.legs,
            "boundary": index.boundary().iter().map(rounded).collect::<Vec<_>>(),
        })
    }
}
