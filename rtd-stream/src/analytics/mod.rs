//! Fleet analytics on the enriched stream.
//!
//! ```text
//!                     ┌─ events ──────────────────────────────────▶ rtd-vehicle-events
//! enriched ─ track ───┼─ latest state ────────────────────────────▶ rtd-vehicle-latest
//!  (by vehicle)       ├─ samples by cell ── repartition ─ window ─▶ rtd-cell-speed
//!                     └─ samples by route ─ repartition ─ window ─▶ rtd-route-speed
//! ```

mod fleet_clock;
mod http;
mod settings;
mod speeds;
mod stored;
mod tracker;
mod vehicle;

pub use http::VehicleQueries;
use kstreams::prelude::*;
use kstreams::serdes::{Avro, Registry};
use rtd_model::{BusPositionSpeed, topics};
use rtd_service::TopicSettings;
pub use settings::AnalyticsSettings;
pub(crate) use tracker::SAMPLE_OUTCOMES;

use self::stored::Versioned;
use self::tracker::{Finding, Tracker, vehicle_store};
use crate::StreamSettings;

pub(crate) fn add(
    enriched: &KStream<String, BusPositionSpeed>,
    settings: &StreamSettings,
    topics: &TopicSettings,
    registry: &Registry,
) {
    let (vehicles, clock) =
        (vehicle_store(), Store::persistent("fleetClockStore", Utf8, Versioned::new()));
    let tracked = settings.clone();
    let findings = enriched
        .process(move |setup| Tracker::new(setup, &tracked, &vehicles, &clock))
        .named("track")
        .split();

    // Each branch takes one kind, so that no finding is cloned.
    macro_rules! take {
        ($kind:path) => {
            findings.branch(|_, finding| matches!(finding, $kind(_))).flat_map_values(
                |_, finding| match finding {
                    $kind(value) => Some(value),
                    _ => None,
                },
            )
        };
    }
    let name = |default| topics.analytics_topic(default);
    take!(Finding::Event)
        .to(&name(topics::VEHICLE_EVENTS), Produced::with(Utf8, Avro::new(registry)));
    let latest = Produced::with(Utf8, Nullable(Avro::new(registry)))
        .topic_config("cleanup.policy", "compact")
        // Only closed segments are compacted, and a reader of the whole topic wants it short.
        .topic_config("segment.ms", "3600000");
    take!(Finding::Latest).to(&name(topics::VEHICLE_LATEST), latest);
    speeds::by_cell(&take!(Finding::CellSample), &settings.analytics)
        .to(&name(topics::CELL_SPEED), Produced::with(Utf8, Avro::new(registry)));
    speeds::by_route(&take!(Finding::RouteSample), &settings.analytics)
        .to(&name(topics::ROUTE_SPEED), Produced::with(Utf8, Avro::new(registry)));
}
