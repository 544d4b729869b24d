//! Fleet analytics on the enriched stream.
//!
//! ```text
//!                     ┌─ events ──────────────────────────────────▶ rtd-vehicle-events
//! enriched ─ track ───┼─ latest state ────────────────────────────▶ rtd-vehicle-latest
//! progress ─┘         ├─ samples by cell ── repartition ─ window ─▶ rtd-cell-speed
//!                     └─ samples by route ─ repartition ─ window ─▶ rtd-route-speed
//! ```

mod clock;
mod http;
mod report_times;
mod settings;
mod speeds;
mod stored;
mod tracker;
mod vehicle;
mod windows;

pub use http::VehicleQueries;
use kstreams::prelude::*;
use kstreams::serdes::{Avro, Registry};
use rtd_model::topics;
use rtd_service::TopicSettings;
pub use settings::AnalyticsSettings;
pub(crate) use tracker::SAMPLE_OUTCOMES;
pub(crate) use windows::WINDOW_DROPS;

use self::stored::Versioned;
use self::tracker::{Finding, Tracker, vehicle_store};
use crate::enrich::Observed;
use crate::feeds::FeedRules;

pub(crate) fn add(
    observed: &KStream<String, Observed>,
    rules: &FeedRules,
    topics: &TopicSettings,
    registry: &Registry,
) {
    let (vehicles, clock) =
        (vehicle_store(), Store::persistent("fleetClockStore", Utf8, Versioned::new()));
    let tracked = rules.clone();
    let findings = observed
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
    take!(Finding::Latest)
        .map_values(|_, state| state.map(|state| *state))
        .to(&name(topics::VEHICLE_LATEST), latest);
    speeds::by_cell(&take!(Finding::ForCells), rules)
        .to(&name(topics::CELL_SPEED), Produced::with(Utf8, Avro::new(registry)));
    speeds::by_route(&take!(Finding::ForRoutes), rules)
        .to(&name(topics::ROUTE_SPEED), Produced::with(Utf8, Avro::new(registry)));
}
