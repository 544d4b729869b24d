//! When a timetable is next read.

use std::time::{Duration, Instant};

use rtd_service::Backoff;
use rtd_shelf::Unavailable;

use super::origin::Failure;

const FIRST_RETRY: Duration = Duration::from_secs(5);
const LONGEST_RETRY: Duration = Duration::from_secs(900);

/// Kafka is the user's own, and a replay may be waiting for it.
const FIRST_SHELF_RETRY: Duration = Duration::from_secs(1);
const LONGEST_SHELF_RETRY: Duration = Duration::from_secs(60);

/// The least time between a reading and one that unknown trips ask for.
const FIRST_HURRY: Duration = Duration::from_secs(120);

pub(super) struct Pace {
    refresh: Duration,
    /// When the last attempt ended, and the pause after it.
    last: Option<(Instant, Duration)>,
    retry: Backoff,
    shelf_retry: Backoff,
    /// The shorter pause while trips are unknown. `None` after a failure, whose pause holds.
    hurry: Option<Duration>,
}

impl Pace {
    pub fn new(refresh: Duration) -> Self {
        let backoff =
            |first: Duration, most: Duration| Backoff::new(first.min(refresh), most.min(refresh));
        Self {
            refresh,
            last: None,
            retry: backoff(FIRST_RETRY, LONGEST_RETRY),
            shelf_retry: backoff(FIRST_SHELF_RETRY, LONGEST_SHELF_RETRY),
            hurry: None,
        }
    }

    pub fn is_due(&self, now: Instant, are_trips_unknown: bool) -> bool {
        self.last.is_none_or(|(ended, pause)| {
            let hurry = self.hurry.filter(|_| are_trips_unknown);
            now.duration_since(ended) >= hurry.map_or(pause, |hurry| hurry.min(pause))
        })
    }

    pub fn succeeded(&mut self, now: Instant, are_trips_unknown: bool) {
        self.retry.reset();
        self.shelf_retry.reset();
        let longer = self.hurry.filter(|_| are_trips_unknown).map(|it| it.saturating_mul(2));
        (self.last, self.hurry) = (Some((now, self.refresh)), longer.or(Some(FIRST_HURRY)));
    }

    pub fn failed(&mut self, now: Instant, failure: &Failure) {
        let pause = match failure {
            Failure::Shelf(Unavailable::Away(_)) => self.shelf_retry.next_delay(),
            // Each attempt to write may cost the agency a download.
            Failure::Shelf(_) => self.retry.next_delay(),
            Failure::Origin { retry_after, .. } => {
                self.retry.next_delay().max(retry_after.unwrap_or_default())
            }
        };
        (self.last, self.hurry) = (Some((now, pause)), None);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The minutes of the attempts in the first three hours.
    fn attempts(is_unknown: impl Fn(u64) -> bool, failure: Option<Failure>) -> Vec<u64> {
        let (start, mut pace) = (Instant::now(), Pace::new(Duration::from_secs(3600)));
        let attempt = |&minute: &u64| {
            let now = start + Duration::from_secs(minute * 60);
            let is_due = pace.is_due(now, is_unknown(minute));
            match &failure {
                Some(failure) if is_due => pace.failed(now, failure),
                None if is_due => pace.succeeded(now, is_unknown(minute)),
                _ => {}
            }
            is_due
        };
        (0..180).filter(attempt).collect()
    }

    #[test]
    fn unknown_trips_bring_readings_forward_but_ever_less() {
        assert_eq!(attempts(|_| false, None), [0, 60, 120]);
        assert_eq!(attempts(|minute| minute >= 10, None), [0, 10, 14, 22, 38, 70, 130]);
    }

    #[test]
    fn a_failing_server_is_spared_whatever_the_trips() {
        for failure in [Failure::of_origin("down"), Unavailable::Failed("no rights".into()).into()]
        {
            let minutes = attempts(|_| true, Some(failure));
            assert!(minutes.windows(2).skip(9).all(|it| (15..20).contains(&(it[1] - it[0]))));
            assert!(minutes.len() > 12, "{minutes:?}");
        }
        let retry_after = Some(Duration::from_secs(3000));
        let busy = Failure::Origin { cause: "busy".into(), retry_after };
        assert_eq!(attempts(|_| true, Some(busy)), [0, 50, 100, 150]);
    }
}
