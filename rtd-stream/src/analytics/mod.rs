//! Fleet analytics on the enriched stream.
//!
//! ```text
//!                     ┌─ events ──────────────────────────────────▶ rtd-vehicle-events
//! enriched ─ track ───┼─ latest state ────────────────────────────▶ rtd-vehicle-latest
//! progress ─┘         ├─ samples by cell ── repartition ─ window ─▶ rtd-cell-speed
//!                     ├─ samples by route ─ repartition ─ window ─▶ rtd-route-speed
//!                     └─ sightings by feed ─ repartition ─ operations ─▶ visits, headways, ...
//! ```

mod clock;
#[cfg(test)]
mod format_tests;
mod http;
mod operations;
mod report_times;
mod settings;
mod speeds;
mod tracker;
mod vehicle;
mod windows;

pub(crate) use http::advertised_url;
pub use http::{VehicleQueries, serve};
use kstreams::prelude::*;
use kstreams::serdes::{Avro, AvroRecord, Registry};
pub(crate) use operations::LATE_FINDINGS;
use rtd_model::topics;
use rtd_service::TopicSettings;
use rtd_shelf::Shelf;
pub use settings::AnalyticsSettings;
pub(crate) use tracker::SAMPLE_OUTCOMES;
pub(crate) use windows::WINDOW_DROPS;

use self::tracker::{Finding, Tracker, vehicle_store};
use crate::enrich::Observed;
use crate::feeds::FeedRules;
use crate::stored::Versioned;

/// The values of one kind in a split. Each branch takes one kind, so that no value is cloned.
macro_rules! take {
    ($split:expr, $kind:path) => {
        $split.branch(|_, any| matches!(any, $kind(_))).flat_map_values(|_, any| match any {
            $kind(value) => Some(value),
            _ => None,
        })
    };
}
use take;

/// For a topic of the last record of each key.
fn compacted<T: AvroRecord + Clone>(registry: &Registry) -> Produced<String, Option<T>> {
    Produced::with(Utf8, Nullable(Avro::new(registry)))
        .topic_config("cleanup.policy", "compact")
        // Only closed segments are compacted, and a reader of the whole topic wants it short.
        .topic_config("segment.ms", "3600000")
}

pub(crate) fn add(
    observed: &KStream<String, Observed>,
    rules: &FeedRules,
    topics: &TopicSettings,
    registry: &Registry,
    shelf: &Shelf,
) {
    let (vehicles, clock) =
        (vehicle_store(), Store::persistent("fleetClockStore", Utf8, Versioned::new()));
    let tracked = rules.clone();
    let findings = observed
        .process(move |setup| Tracker::new(setup, &tracked, &vehicles, &clock))
        .named("track")
        .split();

    let name = |default| topics.analytics_topic(default);
    take!(findings, Finding::Event)
        .to(&name(topics::VEHICLE_EVENTS), Produced::with(Utf8, Avro::new(registry)));
    take!(findings, Finding::Latest)
        .map_values(|_, state| state.map(|state| *state))
        .to(&name(topics::VEHICLE_LATEST), compacted(registry));
    speeds::by_cell(&take!(findings, Finding::ForCells), rules)
        .to(&name(topics::CELL_SPEED), Produced::with(Utf8, Avro::new(registry)));
    speeds::by_route(&take!(findings, Finding::ForRoutes), rules)
        .to(&name(topics::ROUTE_SPEED), Produced::with(Utf8, Avro::new(registry)));
    operations::add(&take!(findings, Finding::ForOperations), rules, topics, registry, shelf);
}
