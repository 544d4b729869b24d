//! The names of the pipeline's channels.

use h3o::{CellIndex, Resolution};
use rtd_model::{BusPositionSpeed, MAX_TEXT_BYTES, is_feed_name, keyed};

use crate::hub::{BATCHES, PIPELINE_PREFIX};

pub const FLEET: &str = "rtd/fleet";
pub const CELLS: &str = "rtd/cells";
pub const STATUS: &str = "rtd/status";
pub const FEEDS: &str = "rtd/feeds";
/// Bringing these up to date does so for every channel that has objects.
pub const UPDATED: [&str; 4] = [FLEET, CELLS, STATUS, FEEDS];
const SYMBOLS_PREFIX: &str = "rtd/symbols/";

/// The JSON channels that a vehicle is in.
pub(super) fn of_vehicle(report: &BusPositionSpeed, areas: Resolution) -> Vec<String> {
    let area = report.location.cell(areas).map(|cell| format!("{PIPELINE_PREFIX}area/{cell}"));
    let route = report.route_id.iter().filter(|id| !id.is_empty());
    let route =
        route.map(|id| format!("{PIPELINE_PREFIX}route/{}", keyed(report.feed.as_deref(), id)));
    [FLEET.to_owned()].into_iter().chain(area).chain(route).collect()
}

/// The twin of a JSON channel that carries `MilStdSymbol`s.
pub(super) fn symbols(channel: &str) -> String {
    channel.replacen(PIPELINE_PREFIX, SYMBOLS_PREFIX, 1)
}

/// If `name` is a channel of batches, its feed's name or lack of one.
pub(super) fn feed_of_batches(name: &str) -> Option<Option<&str>> {
    match name.strip_prefix(BATCHES)? {
        "" => Some(None),
        rest => rest.strip_prefix('/').filter(|feed| is_feed_name(feed)).map(Some),
    }
}

/// Whether `name` is one of the pipeline's channels that hold objects.
pub(crate) fn is_updated(name: &str) -> bool {
    name.starts_with(PIPELINE_PREFIX) && !name.starts_with(BATCHES)
}

/// Whether `name` is one of those that have a message for each vehicle.
pub(crate) fn is_of_vehicles(name: &str) -> bool {
    is_updated(name) && ![CELLS, STATUS, FEEDS].contains(&name)
}

/// Whether the pipeline could ever publish to `name`.
pub(crate) fn is_possible(name: &str, area_resolution: Resolution) -> bool {
    let subject = name.strip_prefix(SYMBOLS_PREFIX).or_else(|| name.strip_prefix(PIPELINE_PREFIX));
    match subject.and_then(|subject| subject.split_once('/')) {
        Some(("route", key)) => {
            let named = key.split_once(':').filter(|(feed, _)| is_feed_name(feed));
            !key.is_empty() && named.map_or(key, |(_, id)| id).len() <= MAX_TEXT_BYTES
        }
        Some(("area", text)) => text
            .parse::<CellIndex>()
            .is_ok_and(|cell| cell.resolution() == area_resolution && cell.to_string() == text),
        _ => {
            subject == Some("fleet")
                || [CELLS, STATUS, FEEDS].contains(&name)
                || feed_of_batches(name).is_some()
        }
    }
}
