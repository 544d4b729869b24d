//! Marks predictions against the arrivals that followed, beside "timetable plus current delay".

use std::collections::{HashMap, VecDeque};
use std::fmt;

use rtd_model::{StopVisit, TripUpdate, keyed};

use crate::journey::{after, seconds};

/// The ETA Accuracy Benchmark. For a vehicle that was really fewer than so many seconds away: how
/// many seconds early, and how many late, it may come.
const BANDS: [(f64, f64, f64); 4] =
    [(180.0, 30.0, 90.0), (360.0, 60.0, 150.0), (600.0, 60.0, 210.0), (900.0, 90.0, 270.0)];
/// The last band, and time for a vehicle to leave the stop, which is when its visit is written.
const KEPT_SECONDS: f64 = 1800.0;
/// Of a vehicle's updates that are closer than this, only the first is marked.
const SAMPLING_SECONDS: f64 = 10.0;
/// At twelve bytes each. While so many are waiting, new updates are passed over.
const MAX_PENDING_STOPS: usize = 8_000_000;

/// Give it updates and visits in the order in which they were made.
#[derive(Debug, Default)]
pub struct Scorecard {
    /// For each vehicle, oldest first.
    pending: HashMap<String, VecDeque<Pending>>,
    pending_stops: usize,
    swept_at: i64,
    samples: [u64; BANDS.len()],
    ours: Tally,
    baseline: Tally,
}

#[derive(Debug)]
struct Pending {
    made_at: i64,
    trip_id: String,
    /// Each stop's sequence, and the seconds to it by the prediction and by the baseline.
    stops: Box<[(u32, f32, f32)]>,
}

#[derive(Debug, Default)]
struct Tally {
    hits: [u64; BANDS.len()],
    error_seconds: f64,
}

/// Two ways of predicting, marked on the same samples.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Score {
    /// Pairs of a prediction and an arrival within 15 minutes of it.
    pub samples: u64,
    pub predictions: Accuracy,
    /// The scheduled arrival plus the delay at the report, but never before the report. A vehicle
    /// that waits to start is not early.
    pub baseline: Accuracy,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Accuracy {
    /// The mean of the bands' shares of accurate predictions, from 0 to 100. A band without
    /// samples is left out.
    pub percent: f64,
    pub mean_error_seconds: f64,
}

impl Scorecard {
    /// An update without a delay has no baseline, and is passed over.
    pub fn add_update(&mut self, update: &TripUpdate) {
        let (now, Some(delay)) = (update.timestamp, update.delay_seconds) else { return };
        if seconds(self.swept_at, now).abs() > KEPT_SECONDS {
            self.sweep(now);
        }
        if self.pending_stops >= MAX_PENDING_STOPS {
            return;
        }
        let pending =
            self.pending.entry(keyed(update.feed.as_deref(), &update.vehicle_id)).or_default();
        while let Some(old) = pending.pop_front_if(|old| seconds(old.made_at, now) > KEPT_SECONDS) {
            self.pending_stops -= old.stops.len();
        }
        if pending.back().is_some_and(|last| seconds(last.made_at, now) < SAMPLING_SECONDS) {
            return;
        }
        let stops = update.stops.iter().filter_map(|stop| {
            let baseline = seconds(now, after(stop.scheduled_time?, delay)).max(0.0);
            Some((
                stop.stop_sequence.try_into().ok()?,
                seconds(now, stop.arrival_time) as f32,
                baseline as f32,
            ))
        });
        let stops: Box<[_]> = stops.collect();
        self.pending_stops += stops.len();
        pending.push_back(Pending { made_at: now, trip_id: update.trip_id.clone(), stops });
    }

    pub fn add_visit(&mut self, visit: &StopVisit) {
        let vehicle = keyed(visit.feed.as_deref(), &visit.vehicle_id);
        let (Some(arrival), Some(pending)) =
            (visit.actual_arrival_time, self.pending.get(&vehicle))
        else {
            return;
        };

        for made in
            pending.iter().filter(|made| Some(&made.trip_id) == visit.trip_id_scheduled.as_ref())
        {
            let away = seconds(made.made_at, arrival);
            let band = BANDS.iter().position(|(within, ..)| (0.0..*within).contains(&away));
            let stop =
                made.stops.iter().find(|stop| Some(stop.0.into()) == visit.scheduled_stop_sequence);
            if let (Some(band), Some(&(_, ours, baseline))) = (band, stop) {
                self.samples[band] += 1;
                self.ours.add(band, away - f64::from(ours));
                self.baseline.add(band, away - f64::from(baseline));
            }
        }
    }

    /// `None` without a sample.
    pub fn score(&self) -> Option<Score> {
        let samples = self.samples.iter().sum();
        let accuracy = |tally: &Tally| {
            let bands = tally.hits.iter().zip(self.samples).filter(|(_, samples)| *samples > 0);
            let shares: Vec<_> =
                bands.map(|(hits, samples)| *hits as f64 / samples as f64).collect();
            Accuracy {
                percent: 100.0 * shares.iter().sum::<f64>() / shares.len() as f64,
                mean_error_seconds: tally.error_seconds / samples as f64,
            }
        };
        (samples > 0).then(|| Score {
            samples,
            predictions: accuracy(&self.ours),
            baseline: accuracy(&self.baseline),
        })
    }

    /// Forgets the vehicles that have gone.
    fn sweep(&mut self, now: i64) {
        let is_recent = |last: &Pending| seconds(last.made_at, now) <= KEPT_SECONDS;
        self.pending.retain(|_, pending| pending.back().is_some_and(is_recent));
        self.pending_stops = self.pending.values().flatten().map(|made| made.stops.len()).sum();
        self.swept_at = now;
    }
}

impl Tally {
    fn add(&mut self, band: usize, late: f64) {
        let (_, most_early, most_late) = BANDS[band];
        self.hits[band] += u64::from((-most_early..=most_late).contains(&late));
        self.error_seconds += late.abs();
    }
}

impl fmt::Display for Accuracy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.1}%, mean error {:.0} s", self.percent, self.mean_error_seconds)
    }
}
