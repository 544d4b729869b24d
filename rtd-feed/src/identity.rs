//! Which id a report goes by. One id must never stand for two vehicles, or the job would measure
//! the way between them.

use foldhash::HashMap;
use rtd_model::{BusPositionFeed, MAX_TEXT_BYTES, miles_per_hour};

use crate::Snapshot;

/// Some feeds go on listing a vehicle under its finished trip, with a report at least this old.
const TRIP_OVERLAP: i64 = 60_000;
/// Two reports of one vehicle are no further apart than this speed and this error allow.
const REACH_MPH: f64 = 250.0;
const FIX_ERROR_METERS: f64 = 1000.0;
/// An id stays split for this long after it was last shared, since one vehicle may miss a poll.
const REMEMBERED: i64 = 3_600_000;
const MAX_REMEMBERED_IDS: usize = 10_000;

/// Gives each report without a vehicle id the first of its label and its entity id that cannot
/// also mean another vehicle. Entity ids that only number the rows come after the trip id.
pub(crate) fn stand_in(reports: &mut [(&mut BusPositionFeed, Option<&str>)]) {
    if reports.iter().all(|(report, _)| !report.id.is_empty()) {
        return;
    }
    let numbers_rows_from = |first: usize| {
        let number = |entity_id: Option<&str>| entity_id?.parse().ok();
        reports.iter().zip(first..).all(|((_, entity_id), row)| number(*entity_id) == Some(row))
    };
    let numbers_rows = reports.len() > 1 && (numbers_rows_from(0) || numbers_rows_from(1));
    let labels = reports.iter().map(|(report, _)| report.label.clone()).collect();
    let trips = reports.iter().map(|(it, _)| it.trip_id.clone().filter(|_| numbers_rows)).collect();
    let entity_ids = reports.iter().map(|(_, id)| id.map(str::to_owned)).collect();
    let choices: [Vec<Option<String>>; 3] = [labels, trips, entity_ids];
    for names in choices {
        let mut uses = HashMap::<String, usize>::default();
        for name in names.iter().flatten().chain(reports.iter().map(|(report, _)| &report.id)) {
            *uses.entry(name.clone()).or_default() += 1;
        }
        for ((report, _), name) in reports.iter_mut().zip(names) {
            if report.id.is_empty() {
                report.id = name.filter(|name| uses[name] == 1).unwrap_or_default();
            }
        }
    }
}

/// What tells the vehicles under one id apart.
#[derive(Clone, Copy, PartialEq)]
enum Difference {
    Label,
    Trip,
    Route,
    /// Only their positions do.
    Place,
}

impl Difference {
    /// `older` and `newer` have one id. `both_move` is whether the older one is new as well.
    fn between(older: &BusPositionFeed, newer: &BusPositionFeed, both_move: bool) -> Option<Self> {
        let differs = |by: Self| by.of(older).zip(by.of(newer)).is_some_and(|(a, b)| a != b);
        let millis = newer.timestamp - older.timestamp;
        let meters = older.location.meters_to(newer.location) - FIX_ERROR_METERS;
        let is_too_far = miles_per_hour(meters, millis as f64 / 1000.0) > REACH_MPH;
        let by = [Self::Label, Self::Trip, Self::Route].into_iter().find(|by| differs(*by));
        match by {
            Some(Self::Label) => by,
            Some(_) if is_too_far || both_move || millis < TRIP_OVERLAP => by,
            _ => is_too_far.then_some(Self::Place),
        }
    }

    fn of(self, report: &BusPositionFeed) -> Option<&str> {
        match self {
            Self::Label => report.label.as_deref(),
            Self::Trip => report.trip_id.as_deref(),
            Self::Route => report.route_id.as_deref(),
            Self::Place => None,
        }
    }
}

/// An id that has been listed more than once.
struct Listing {
    /// The times of its oldest and its newest report in that snapshot.
    oldest: i64,
    newest: i64,
    shared_by: Option<Difference>,
}

/// The ids that several vehicles of one feed have shared.
#[derive(Default)]
pub(crate) struct SharedIds(HashMap<String, Listing>);

impl SharedIds {
    /// Renames such vehicles to `<id>#<label, trip or route>`, or leaves them out if nothing names
    /// them.
    pub fn separate(&mut self, snapshot: &mut Snapshot) {
        if snapshot.vehicles < snapshot.positions.len() {
            self.learn(snapshot);
        }
        if let Some(now) = snapshot.time {
            self.0.retain(|_, listing| now.abs_diff(listing.newest) <= REMEMBERED as u64);
        }
        if self.0.is_empty() {
            return;
        }
        snapshot.retain(crate::EntityOutcome::NoId, |report| {
            let Some(by) = self.0.get(&report.id).and_then(|listing| listing.shared_by) else {
                return true;
            };
            let id = by.of(report).map(|name| format!("{}#{name}", report.id));
            id.filter(|id| id.len() <= MAX_TEXT_BYTES).map(|id| report.id = id).is_some()
        });
    }

