//! Travel between each two successive stops, over all the routes that go that way.

use anyhow::Result;
use rtd_model::Table;
use serde::Serialize;

use super::positions::Travel;
use crate::groups::{Groups, RouteList};
use crate::source::Source;

pub type Segments = Groups<Segment>;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Segment {
    from_id: String,
    from: String,
    to_id: String,
    to: String,
    path: String,
    routes: RouteList,
    #[serde(flatten)]
    travel: Travel,
    /// Of the samples that have a scheduled time.
    scheduled_seconds: f64,
    scheduled_samples: u64,
}

pub fn tally(source: &Source) -> Result<Segments> {
    let mut segments = Segments::default();
    let columns = [
        "from_stop_id",
        "from_stop_name",
        "to_stop_id",
        "to_stop_name",
        "path",
        "meters",
        "seconds",
        "scheduled_seconds",
    ];
    source.scan(Table::SEGMENT_SPEEDS, columns, |seen, cells| {
        let [from_id, from, to_id, to, path, meters, seconds, scheduled] = cells;
        let Some(leg) = meters.real().zip(seconds.real()) else { return };
        let segment = segments.of(&[from_id.name(), to_id.name()], || {
            let [from_id, from, to_id, to, path] =
                [from_id, from, to_id, to, path].map(|cell| cell.name().into());
            Segment { from_id, from, to_id, to, path, ..Segment::default() }
        });
        segment.travel.add(leg);
        segment.routes.add(seen.route);
        if let Some(seconds) = scheduled.real() {
            segment.scheduled_seconds += seconds;
            segment.scheduled_samples += 1;
        }
    })?;
    Ok(segments)
}
