//! Works out the [`Progress`] of one feed from its snapshots.

use std::time::Instant;

use rtd_model::{LONGEST_UNBROKEN_STEP, Progress};

use crate::Snapshot;
use crate::clock::TOLERANCE;

/// When this many vehicles all stop reporting at once, the cause is the feed or the end of service.
const SMALLEST_FLEET: usize = 3;

#[derive(Default)]
pub(crate) struct Progression {
    last: Progress,
    newest: Option<Newest>,
    /// The first serial, and when it was given out.
    first: Option<(i64, Instant)>,
}

/// The newest report so far.
#[derive(Clone, Copy)]
struct Newest {
    timestamp: i64,
    /// The time and the size of the snapshot that first had it.
    seen_at: i64,
    vehicles: usize,
}

impl Progression {
    /// Taking a snapshot twice changes only the serial.
    pub fn step(&mut self, snapshot: &Snapshot, now: i64) -> Progress {
        let last = self.last;
        let time = snapshot.time.map_or(last.time, |time| self.confirmed(time, snapshot));
        let is_frozen = self.newest.zip(snapshot.time).is_some_and(|(newest, time)| {
            newest.vehicles >= SMALLEST_FLEET && time - newest.seen_at > LONGEST_UNBROKEN_STEP
        });
        let is_first = last.time == 0;
        let is_break = !is_first && (is_frozen || (time - last.time).abs() > LONGEST_UNBROKEN_STEP);
        // A wall clock that jumped ahead for a moment would leave the next process's serials behind.
        let (first, since) = *self.first.get_or_insert_with(|| (now * 1000, Instant::now()));
        self.last = Progress {
            format: Progress::FORMAT,
            serial: (last.serial + 1).max(first + since.elapsed().as_micros() as i64),
            time,
            unbroken_since: if is_first || is_break { time } else { last.unbroken_since },
            has_seen_break: last.has_seen_break || is_break,
            is_end: snapshot.is_end,
        };
        self.last
    }

    /// A header that runs ahead of the vehicles would make all their reports late. So the time is
    /// close to the newest report, and goes on with the header only while no newer one comes.
    fn confirmed(&mut self, time: i64, snapshot: &Snapshot) -> i64 {
        let newest = snapshot.positions.iter().map(|position| position.timestamp).max();
        if newest > self.newest.map(|newest| newest.timestamp) {
            let vehicles = snapshot.positions.len();
            self.newest = newest.map(|timestamp| Newest { timestamp, seen_at: time, vehicles });
        }
        let lead = self.newest.map_or(0, |newest| newest.seen_at - newest.timestamp - TOLERANCE);
        time - lead.max(0)
    }
}

#[cfg(test)]
mod tests {
    use rtd_model::BusPositionFeed;

    use super::*;

    /// The time and the start of its unbroken stretch, after each header with its report, in minutes.
    fn steps(snapshots: &[(i64, Option<i64>)]) -> Vec<(i64, i64)> {
        const MINUTE: i64 = 60_000;
        let mut progression = Progression::default();
        let step = |&(header, report): &(i64, Option<i64>)| {
            let report =
                report.map(|at| BusPositionFeed { timestamp: at * MINUTE, ..Default::default() });
            let (time, positions) = (Some(header * MINUTE), Vec::from_iter(report));
            let progress = progression.step(&Snapshot { time, positions, ..Default::default() }, 0);
            (progress.time / MINUTE, progress.unbroken_since / MINUTE)
        };
        snapshots.iter().map(step).collect()
    }

    #[test]
    fn time_goes_on_while_vehicles_are_stale_or_gone_and_notes_a_break() {
        let snapshots = [(100, Some(99)), (110, Some(99)), (120, None), (131, Some(131))];
        assert_eq!(steps(&snapshots), [(100, 100), (110, 100), (120, 100), (131, 131)]);
    }

    #[test]
    fn serials_rise_and_do_not_follow_a_clock_that_jumps() {
        const DAY: i64 = 86_400_000;
        let mut progression = Progression::default();
        let serials = [5, 9, 1].map(|day| progression.step(&Snapshot::end(), day * DAY).serial);
        assert!(serials.is_sorted_by(|one, next| one < next));
        assert_eq!(serials.map(|serial| serial / 1000 / DAY), [5; 3]);
    }

    #[test]
    fn a_header_that_is_fast_does_not_leave_the_vehicles_behind() {
        let snapshots = [(160, Some(100)), (161, Some(101)), (170, None)];
        assert_eq!(steps(&snapshots), [(105, 105), (106, 105), (115, 105)]);
    }
}