    fn learn(&mut self, snapshot: &mut Snapshot) {
        let mut first_and_last = HashMap::<&str, [&BusPositionFeed; 2]>::default();
        let mut pairs = Vec::new();
        for report in &snapshot.positions {
            if let Some([first, last]) = first_and_last.get_mut(&*report.id) {
                pairs.push((first.timestamp, std::mem::replace(last, report), report));
            } else {
                first_and_last.insert(&report.id, [report; 2]);
            }
        }
        for (oldest, older, newer) in pairs {
            let known = self.0.get(&newer.id);
            let both_move = known.is_some_and(|it| it.oldest < oldest && it.newest != oldest);
            let was_shared_by = known.and_then(|listing| listing.shared_by);
            let difference = Difference::between(older, newer, both_move);
            if was_shared_by.is_some() && difference.is_none() {
                continue;
            }
            if difference.is_some() && was_shared_by.is_none() {
                snapshot.newly_shared_ids.push(newer.id.clone());
            }
            if known.is_some() || self.0.len() < MAX_REMEMBERED_IDS {
                let listing = Listing { oldest, newest: newer.timestamp, shared_by: difference };
                self.0.insert(newer.id.clone(), listing);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::EntityOutcome;
    use crate::rules::tests::{HEADER, entity, snapshot};

    fn ids(snapshot: &Snapshot) -> Vec<&str> {
        snapshot.positions.iter().map(|position| position.id.as_str()).collect()
    }

    #[test]
    fn an_entity_id_stands_in_only_when_it_means_one_vehicle() {
        let anonymous = |id| entity(id, json!({"vehicle": null}));
        let entities = [
            anonymous("alone"),
            json!({"id": "alone", "trip_update": {}}),
            anonymous("twice"),
            anonymous("twice"),
            anonymous("bus 7"),
            entity("7", json!({})),
        ];
        let snapshot = snapshot(Some(HEADER), &entities);
        assert_eq!(ids(&snapshot), ["alone", "bus 7"]);
        assert_eq!(snapshot.counts[EntityOutcome::NoId], 3);
    }

    #[test]
    fn a_unique_label_comes_first_and_a_row_number_last() {
        let row = |id, label: &str, trip: &str| {
            entity(id, json!({"vehicle": {"label": label}, "trip": {"trip_id": trip}}))
        };
        let rows = [row("1", "101", "a"), row("2", "Zoo", "b"), row("3", "Zoo", "")];
        assert_eq!(ids(&snapshot(Some(HEADER), &rows)), ["101", "b", "3"]);
        let rows = [row("7", "101", "a"), row("2", "Zoo", "b"), row("3", "Zoo", "")];
        assert_eq!(ids(&snapshot(Some(HEADER), &rows)), ["101", "2", "3"]);
    }

    fn bus(trip: &str, second: u64, latitude: f64) -> Value {
        let position = json!({"latitude": latitude, "longitude": -105});
        let time = HEADER - 300 + second;
        entity("1", json!({"trip": {"trip_id": trip}, "timestamp": time, "position": position}))
    }

    fn separate(shared: &mut SharedIds, buses: &[Value]) -> Snapshot {
        let mut snapshot = snapshot(Some(HEADER), buses);
        shared.separate(&mut snapshot);
        snapshot
    }

    #[test]
    fn two_vehicles_under_one_id_stay_apart_while_one_is_missing() {
        let shared = &mut SharedIds::default();
        let both = separate(shared, &[bus("a", 0, 39.75), bus("b", 10, 39.751)]);
        assert_eq!((ids(&both), both.vehicles), (vec!["bus 1#a", "bus 1#b"], 2));
        assert!(both.warnings().any(|warning| warning.contains("\"bus 1\"")));
        let one = separate(shared, &[bus("b", 40, 39.752)]);
        assert_eq!((ids(&one), one.warnings().count()), (vec!["bus 1#b"], 0));
    }

    #[test]
    fn a_finished_trip_is_the_same_vehicle_unless_it_goes_on_reporting() {
        let shared = &mut SharedIds::default();
        for (old, new, expected) in [(0, 80, "bus 1"), (0, 110, "bus 1"), (30, 140, "bus 1#a")] {
            let snapshot = separate(shared, &[bus("a", old, 39.75), bus("b", new, 39.751)]);
            assert_eq!(ids(&snapshot)[0], expected);
        }
    }

    #[test]
    fn vehicles_that_only_their_places_tell_apart_have_no_id() {
        let snapshot = separate(&mut SharedIds::default(), &[bus("", 0, 39.7), bus("", 0, 39.8)]);
        assert_eq!((snapshot.counts[EntityOutcome::NoId], snapshot.counts.total()), (2, 2));
        assert!(snapshot.positions.is_empty());
    }
}
