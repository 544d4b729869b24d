//! Speed by cell and by route: total metres over total seconds in each window.

use h3o::{CellIndex, LatLng};
use kstreams::prelude::*;
use kstreams::serdes::Serde;
use rtd_model::{CellSpeed, Location, RouteSpeed, Travel, keyed};
use serde::{Deserialize, Serialize};

use super::vehicle::Route;
use super::windows::{Message, SumWindows};
use crate::feeds::FeedRules;
use crate::stored::{Stored, Versioned};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Totals {
    travel: Travel,
    vehicles: i64,
    /// When the latest sample was published.
    pub published: i64,
}

impl Stored for Totals {}

impl Stored for Route {}

impl Totals {
    pub fn sample(meters: f64, seconds: f64, is_new_vehicle: bool, published: i64) -> Self {
        Self { travel: Travel::leg(meters, seconds), vehicles: is_new_vehicle.into(), published }
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            travel: self.travel.plus(other.travel),
            vehicles: self.vehicles + other.vehicles,
            published: self.published.max(other.published),
        }
    }
}

pub(super) fn by_cell(
    messages: &KStream<String, (Option<i64>, Message)>,
    rules: &FeedRules,
) -> KStream<String, CellSpeed> {
    sum(messages, "cellSpeedStore", Long, rules).flat_map(
        |Windowed { key, window }, (feed, totals)| {
            let cell = CellIndex::try_from(key as u64).ok()?;
            let (centre, (meters, seconds, miles_per_hour)) =
                (LatLng::from(cell), totals.travel.measures());
            let speed = CellSpeed {
                h3: cell.to_string(),
                location: Location { lon: centre.lng(), lat: centre.lat() },
                timestamp: window.start,
                end_timestamp: window.end,
                meters,
                seconds,
                miles_per_hour,
                samples: totals.travel.legs,
                vehicles: totals.vehicles,
                feed,
            };
            Some((keyed(speed.feed.as_deref(), &speed.h3), speed))
        },
    )
}

pub(super) fn by_route(
    messages: &KStream<String, (Option<Route>, Message)>,
    rules: &FeedRules,
) -> KStream<String, RouteSpeed> {
    sum(messages, "routeSpeedStore", Versioned::new(), rules).map(
        |Windowed { key: (route_id, direction_id), window }, (feed, totals)| {
            let (meters, seconds, miles_per_hour) = totals.travel.measures();
            let speed = RouteSpeed {
                route_id,
                direction_id,
                timestamp: window.start,
                end_timestamp: window.end,
                meters,
                seconds,
                miles_per_hour,
                samples: totals.travel.legs,
                vehicles: totals.vehicles,
                feed,
            };
            (keyed(speed.feed.as_deref(), &speed.route_id), speed)
        },
    )
}

fn sum<K: Clone + 'static>(
    messages: &KStream<String, (Option<K>, Message)>,
    name: &str,
    key: impl Serde<Item = K>,
    rules: &FeedRules,
) -> KStream<Windowed<K>, (Option<String>, Totals)> {
    let (store, rules) = (Store::persistent(name, Bytes, Bytes), rules.clone());
    messages
        .map(|_, message| message)
        .repartition_or_broadcast(name, Grouped::with(Nullable(key.clone()), Versioned::new()))
        .process(move |setup| SumWindows::new(setup.store(&store), key.clone(), &rules))
}
