//! Works out which trip instance a report claims to be on.

use std::sync::Arc;

use rtd_model::BusPositionFeed;

use super::clues::Clues;
use crate::calendar::{DAY_SECONDS, Day};
use crate::journey::Journey;
use crate::load::seconds_of;
use crate::placement::Kind;
use crate::trip::Trip;
use crate::{Timetable, TripInstance};

/// A report further than this from a trip's times is not on that day's trip.
pub(super) const MAX_GAP_SECONDS: i64 = DAY_SECONDS as i64 / 2;

#[derive(Clone, Copy, PartialEq)]
enum Relationship {
    Planned,
    Extra,
    Replacement,
    Canceled,
}

/// What a report says of its trip.
pub(super) struct Claim<'a> {
    pub id: &'a str,
    clues: &'a Clues<'a>,
    relationship: Relationship,
}

impl<'a> Claim<'a> {
    pub fn of(clues: &'a Clues<'a>) -> Option<Self> {
        let id = clues.report.trip_id.as_deref().map(str::trim).filter(|id| !id.is_empty())?;
        let relationship = match clues.report.schedule_relationship.as_deref() {
            Some("ADDED" | "NEW" | "DUPLICATED") => Relationship::Extra,
            Some("REPLACEMENT") => Relationship::Replacement,
            Some("CANCELED" | "DELETED") => Relationship::Canceled,
            _ => Relationship::Planned,
        };
        Some(Self { id, clues, relationship })
    }

    /// Changes when the claim, but for its id, does.
    pub fn fingerprint(&self) -> u32 {
        let BusPositionFeed { start_date, start_time, .. } = self.clues.report;
        let mut sum = crc32fast::Hasher::new_with_initial(self.relationship as u32);
        [start_date, start_time].into_iter().flatten().for_each(|text| sum.update(text.as_bytes()));
        sum.finalize()
    }

    pub fn is_canceled(&self) -> bool {
        self.relationship == Relationship::Canceled
    }

    pub fn start(&self) -> Option<i32> {
        seconds_of(self.clues.report.start_time.as_deref()?.trim())
    }

    /// The date that fits best, in the first of the timetables that has the trip running then.
    pub fn resolve(&self, timetables: &[Arc<Timetable>]) -> Option<TripInstance> {
        let stated = self.clues.report.start_date.as_deref().and_then(Day::parse);
        let mut found = Vec::new();
        for timetable in timetables {
            if let Some(trip) = timetable.trips.get(self.id) {
                found.extend(self.instances(timetable, trip, None));
            }
        }
        if found.is_empty() && self.relationship == Relationship::Extra {
            found.extend(timetables.iter().find_map(|it| self.borrow(it)).into_iter().flatten());
        }
        // Some feeds state the calendar date after midnight, and then it is not among these.
        let best = found.iter().min_by_key(|(gap, instance)| (Some(instance.day) != stated, *gap));
        let day = best?.1.day;
        found.into_iter().map(|(_, instance)| instance).find(|instance| instance.day == day)
    }

