//! Turns enriched positions into the pipeline's channels: each vehicle's newest state and trail,
//! and the rolling speed of each H3 cell. It is pure, and given the time.
//!
//! Age is counted from when a record was published, not from when the vehicle reported, so an old
//! capture that is replayed shows as a live fleet does.

mod cells;
pub mod names;
mod symbol;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;

use foldhash::HashMap;
use h3o::{LatLng, Resolution};
use rtd_model::{BusPositionSpeed, Location, MAX_TEXT_BYTES};
use serde::Serialize;

use crate::hub::Hub;
use crate::limits;
use crate::wire::Payload;
use cells::Cells;

/// What became of a position.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Shown,
    Repeated,
    Expired,
    Invalid,
    FleetFull,
}

impl Outcome {
    pub fn name(self) -> &'static str {
        match self {
            Self::Shown => "shown",
            Self::Repeated => "repeated",
            Self::Expired => "expired",
            Self::Invalid => "invalid",
            Self::FleetFull => "fleet_full",
        }
    }
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TrailPoint {
    timestamp: i64,
    location: Location,
    miles_per_hour: Option<f64>,
}

#[derive(Default)]
struct Vehicle {
    /// The record's timestamp.
    published: i64,
    /// The same, but never ahead of our clock.
    seen: i64,
    /// The JSON channels that it is in.
    channels: Vec<String>,
    trail: VecDeque<TrailPoint>,
}

/// The part of the `rtd/status` object that describes the fleet.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub vehicles: usize,
    simulated: usize,
    last_published: Option<i64>,
    newest_report: Option<i64>,
    window_seconds: i64,
}

pub struct Fleet {
    vehicles: HashMap<String, Vehicle>,
    cells: Cells,
    area_resolution: Resolution,
    expire_millis: i64,
    last_published: Option<i64>,
}

impl Fleet {
    pub fn new(expire_millis: i64, area_resolution: Resolution, cells: Resolution) -> Self {
        let (vehicles, cells) = (HashMap::default(), Cells::new(cells, expire_millis));
        Self { vehicles, cells, area_resolution, expire_millis, last_published: None }
    }

    pub fn report(
        &mut self,
        position: &BusPositionSpeed,
        published: i64,
        now: i64,
        hub: &mut Hub,
    ) -> Outcome {
        let &BusPositionSpeed { ref id, timestamp, location, miles_per_hour, .. } = position;
        let place = LatLng::new(location.lat, location.lon).ok();
        let Some(place) = place.filter(|_| is_valid(position)) else { return Outcome::Invalid };
        let seen = published.min(now);
        if seen <= now - self.expire_millis {
            return Outcome::Expired;
        }
        if self.vehicles.len() >= limits::MAP_OBJECTS && !self.vehicles.contains_key(id) {
            return Outcome::FleetFull;
        }
        let vehicle = self.vehicles.entry(id.clone()).or_default();
        // Records are read again after a failure, and must not count twice in a cell.
        let is_no_newer = vehicle.trail.back().is_some_and(|last| timestamp <= last.timestamp);
        if is_no_newer && published <= vehicle.published {
            return Outcome::Repeated;
        }

        let channels = names::of_vehicle(position, place.to_cell(self.area_resolution));
        let left = vehicle.channels.iter().filter(|channel| !channels.contains(channel));
        retract(hub, left, id, now);
        let (json, symbol) = (json_payload(id, position), symbol::payload(position));
        for channel in &channels {
            hub.publish(channel, json.clone(), now);
            hub.publish(&names::symbols(channel), symbol.clone(), now);
        }

        if vehicle.trail.len() == limits::TRAIL {
            vehicle.trail.pop_front();
        }
        vehicle.trail.push_back(TrailPoint { timestamp, location, miles_per_hour });
        (vehicle.published, vehicle.seen, vehicle.channels) = (published, seen, channels);
        if let (Some(meters), Some(seconds)) = (position.meters, position.seconds) {
            self.cells.add(place, meters, seconds, seen);
        }
        self.last_published = self.last_published.max(Some(seen));
        Outcome::Shown
    }

    /// Deletes the vehicles that have expired, and publishes the cells that have changed.
    pub fn tick(&mut self, now: i64, hub: &mut Hub) {
        let oldest = now - self.expire_millis;
        for (id, vehicle) in self.vehicles.extract_if(|_, vehicle| vehicle.seen <= oldest) {
            retract(hub, vehicle.channels.iter(), &id, now);
        }
        self.cells.publish(now, hub);
        hub.drop_idle_channels();
    }

    /// A vehicle's last positions, oldest first.
    pub fn trail(&self, id: &str) -> Option<Vec<TrailPoint>> {
        self.vehicles.get(id).map(|vehicle| vehicle.trail.iter().copied().collect())
    }

    /// The recent path of every vehicle as `[lon, lat]`, shortened to about `points` in all.
    pub fn traces(&self, points: usize) -> Vec<(String, Vec<[f32; 2]>)> {
        let each = (points / self.vehicles.len().max(1)).max(2);
        let trace = |Vehicle { trail, .. }: &Vehicle| {
            // A point with no speed follows a gap, which is no path.
            let unbroken = trail.iter().rposition(|point| point.miles_per_hour.is_none());
            let recent = trail.range(trail.len().saturating_sub(each).max(unbroken.unwrap_or(0))..);
            recent.map(|point| [point.location.lon as f32, point.location.lat as f32]).collect()
        };
        self.vehicles.iter().map(|(id, vehicle)| (id.clone(), trace(vehicle))).collect()
    }

    pub fn summary(&self) -> Summary {
        let reports = self.vehicles.values().filter_map(|vehicle| vehicle.trail.back());
        Summary {
            vehicles: self.vehicles.len(),
            simulated: self.vehicles.keys().filter(|id| rtd_model::is_simulated(id)).count(),
            last_published: self.last_published,
            newest_report: reports.map(|point| point.timestamp).max(),
            window_seconds: self.expire_millis / 1000,
        }
    }
}

/// Other producers than ours may write the topic.
fn is_valid(position: &BusPositionSpeed) -> bool {
    let BusPositionSpeed { id, h3, label, route_id, trip_id, stop_id, .. } = position;
    let mut texts = [label, route_id, trip_id, stop_id].into_iter().flatten().chain([id, h3]);
    position.location.is_valid() && texts.all(|text| text.len() <= MAX_TEXT_BYTES)
}

fn retract<'a>(hub: &mut Hub, channels: impl Iterator<Item = &'a String>, id: &str, now: i64) {
    for channel in channels {
        hub.retract(channel, id, now);
        hub.retract(&names::symbols(channel), &symbol::geo_id(id), now);
    }
}

pub fn json_payload(id: &str, object: &impl Serialize) -> Payload {
    let data = serde_json::to_vec(object).expect("our records have only text keys");
    Payload { id: id.to_owned(), r#type: "application/json".into(), data: data.into() }
}
