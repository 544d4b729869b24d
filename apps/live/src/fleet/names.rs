//! The names of the pipeline's channels.

use h3o::{CellIndex, Resolution};
use rtd_model::{BusPositionSpeed, MAX_TEXT_BYTES};

use crate::hub::PIPELINE_PREFIX;

pub const FLEET: &str = "rtd/fleet";
pub const CELLS: &str = "rtd/cells";
pub const STATUS: &str = "rtd/status";
const SYMBOLS_PREFIX: &str = "rtd/symbols/";

/// The JSON channels that a vehicle is in.
pub(super) fn of_vehicle(position: &BusPositionSpeed, area: CellIndex) -> Vec<String> {
    let route = position.route_id.iter().filter(|id| !id.is_empty());
    let route = route.map(|id| format!("{PIPELINE_PREFIX}route/{id}"));
    [FLEET.to_owned(), format!("{PIPELINE_PREFIX}area/{area}")].into_iter().chain(route).collect()
}

/// The twin of a JSON channel that carries `MilStdSymbol`s.
pub(super) fn symbols(channel: &str) -> String {
    channel.replacen(PIPELINE_PREFIX, SYMBOLS_PREFIX, 1)
}

/// Whether the pipeline could ever publish to `name`.
pub(crate) fn is_possible(name: &str, area_resolution: Resolution) -> bool {
    let subject = name.strip_prefix(SYMBOLS_PREFIX).or_else(|| name.strip_prefix(PIPELINE_PREFIX));
    match subject.and_then(|subject| subject.split_once('/')) {
        Some(("route", id)) => (1..=MAX_TEXT_BYTES).contains(&id.len()),
        Some(("area", text)) => text
            .parse::<CellIndex>()
            .is_ok_and(|cell| cell.resolution() == area_resolution && cell.to_string() == text),
        _ => subject == Some("fleet") || name == CELLS || name == STATUS,
    }
}
