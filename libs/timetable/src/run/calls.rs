//! Finds when a vehicle entered and left each stop's zone, between the reports either side.

use serde::{Deserialize, Serialize};

use super::records::Recorder;
use crate::halt::Halt;
use crate::journey::{Journey, after, seconds};

/// No time is estimated between reports that are further apart than this.
const MAX_GAP_SECONDS: f64 = 330.0;
/// The least speed, in metres a second, at which a vehicle is taken to leave or reach a terminal.
const CRAWL: f64 = 4.0;

/// A time and a distance along.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Fix {
    pub time: i64,
    pub along: f64,
}

/// How a vehicle got from one fix to the next.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Link {
    Driven,
    Detour,
    Unseen,
}

/// An estimated instant, and the times of the reports either side of it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Crossing {
    pub time: i64,
    pub reports: (i64, i64),
}

/// What was seen of a vehicle at one stop.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Call {
    pub arrival: Option<Crossing>,
    pub departure: Option<Crossing>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Calls {
    pub fix: Fix,
    /// The first stop that has no visit yet.
    next: u32,
    visits: u32,
    /// Its arrival at that stop, if it is there.
    arrival: Option<Crossing>,
    /// Its arrival at the stop before, if that was seen, and its departure.
    behind: Option<(Option<i64>, i64)>,
    halt: Halt,
    /// The report before that halt, if the way from there was seen.
    reached_halt: Option<i64>,
    pub started: Option<i64>,
    pub ended: Option<i64>,
}

impl Calls {
    pub(super) fn new(journey: &Journey, fix: Fix) -> Self {
        let next =
            if fix.along <= journey.exit(0) { 0 } else { journey.stop_ahead(fix.along) as u32 };
        let (arrival, behind, halt, reached_halt) = (None, None, Halt::default(), None);
        Self {
            fix,
            next,
            visits: 0,
            arrival,
            behind,
            halt,
            reached_halt,
            started: None,
            ended: None,
        }
    }

    /// When it reached the stop that it is at.
    pub fn arrived(&self) -> Option<i64> {
        self.arrival.map(|arrival| arrival.time)
    }

    pub(super) fn advance(&mut self, fix: Fix, link: Link, recorder: &mut Recorder) {
        let journey = recorder.journey;
        let (from, to) = (self.fix, Fix { along: fix.along.max(self.fix.along), ..fix });
        self.fix = to;
        let is_seen = link == Link::Driven && seconds(from.time, to.time) <= MAX_GAP_SECONDS;
        let way = is_seen.then(|| Way::new(journey, from, to));
        let crossing = |along| {
            way.map(|way| Crossing { time: way.time_at(along), reports: (from.time, to.time) })
        };

        let parked = self.halt.parked_since(journey, to.time, to.along);
        if let Some(time) =
            parked.filter(|_| self.next as usize == journey.last() && self.reached_halt.is_some())
        {
            let reports = (self.reached_halt.unwrap_or(time), time);
            self.arrive(Some(Crossing { time, reports }), recorder);
            return self.visit(None, false, recorder);
        }
        if self.halt.began_at(to.time) {
            self.reached_halt = is_seen.then_some(from.time);
        }

        for stop in self.next as usize..=journey.last() {
            let entry = journey.entry(stop);
            if to.along < entry {
                break;
            }
            if stop > 0 && from.along < entry {
                let line = if stop == journey.last() { to_arrive(journey) } else { entry };
                self.arrive(crossing(line), recorder);
            }
            let departure = match stop {
                _ if stop == journey.last() => None,
                _ if to.along <= journey.exit(stop) => break,
                0 => crossing(f64::MIN),
                _ => crossing(journey.exit(stop)),
            };
            let was_there =
                from.along >= entry || to.along <= journey.exit(stop) || stop == journey.last();
            self.visit(departure, link == Link::Detour && !was_there, recorder);
        }
        if !is_seen {
            self.behind = None;
        }
    }

    /// Gives the stop at which the vehicle was last seen its visit.
    pub(super) fn close(&mut self, recorder: &mut Recorder) {
        if self.arrival.is_some() {
            self.visit(None, false, recorder);
        }
    }

    pub(super) fn is_done(&self, journey: &Journey) -> bool {
        self.next as usize > journey.last()
    }

    fn arrive(&mut self, arrival: Option<Crossing>, recorder: &mut Recorder) {
        self.arrival = arrival;
        if let (Some(behind), Some(arrival)) = (self.behind, arrival) {
            recorder.segment(self.next as usize - 1, behind, arrival.time, self.fix.time);
        }
    }

    fn visit(&mut self, departure: Option<Crossing>, is_skipped: bool, recorder: &mut Recorder) {
        let (stop, call) = (self.next as usize, Call { arrival: self.arrival.take(), departure });
        let (arrival, departure) = (call.arrival.map(|it| it.time), departure.map(|it| it.time));
        (self.next, self.visits) = (self.next + 1, self.visits + 1);
        self.behind = departure.map(|departure| (arrival, departure));
        if stop == 0 {
            self.started = departure;
        } else if stop == recorder.journey.last() {
            self.ended = arrival;
        }
        recorder.visit(stop, self.visits, call, is_skipped, self.fix.time);
    }
}

/// A vehicle's way between two fixes, which is at a steady speed but for standing at a terminal.
#[derive(Clone, Copy)]
struct Way {
    from: Fix,
    to: Fix,
}

impl Way {
    fn new(journey: &Journey, mut from: Fix, mut to: Fix) -> Self {
        let driving = |from: f64, to: f64| {
            let (meters, due) =
                ((to - from).max(0.0), journey.seconds_to(to) - journey.seconds_to(from));
            due.clamp(meters / journey.mode.cruise, meters / CRAWL)
        };
        let is_leaving = from.along <= journey.exit(0);
        let is_arriving = to.along >= journey.entry(journey.last());
        if is_leaving && !is_arriving {
            from.time =
                after(to.time, -driving(from.along.max(journey.along(0)), to.along)).max(from.time);
        } else if is_arriving {
            to.time = after(from.time, driving(from.along, to.along)).min(to.time);
        }
        Self { from, to }
    }

    fn time_at(self, along: f64) -> i64 {
        let Self { from, to } = self;
        let share =
            (along.max(from.along) - from.along) / (to.along - from.along).max(f64::MIN_POSITIVE);
        after(from.time, seconds(from.time, to.time) * share.min(1.0))
    }
}

/// Where the arrival at the last stop is timed, if the vehicle gets that far: as near as at others.
fn to_arrive(journey: &Journey) -> f64 {
    journey.entry(journey.last()).max(journey.along(journey.last()) - journey.mode.stop_zone)
}
