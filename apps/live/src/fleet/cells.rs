//! The rolling speed of each H3 cell.

use std::collections::BTreeMap;

use foldhash::HashMap;
use h3o::{CellIndex, LatLng, Resolution};
use rtd_model::Travel;
use serde_json::json;

use super::{json_payload, names};
use crate::hub::Hub;
use crate::limits;

/// The window moves in this many steps, so a cell's memory does not grow with its traffic.
const SLICES: i64 = 10;

#[derive(Default)]
struct Cell {
    slices: BTreeMap<i64, Travel>,
    has_new_travel: bool,
}

pub(super) struct Cells {
    cells: HashMap<CellIndex, Cell>,
    resolution: Resolution,
    slice_millis: i64,
}

impl Cells {
    pub fn new(resolution: Resolution, window_millis: i64) -> Self {
        let slice_millis = (window_millis / SLICES).max(1);
        Self { cells: HashMap::default(), resolution, slice_millis }
    }

    /// Counts a leg in the cell where it ended.
    pub fn add(&mut self, end: LatLng, meters: f64, seconds: f64, time: i64) {
        let index = end.to_cell(self.resolution);
        let has_room = self.cells.len() < limits::MAP_OBJECTS || self.cells.contains_key(&index);
        if has_room && meters >= 0.0 && seconds > 0.0 && (meters + seconds).is_finite() {
            let cell = self.cells.entry(index).or_default();
            let slice = cell.slices.entry(time / self.slice_millis).or_default();
            *slice = slice.plus(Travel::leg(meters, seconds));
            cell.has_new_travel = true;
        }
    }

    pub fn publish(&mut self, now: i64, hub: &mut Hub) {
        let oldest = now / self.slice_millis - SLICES;
        self.cells.retain(|index, cell| {
            let before = cell.slices.len();
            cell.slices.retain(|slice, _| *slice > oldest);
            if cell.slices.is_empty() {
                hub.retract(names::CELLS, &index.to_string(), now);
                return false;
            }
            if std::mem::take(&mut cell.has_new_travel) || cell.slices.len() < before {
                let total = cell.slices.values().copied().fold(Travel::default(), Travel::plus);
                let object = describe(*index, total);
                hub.publish(names::CELLS, json_payload(&index.to_string(), &object), now);
            }
            true
        });
    }
}

fn describe(index: CellIndex, travel: Travel) -> serde_json::Value {
    let (meters, seconds, miles_per_hour) = travel.measures();
    let rounded = |degrees: f64| (degrees * 1e6).round() / 1e6;
    let corners = index.boundary();
    let corners: Vec<_> = corners.iter().map(|at| [at.lng(), at.lat()].map(rounded)).collect();
    json!({
        "h3": index.to_string(),
        "milesPerHour": miles_per_hour,
        "meters": meters,
        "seconds": seconds,
        "reports": travel.legs,
        "boundary": corners,
    })
}
