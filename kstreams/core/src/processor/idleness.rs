//! Carries idle sources along with the others.
//!
//! A source is idle when its time has stood still for the idle timeout and it has no backlog. It is
//! then carried to where the slowest busy source is, or to the furthest one if all are idle. No
//! time is made up: while the whole input pauses, the windows that it has not passed stay open.

/// One source partition's part in a group of clocks that meet.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reading {
    pub time: i64,
    pub floor: i64,
    pub has_backlog: bool,
}

pub(crate) struct Idleness {
    timeout: i64,
    /// A producer's records reach different partitions at slightly different moments. So a source
    /// is carried only to where the others were this long ago.
    confirmation: i64,
    /// For each source: its time, and since when it has had it.
    unmoved: Vec<(i64, i64)>,
    was_all_idle: bool,
    /// A time to carry the idle sources to, and when it was seen.
    candidate: Option<(i64, i64)>,
}

impl Idleness {
    pub fn new(timeout: i64, confirmation: i64) -> Self {
        Self { timeout, confirmation, unmoved: Vec::new(), was_all_idle: false, candidate: None }
    }

    /// The sources to carry forward, by their index in `readings`, each with its new floor.
    pub fn observe(&mut self, readings: &[Reading], now: i64) -> Vec<(usize, i64)> {
        let has_moved = |(reading, (time, _)): (&Reading, &(i64, i64))| reading.time != *time;
        // When input comes back after a pause, every source gets the whole timeout to show up.
        if self.unmoved.len() != readings.len()
            || (self.was_all_idle && readings.iter().zip(&self.unmoved).any(has_moved))
        {
            self.unmoved = readings.iter().map(|reading| (reading.time, now)).collect();
            self.was_all_idle = false;
        }
        for (reading, unmoved) in readings.iter().zip(&mut self.unmoved) {
            if reading.time != unmoved.0 {
                *unmoved = (reading.time, now);
            }
        }
        let is_idle = |&index: &usize| {
            !readings[index].has_backlog && now - self.unmoved[index].1 >= self.timeout
        };
        let (idle, busy): (Vec<_>, Vec<_>) = (0..readings.len()).partition(is_idle);
        self.was_all_idle |= busy.is_empty();

        let time = |&index: &usize| readings[index].time.max(readings[index].floor);
        let Some(target) = busy.iter().map(time).min().or_else(|| idle.iter().map(time).max())
        else {
            return Vec::new();
        };
        let (earlier, seen_at) = *self.candidate.get_or_insert((target, now));
        if now - seen_at < self.confirmation {
            return Vec::new();
        }
        self.candidate = Some((target, now));
        let floor = if self.confirmation == 0 { target } else { earlier.min(target) };
        idle.into_iter().filter(|index| time(index) < floor).map(|index| (index, floor)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn readings(times: &[i64]) -> Vec<Reading> {
        times.iter().map(|&time| Reading { time, floor: -1, has_backlog: false }).collect()
    }

    #[test]
    fn an_idle_source_follows_the_slowest_busy_one_as_it_was_a_moment_ago() {
        let mut idleness = Idleness::new(60, 2);
        assert_eq!(idleness.observe(&readings(&[5, 100, 200]), 0), []);
        assert_eq!(idleness.observe(&readings(&[5, 110, 210]), 59), []);
        assert_eq!(idleness.observe(&readings(&[5, 120, 220]), 61), []);
        assert_eq!(idleness.observe(&readings(&[5, 130, 230]), 63), [(0, 120)]);
    }

    #[test]
    fn a_source_with_a_backlog_is_never_idle() {
        let (mut idleness, mut stuck) = (Idleness::new(60, 0), readings(&[5, 100]));
        stuck[0].has_backlog = true;
        assert!([0, 100, 1000].iter().all(|&now| idleness.observe(&stuck, now).is_empty()));
    }

    #[test]
    fn a_pause_makes_up_no_time_and_gives_every_source_a_new_timeout() {
        let mut idleness = Idleness::new(60, 0);
        idleness.observe(&readings(&[5, 100]), 0);
        assert_eq!(idleness.observe(&readings(&[5, 100]), 500), [(0, 100)]);
        assert_eq!(idleness.observe(&readings(&[5, 900]), 510), []);
        assert_eq!(idleness.observe(&readings(&[5, 910]), 570), [(0, 910)]);
    }
}
