//! What time it is in a feed. The header's clock can be wrong, as can a vehicle's, so each is
//! judged by the other vehicles.

/// How far clocks may differ and still agree, in milliseconds.
pub(crate) const TOLERANCE: i64 = 300_000;
/// The most that a mistake about time zones moves a clock.
const WIDEST_ZONE_ERROR: i64 = 26 * 3_600_000;
/// What lies beyond is a producer's way to say "unknown".
const YEAR_2100: i64 = 4_102_444_800_000;

/// What one snapshot says of the time.
pub(crate) struct Reading {
    /// When the snapshot was made.
    pub time: Option<i64>,
    /// A report that is dated later than this has a wrong clock.
    pub latest_believed: i64,
}

impl Reading {
    pub fn of(header: Option<i64>, report_times: impl Iterator<Item = i64>) -> Self {
        // Old reports say nothing of the time: feeds list parked vehicles for hours.
        let current = header.map_or(0, |header| header - TOLERANCE)..YEAR_2100;
        let mut times: Vec<_> = report_times.filter(|time| current.contains(time)).collect();
        let count = times.len();
        let mut nth_oldest = |n| (count > 0).then(|| *times.select_nth_unstable(n).1);
        let Some(header) = header else {
            let time = nth_oldest(count.saturating_sub(1 + (count / 10).max(1)));
            return Self { time, latest_believed: i64::MAX };
        };
        let fleet = nth_oldest(count.saturating_sub(1) / 2).unwrap_or(header).max(header);
        // One vehicle against the header gets the benefit of the doubt, but does not set the time.
        let believed =
            if count > 1 || fleet - header <= WIDEST_ZONE_ERROR { fleet } else { header };
        let time = if count > 1 && fleet - header > TOLERANCE { fleet } else { header };
        Self { time: Some(time), latest_believed: believed.saturating_add(TOLERANCE) }
    }
}
