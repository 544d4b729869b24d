//! What is kept of a vehicle: its last record, and the positions that make its trail and its part
//! of the cells' speeds. Every record passes here, also with nobody looking, so it does little.

use std::collections::VecDeque;

use rtd_model::{BusPositionSpeed, Location};
use serde::Serialize;

use crate::limits;

/// A trail grows by this many positions at a time, since doubling wastes too much in a large fleet.
const GROWTH: usize = 4;

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TrailPoint {
    timestamp: i64,
    location: Location,
    miles_per_hour: Option<f32>,
}

/// The way from one report to the next, as a sample of the speed where it ended.
#[derive(Clone, Copy)]
pub struct Leg<'a> {
    pub end: Location,
    pub meters: f64,
    pub seconds: f64,
    pub route: Option<&'a str>,
}

impl<'a> Leg<'a> {
    /// A layover is no sample.
    pub fn of(report: &'a BusPositionSpeed) -> Option<Self> {
        let (meters, seconds) = report.meters.zip(report.seconds)?;
        let is_sound = meters >= 0.0 && seconds > 0.0 && ((meters + seconds) as f32).is_finite();
        let (end, route) = (report.location, report.route_id.as_deref());
        (is_sound && report.layover != Some(true)).then_some(Self { end, meters, seconds, route })
    }
}

/// Unknown numbers are NaN.
#[derive(Clone, Copy)]
struct Position {
    timestamp: i64,
    location: Location,
    miles_per_hour: f32,
    meters: f32,
    seconds: f32,
}

/// How much of a trail to keep.
#[derive(Clone, Copy)]
pub struct Keep {
    /// Positions after this time,
    pub after: i64,
    /// or among this many last ones,
    pub last: usize,
    /// but never more than this many.
    pub most: usize,
}

#[derive(Default)]
pub struct Vehicle {
    /// The last report in postcard, which takes a quarter of the room.
    packed: Vec<u8>,
    pub timestamp: i64,
    pub location: Location,
    pub published: i64,
    pub timetable: Option<String>,
    /// Its feed's revision when it last changed.
    pub revision: u64,
    positions: VecDeque<Position>,
    /// The routes of those positions, each with the time of its first.
    routes: Vec<(i64, Option<String>)>,
}

impl Vehicle {
    pub fn update(&mut self, report: &BusPositionSpeed, keep: Keep) {
        let &BusPositionSpeed { timestamp, location, .. } = report;
        self.packed.clear();
        self.packed = postcard::to_extend(report, std::mem::take(&mut self.packed))
            .expect("a record has no map, and a vector has room");
        (self.timestamp, self.location) = (timestamp, location);
        self.timetable.clone_from(&report.timetable);

        // What is published again takes the place of what it had become.
        while self.positions.pop_back_if(|last| last.timestamp >= timestamp).is_some() {}
        while let Some(first) = self.positions.front()
            && (self.positions.len() >= keep.most
                || (self.positions.len() >= keep.last && first.timestamp <= keep.after))
        {
            self.positions.pop_front();
        }
        if self.positions.len() == self.positions.capacity() {
            self.positions.reserve_exact(GROWTH);
        }
        let (leg, number) =
            (Leg::of(report), |it: Option<f64>| it.map_or(f32::NAN, |it| it as f32));
        self.positions.push_back(Position {
            timestamp,
            location,
            miles_per_hour: number(report.miles_per_hour),
            meters: number(leg.map(|leg| leg.meters)),
            seconds: number(leg.map(|leg| leg.seconds)),
        });

        self.routes.retain(|(since, _)| *since < timestamp);
        if self.routes.last().is_none_or(|(_, route)| *route != report.route_id) {
            let first = self.positions[0].timestamp;
            let begun = self.routes.partition_point(|(since, _)| *since <= first);
            self.routes.drain(..begun.saturating_sub(1));
            self.routes.reserve_exact(1);
            self.routes.push((timestamp, report.route_id.clone()));
        }
    }

    pub fn report(&self) -> BusPositionSpeed {
        postcard::from_bytes(&self.packed).expect("it was packed from a record")
    }

    pub fn legs_after(&self, time: i64) -> impl Iterator<Item = Leg<'_>> {
        let recent =
            self.positions.iter().filter(move |it| it.timestamp > time && it.seconds > 0.0);
        recent.map(|it| {
            let route = self.routes.iter().rfind(|(since, _)| *since <= it.timestamp);
            let route = route.and_then(|(_, route)| route.as_deref());
            Leg { end: it.location, meters: it.meters.into(), seconds: it.seconds.into(), route }
        })
    }

    /// Its last positions, oldest first.
    pub fn trail(&self) -> Vec<TrailPoint> {
        let recent = self.positions.range(self.positions.len().saturating_sub(limits::TRAIL)..);
        let point = |&Position { timestamp, location, miles_per_hour: speed, .. }| TrailPoint {
            timestamp,
            location,
            miles_per_hour: speed.is_finite().then_some(speed),
        };
        recent.map(point).collect()
    }

    /// Its recent path as `[lon, lat]`. A position with no speed follows a gap, which is no path.
    pub fn trace(&self, points: usize) -> Vec<[f32; 2]> {
        let unbroken = self.positions.iter().rposition(|it| it.miles_per_hour.is_nan());
        let first = self.positions.len().saturating_sub(points.min(limits::TRAIL));
        let recent = self.positions.range(first.max(unbroken.unwrap_or(0))..);
        recent.map(|it| [it.location.lon as f32, it.location.lat as f32]).collect()
    }
}
