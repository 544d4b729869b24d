//! Keeps the partitions of a topic close together in time while they have a backlog.
//!
//! Whatever is behind a repartition waits for the slowest partition, and has to keep all that the
//! others bring meanwhile. So one that is ahead rests. This only decides the pace, never a result.

use std::time::Duration;

/// How many records a partition may read while it is ahead, at first and at most.
const LEAD: (u64, u64) = (1000, 256_000);
/// However far ahead it is, it gets about one of this many parts of an equal share.
const LEAST_SHARE: u64 = 32;
/// After this long without a wait, the lead is halved.
const CALM: Duration = Duration::from_secs(2);

/// One partition's part in it.
#[derive(Default)]
pub(super) struct Pace {
    /// Whether it has a backlog and room for more of it.
    pub is_behind: bool,
    /// The Kafka timestamp of the last record received.
    time: i64,
    received: u64,
    /// Its own count when it last woke or was the slowest.
    lead_from: u64,
    /// The count of all partitions when its rest began.
    resting_since: Option<u64>,
}

impl Pace {
    pub fn note(&mut self, timestamp: i64) {
        self.time = timestamp;
        self.received += 1;
    }

    pub fn time(&self) -> i64 {
        self.time
    }

    pub fn is_resting(&self) -> bool {
        self.resting_since.is_some()
    }
}

/// The partitions of one topic.
#[derive(Default)]
pub(super) struct Alignment {
    /// How often the lead has been doubled.
    doublings: u32,
    /// On the clock's uptime.
    changed_at: Duration,
}

impl Alignment {
    /// `is_starved` says that the worker has had to wait for records. The slowest partition may be
    /// unreadable, or its broker may be answering an older fetch, and the others can fill that time.
    pub fn advance(&mut self, now: Duration, is_starved: bool, paces: &mut [&mut Pace]) {
        if is_starved && paces.iter().any(|pace| pace.is_resting()) {
            (self.doublings, self.changed_at) =
                (self.doublings + u32::from(self.lead() < LEAD.1), now);
        } else if now - self.changed_at >= CALM {
            (self.doublings, self.changed_at) = (self.doublings.saturating_sub(1), now);
        }
        let behind = || paces.iter().filter(|pace| pace.is_behind);
        let slowest = behind().map(|pace| pace.time).min().unwrap_or(i64::MAX);
        let awake = behind().filter(|pace| !pace.is_resting()).map(|pace| pace.time).min();
        let received = paces.iter().map(|pace| pace.received).sum::<u64>();
        let longest_rest = self.lead() * LEAST_SHARE * paces.len() as u64;
        for pace in paces {
            let goes_on = match pace.resting_since {
                Some(since) => {
                    pace.time <= awake.unwrap_or(slowest)
                        || received.abs_diff(since) >= longest_rest
                }
                None => !pace.is_behind || pace.time <= slowest,
            };
            if goes_on || is_starved {
                (pace.resting_since, pace.lead_from) = (None, pace.received);
            } else if pace.received - pace.lead_from >= self.lead() {
                pace.resting_since.get_or_insert(received);
            }
        }
    }

    fn lead(&self) -> u64 {
        LEAD.0 << self.doublings
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STEPS: u64 = 3000;
    const RECORDS: u64 = STEPS * 500;

    /// Each step, the first partition that is awake gives 500 records, which are `gaps` apart. A gap
    /// of 0 is for one that cannot be read. Gives the widest spread of times, and the counts.
    fn read(gaps: [i64; 3]) -> (i64, [u64; 3]) {
        let mut paces = gaps.map(|_| Pace { is_behind: true, ..Pace::default() });
        let (mut alignment, mut widest) = (Alignment::default(), 0);
        for step in 0..STEPS {
            let mut readable = paces.iter_mut().zip(gaps).filter(|(_, gap)| *gap > 0);
            let served = readable.find(|(pace, _)| !pace.is_resting());
            let is_starved = served.is_none();
            if let Some((pace, gap)) = served {
                (0..500).for_each(|_| pace.note(pace.time + gap));
            }
            alignment.advance(Duration::from_millis(step), is_starved, &mut paces.each_mut());
            let times = paces.each_ref().map(Pace::time);
            widest = widest.max(times.iter().max().unwrap() - times.iter().min().unwrap());
        }
        (widest, paces.map(|pace| pace.received))
    }

    #[test]
    fn partitions_of_different_density_stay_close_and_the_worker_never_waits() {
        let (widest, counts) = read([1, 3, 2]);
        assert!(widest <= 6 * LEAD.0 as i64, "{widest}");
        assert_eq!(counts.iter().sum::<u64>(), RECORDS);
    }

    #[test]
    fn one_that_is_far_ahead_still_gets_a_share() {
        let (_, counts) = read([1000, 1, 1]);
        assert!(counts[0] > RECORDS / (4 * LEAST_SHARE), "{counts:?}");
    }

    #[test]
    fn one_that_cannot_be_read_hardly_holds_the_others_up() {
        let (_, counts) = read([0, 1, 1]);
        assert!(counts.iter().sum::<u64>() > RECORDS * 99 / 100, "{counts:?}");
        assert!(counts[1].min(counts[2]) > RECORDS / 3, "{counts:?}");
    }
}
