//! Travel in each H3 cell, for the map of a feed that has no segments.

use std::collections::BTreeMap;

use anyhow::Result;
use h3o::{CellIndex, Resolution};
use rtd_model::{Location, Table};
use serde::Serialize;

use super::positions::{Travel, leg};
use crate::groups::RouteList;
use crate::source::Source;

/// That of `cell_speeds` by default. That table itself cannot tell one route from another.
const RESOLUTION: Resolution = Resolution::Nine;

#[derive(Serialize)]
pub struct Cell {
    h3: String,
    /// Latitude and longitude of each corner.
    outline: Vec<[f64; 2]>,
    routes: RouteList,
    #[serde(flatten)]
    travel: Travel,
}

impl Cell {
    fn new(index: CellIndex) -> Self {
        Self {
            h3: index.to_string(),
            outline: index.boundary().iter().map(|it| [it.lat(), it.lng()]).collect(),
            routes: RouteList::default(),
            travel: Travel::default(),
        }
    }
}

pub fn tally(source: &Source) -> Result<Vec<Cell>> {
    let mut cells = BTreeMap::new();
    let columns = ["location.lon", "location.lat", "meters", "seconds", "layover"];
    source.scan(Table::POSITIONS, columns, |seen, [lon, lat, travel @ ..]| {
        let Some((leg, (lon, lat))) = leg(travel).zip(lon.real().zip(lat.real())) else { return };
        let Some(index) = (Location { lon, lat }).cell(RESOLUTION) else { return };
        let cell = cells.entry(u64::from(index)).or_insert_with(|| Cell::new(index));
        cell.travel.add(leg);
        cell.routes.add(seen.route);
    })?;
    Ok(cells.into_values().collect())
}