    /// The trip on each day that it may be running on, with the seconds by which it misses the report.
    fn instances(
        &self,
        timetable: &Timetable,
        trip: &Trip,
        template: Option<&str>,
    ) -> Vec<(i64, TripInstance)> {
        let (time, given) = (self.clues.time, self.start());
        let kind = match self.relationship {
            Relationship::Canceled => Kind::Canceled,
            Relationship::Extra if template.is_none() && given.is_some() => Kind::Duplicated,
            Relationship::Extra | Relationship::Replacement => Kind::Added,
            Relationship::Planned if trip.frequencies.is_empty() => Kind::Scheduled,
            Relationship::Planned => Kind::Unscheduled,
        };
        let is_guessed = matches!(kind, Kind::Added | Kind::Unscheduled) && given.is_none();
        let driven = if is_guessed { self.seconds_driven(timetable, trip) } else { 0 };
        let earliest = time - i64::from(timetable.latest_seconds.max(DAY_SECONDS)) * 1000;
        let days = timetable.calendar.days_around(earliest, time).filter(|(day, _)| {
            self.relationship == Relationship::Extra || timetable.calendar.runs(trip.service, *day)
        });
        let instances = days.filter_map(|(day, origin)| {
            let now = i32::try_from((time - origin).div_euclid(1000)).ok()?;
            let start = given.unwrap_or(now - driven);
            let (kind, start, astray) = match kind {
                Kind::Scheduled | Kind::Canceled => (kind, trip.start, 0),
                Kind::Unscheduled => repeat(trip, start, is_guessed)?,
                // Of the days that could have it, it belongs to the one that began last.
                _ if is_guessed => {
                    (kind, start, if start < 0 { -start } else { start / DAY_SECONDS })
                }
                _ => (kind, start, 0),
            };
            let gap = i64::from((start - now).max(now - start - trip.seconds()).max(astray));
            let instance = TripInstance {
                version: timetable.version.clone(),
                id: self.id.to_owned(),
                template: template.map(str::to_owned),
                day,
                origin: origin / 1000,
                start,
                kind,
            };
            (gap <= MAX_GAP_SECONDS && start >= 0).then_some((gap, instance))
        });
        instances.collect()
    }

    /// How long the trip takes to reach the vehicle's position.
    fn seconds_driven(&self, timetable: &Timetable, trip: &Trip) -> i32 {
        let journey = Journey::new(timetable, trip, self.clues.time);
        let passes = journey.passes(self.clues.report.location);
        // The end of a loop is taken for its start.
        if passes.first().is_none_or(|pass| pass.along <= journey.exit(0)) {
            return 0;
        }
        let costed = passes.iter().map(|pass| (self.clues.cost(&journey, pass), pass.along));
        costed
            .min_by(|a, b| a.0.total_cmp(&b.0))
            .map_or(0, |(_, along)| journey.seconds_to(along) as i32)
    }

    /// An extra trip on the pattern of its route that fits best, and of those the most driven.
    fn borrow(&self, timetable: &Timetable) -> Option<Vec<(i64, TripInstance)>> {
        let report = self.clues.report;
        let directions = |id| report.direction_id.zip(id).is_none_or(|(ours, its)| ours == its);
        let patterns = timetable.patterns(report.route_id.as_deref()?);
        let fitting = patterns.filter(|it| directions(it.direction_id)).filter_map(|pattern| {
            let trips = if pattern.timed_trips.is_empty() {
                &pattern.repeated_trips
            } else {
                &pattern.timed_trips
            };
            let (id, trip) = timetable.trips.get_index(trips[trips.len() / 2] as usize)?;
            let journey = Journey::new(timetable, trip, self.clues.time);
            let passes = journey.passes(report.location);
            let ahead = passes.iter().filter(|pass| pass.along < journey.entry(journey.last()));
            let cost = ahead.map(|pass| self.clues.cost(&journey, pass)).reduce(f64::min)?;
            Some((cost - 5.0 * (pattern.trip_count() as f64).ln(), id, trip))
        });
        let (_, id, trip) = fitting.min_by(|a, b| a.0.total_cmp(&b.0))?;
        Some(self.instances(timetable, trip, Some(id)))
    }
}

/// The kind and start of a repeated trip that leaves at about `start`, and the seconds by which
/// that is outside the hours of its service.
fn repeat(trip: &Trip, start: i32, is_guessed: bool) -> Option<(Kind, i32, i32)> {
    let options = trip.frequencies.iter().map(|frequency| {
        let within = start.clamp(frequency.from, frequency.until - 1);
        if !frequency.is_exact {
            return ((start - within).abs(), Kind::Unscheduled, start);
        }
        // Vehicles are late more often than early.
        let lead = frequency.headway / if is_guessed { 3 } else { 2 };
        let latest = (within + lead).min(frequency.until - 1);
        let due = latest - (latest - frequency.from) % frequency.headway;
        ((start - due).abs(), Kind::Repeated, due)
    });
    options.min_by_key(|(astray, ..)| *astray).map(|(astray, kind, start)| (kind, start, astray))
}
