//! The alarms that were raised on each route.

use anyhow::Result;
use rtd_model::{EventKind, Table};
use serde::Serialize;

use crate::groups::ByRoute;
use crate::source::Source;

pub type Alarms = ByRoute<Counts>;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Counts {
    silent: u64,
    stuck: u64,
    off_route: u64,
    bunched: u64,
}

pub fn tally(source: &Source) -> Result<Alarms> {
    let mut alarms = Alarms::default();
    source.scan(Table::EVENTS, ["kind"], |seen, [kind]| {
        let is = |wanted: EventKind| u64::from(kind.name() == wanted.name());
        if kind.name() != EventKind::Recovered.name() {
            let counts = alarms.route(seen.route);
            counts.silent += is(EventKind::Silent);
            counts.stuck += is(EventKind::Stuck);
            counts.off_route += is(EventKind::OffRoute);
            counts.bunched += is(EventKind::Bunched);
        }
    })?;
    Ok(alarms)
}
