//! A feed's recent stop visits, segment speeds and headways, by route. Rows are keyed by what tells
//! them apart, so one that is read again counts once.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use rtd_model::{Adherence, Headway, Location, SegmentSpeed, Spacing, StopVisit, Travel};

pub type Text = Arc<str>;

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub time: i64,
    pub vehicle: Text,
    pub stop: Text,
}

pub struct Visit {
    pub trip: Text,
    pub pattern: Text,
    pub direction_id: Option<i32>,
    pub along_meters: f64,
    /// Each as it was and as the timetable has it.
    pub arrival: Option<(i64, Option<i64>)>,
    pub departure: Option<(i64, Option<i64>)>,
    pub adherence: Option<Adherence>,
}

impl Visit {
    /// The time by which it counts in a period's punctuality.
    pub fn due(&self) -> Option<i64> {
        self.arrival.or(self.departure).and_then(|(_, scheduled)| scheduled)
    }
}

/// Its key names the stop that it leaves.
pub struct Segment {
    pub to_stop: Text,
    pub names: [Text; 2],
    pub path: Text,
    pub middle: Location,
    pub travel: Travel,
}

pub struct Gap {
    pub direction_id: Option<i32>,
    pub seconds: f64,
    pub scheduled_seconds: Option<f64>,
    pub spacing: Option<Spacing>,
}

pub struct Rows<T>(BTreeMap<Key, T>);

impl<T> Default for Rows<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T> Rows<T> {
    /// Oldest first.
    pub fn within(
        &self,
        span: &RangeInclusive<i64>,
    ) -> impl Iterator<Item = (&Key, &T)> + use<'_, T> {
        let (first, end) = (Key { time: *span.start(), ..Key::default() }, *span.end());
        self.0.range(first..).take_while(move |(key, _)| key.time <= end)
    }

    /// Returns how many are left.
    fn keep_from(&mut self, time: i64, is_still_wanted: impl Fn(&T) -> bool) -> usize {
        let newer = self.0.split_off(&Key { time, ..Key::default() });
        let older = std::mem::replace(&mut self.0, newer);
        self.0.extend(older.into_iter().filter(|(_, row)| is_still_wanted(row)));
        self.0.len()
    }
}

#[derive(Default)]
pub struct RouteResults {
    pub visits: Rows<Visit>,
    pub segments: Rows<Segment>,
    pub headways: Rows<Gap>,
}

#[derive(Default)]
pub struct Results {
    pub routes: HashMap<Text, RouteResults>,
    /// From this time on, no visit is missing because it was not read or not kept.
    pub complete_since: Option<i64>,
    /// What is older has been dropped.
    kept_from: Option<i64>,
    len: usize,
    /// One copy of each id, name and path.
    texts: HashSet<Text>,
}

impl Results {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn kept_from(&self) -> Option<i64> {
        self.kept_from
    }

    /// This and the next two return whether the row is new.
    pub fn add_visit(&mut self, it: &StopVisit) -> bool {
        let earliest = self.complete_since.map_or(it.timestamp, |since| since.min(it.timestamp));
        self.complete_since = Some(earliest).max(self.kept_from);
        let visit = Visit {
            trip: self.text(&it.trip_id_performed),
            pattern: self.text(&it.pattern_id),
            direction_id: it.direction_id,
            along_meters: it.along_meters,
            arrival: it.actual_arrival_time.map(|time| (time, it.schedule_arrival_time)),
            departure: it.actual_departure_time.map(|time| (time, it.schedule_departure_time)),
            adherence: it.adherence,
        };
        let key = self.key(it.timestamp, &it.vehicle_id, &it.stop_id);
        self.insert(&it.route_id, key, visit, |route| &mut route.visits)
    }

    pub fn add_segment(&mut self, it: &SegmentSpeed) -> bool {
        let segment = Segment {
            to_stop: self.text(&it.to_stop_id),
            names: [&it.from_stop_name, &it.to_stop_name].map(|name| self.text(name)),
            path: self.text(&it.path),
            middle: it.location,
            travel: Travel::leg(it.meters, it.seconds),
        };
        let key = self.key(it.timestamp, &it.vehicle_id, &it.from_stop_id);
        self.insert(&it.route_id, key, segment, |route| &mut route.segments)
    }

    pub fn add_headway(&mut self, it: &Headway) -> bool {
        let &Headway { direction_id, seconds, scheduled_seconds, spacing, .. } = it;
        let key = self.key(it.timestamp, &it.vehicle_id, &it.stop_id);
        let gap = Gap { direction_id, seconds, scheduled_seconds, spacing };
        self.insert(&it.route_id, key, gap, |route| &mut route.headways)
    }

    pub fn keep_from(&mut self, time: i64) {
        self.len = 0;
        self.routes.retain(|_, RouteResults { visits, segments, headways }| {
            // An early visit belongs to the period in which it was due.
            let left = visits.keep_from(time, |visit| visit.due() >= Some(time))
                + segments.keep_from(time, |_| false)
                + headways.keep_from(time, |_| false);
            self.len += left;
            left > 0
        });
        self.texts.retain(|text| Arc::strong_count(text) > 1);
        self.kept_from = self.kept_from.max(Some(time));
        self.complete_since = self.complete_since.map(|since| since.max(time));
    }

    fn insert<T>(
        &mut self,
        route: &str,
        key: Key,
        row: T,
        rows: fn(&mut RouteResults) -> &mut Rows<T>,
    ) -> bool {
        let route = self.text(route);
        let is_new = rows(self.routes.entry(route).or_default()).0.insert(key, row).is_none();
        self.len += usize::from(is_new);
        is_new
    }

    fn key(&mut self, time: i64, vehicle: &str, stop: &str) -> Key {
        Key { time, vehicle: self.text(vehicle), stop: self.text(stop) }
    }

    fn text(&mut self, text: &str) -> Text {
        self.texts.get(text).cloned().unwrap_or_else(|| {
            let new = Text::from(text);
            self.texts.insert(new.clone());
            new
        })
    }
}
