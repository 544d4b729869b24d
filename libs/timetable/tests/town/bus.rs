//! A bus whose every move is known, and what the library makes of its reports.

use rtd_model::{BusPositionFeed, Match, StopVisit, TripUpdate};
use rtd_timetable::{Findings, Followed, Phase};

use crate::gtfs::{Gtfs, Place, at, places};
use crate::job::Job;

/// Epoch milliseconds of a time in Denver, on 10 June 2026 unless it has a date and an offset.
pub fn time(text: &str) -> i64 {
    let text = if text.contains('T') { text.to_owned() } else { format!("2026-06-10T{text}-06") };
    text.parse::<jiff::Timestamp>().unwrap().as_millisecond()
}

/// It reports at once, and then every 20 s.
#[derive(Clone)]
pub struct Bus {
    pub reports: Vec<BusPositionFeed>,
    next: BusPositionFeed,
    now: i64,
    place: Place,
    speed: f64,
}

impl Bus {
    pub fn on(trip: &str, start: &str, place: Place) -> Self {
        let (now, trip_id) = (time(start), Some(trip.to_owned()));
        let next =
            BusPositionFeed { id: "bus".into(), timestamp: now, trip_id, ..Default::default() };
        Self { reports: Vec::new(), next, now, place, speed: 10.0 }
    }

    /// Changes what the reports to come say.
    pub fn saying(mut self, change: impl FnOnce(&mut BusPositionFeed)) -> Self {
        change(&mut self.next);
        self
    }

    pub fn then_on(self, trip: &str) -> Self {
        self.saying(|report| report.trip_id = Some(trip.to_owned()).filter(|it| !it.is_empty()))
    }

    pub fn at_speed(self, speed: f64) -> Self {
        Self { speed, ..self }
    }

    pub fn stands(self, seconds: i64) -> Self {
        let place = self.place;
        self.moves(place, seconds * 1000)
    }

    pub fn drives(self, to: Place) -> Self {
        let millis = (to.0 - self.place.0).hypot(to.1 - self.place.1) / self.speed * 1000.0;
        self.moves(to, millis.round() as i64)
    }

    /// Through these stops, without halting.
    pub fn passes(self, stops: &str) -> Self {
        places(stops).into_iter().fold(self, Self::drives)
    }

    fn moves(mut self, to: Place, millis: i64) -> Self {
        while self.next.timestamp <= self.now + millis {
            let share = (self.next.timestamp - self.now) as f64 / millis.max(1) as f64;
            let between = |from: f64, to: f64| from + (to - from) * share;
            self.next.location = at((between(self.place.0, to.0), between(self.place.1, to.1)));
            self.reports.push(self.next.clone());
            self.next.timestamp += 20_000;
        }
        Self { now: self.now + millis, place: to, ..self }
    }

    pub fn in_town(self) -> Seen {
        self.in_(&Gtfs::town())
    }

    pub fn in_(self, gtfs: &Gtfs) -> Seen {
        Seen::of(&mut Job::new(vec![gtfs.load()]), &self.reports)
    }
}

pub struct Seen {
    pub followed: Vec<Followed>,
    pub updates: Vec<Option<TripUpdate>>,
    pub found: Findings,
}

impl Seen {
    pub fn of(job: &mut Job, reports: &[BusPositionFeed]) -> Self {
        let (followed, updates) = reports.iter().map(|report| job.take(report)).unzip();
        job.finish();
        Self { followed, updates, found: std::mem::take(&mut job.findings) }
    }

    pub fn visits(&self) -> Vec<&StopVisit> {
        self.found.visits.iter().map(|visit| &visit.record).collect()
    }

    /// The stops visited, in lower case where no time is known.
    pub fn stops(&self) -> String {
        let name =
            |visit: &&StopVisit| match visit.actual_arrival_time.or(visit.actual_departure_time) {
                Some(_) => visit.stop_id.clone(),
                None => visit.stop_id.to_lowercase(),
            };
        self.visits().iter().map(name).collect()
    }

    pub fn count(&self, matching: Match) -> usize {
        self.followed.iter().filter(|it| it.matching == matching).count()
    }

    /// The reports that are off route in mid-trip.
    pub fn detoured(&self) -> usize {
        let placements = self.followed.iter().filter_map(|it| it.placement.as_ref());
        placements.filter(|it| !it.is_on_route && it.phase == Phase::UnderWay).count()
    }

    pub fn meters(&self) -> f64 {
        self.followed.iter().filter_map(|it| it.meters).sum()
    }

    /// Every visit that has a delay has about this one.
    #[track_caller]
    pub fn assert_delay(&self, seconds: f64) {
        let delays: Vec<_> = self.visits().iter().filter_map(|it| it.delay_seconds).collect();
        assert!(
            !delays.is_empty() && delays.iter().all(|it| (it - seconds).abs() <= 7.0),
            "{delays:?}"
        );
    }
}

#[track_caller]
pub fn assert_near(instant: impl Into<Option<i64>>, wanted: &str, seconds: i64) {
    let late = instant.into().expect("there is a time") - time(wanted);
    assert!(late.abs() <= seconds * 1000, "{} s after {wanted}", late / 1000);
}
