//! The share of reports whose trip the timetable does not have. When it rises, the agency has
//! probably changed its timetable.

use super::editions::Tally;

/// What a snapshot's weight is multiplied by with each later one.
const FADING: f64 = 0.7;

/// Many feeds always have some unknown trips. This much more than usual is a rise.
const RISE: f64 = 0.1;

/// This share is too high however long it lasts.
const ALWAYS_HIGH: f64 = 0.5;

/// A share that is high stays so until it has fallen this much below the limit.
const HYSTERESIS: f64 = 0.03;

/// The usual share is the lowest one seen, and creeps up so that a lasting one becomes usual.
const CREEP_PER_MILLISECOND: f64 = 0.05 / 86_400_000.0;

/// With fewer reports, such as at night, one odd vehicle would be a rise.
const FEWEST_FOR_A_RISE: u64 = 15;

#[derive(Default)]
pub(super) struct UnknownTrips {
    unknown: f64,
    all: f64,
    /// With its time in epoch milliseconds.
    usual: Option<(f64, i64)>,
    pub is_high: bool,
}

impl UnknownTrips {
    pub fn add(&mut self, tally: Tally, now: i64) {
        let reports = tally.known + tally.unknown;
        if reports == 0 {
            return;
        }
        self.unknown = self.unknown * FADING + tally.unknown as f64;
        self.all = self.all * FADING + reports as f64;
        let (share, mut limit) = (self.unknown / self.all, ALWAYS_HIGH);
        if reports >= FEWEST_FOR_A_RISE {
            let (usual, since) = self.usual.unwrap_or((share, now));
            let usual = share.min(usual + (now - since).max(0) as f64 * CREEP_PER_MILLISECOND);
            (self.usual, limit) = (Some((usual, now)), limit.min(usual + RISE));
        }
        self.is_high = share >= limit - if self.is_high { HYSTERESIS } else { 0.0 };
    }

    /// Over the last few snapshots. `None` before any report has named a trip.
    pub fn share(&self) -> Option<f64> {
        (self.all > 0.0).then(|| self.unknown / self.all)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether the share is high after each stretch of `(hours, known, unknown)`.
    fn verdicts(stretches: &[(i64, u64, u64)]) -> Vec<bool> {
        let (mut trips, mut now) = (UnknownTrips::default(), 0);
        let verdict = |&(hours, known, unknown): &(i64, u64, u64)| {
            for _ in 0..hours * 120 {
                now += 30_000;
                trips.add(Tally { known, unknown }, now);
            }
            trips.is_high
        };
        stretches.iter().map(verdict).collect()
    }

    #[test]
    fn a_rise_is_reported_until_it_ends_or_has_become_usual() {
        let days = [(1, 100, 0), (1, 79, 21), (1, 99, 1), (24, 79, 21), (72, 79, 21)];
        assert_eq!(verdicts(&days), [false, true, false, true, false]);
    }

    #[test]
    fn a_steady_share_or_a_quiet_night_is_no_rise_but_a_majority_is_always_high() {
        assert_eq!(verdicts(&[(1, 77, 23), (1, 4, 0), (1, 3, 2), (1, 77, 23)]), [false; 4]);
        assert_eq!(verdicts(&[(500, 40, 60), (1, 0, 0), (1, 0, 3)]), [true; 3]);
    }
}
