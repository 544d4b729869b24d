//! A feed's own time, and what its pace says of its health.
//!
//! The clock is the time of the newest report. Between polls it runs on as the gateway's does, so
//! the vehicles of a feed that stops still expire. That of a replay runs on only once the replay has
//! fallen silent without an end.

use std::collections::VecDeque;

use serde::Serialize;

const MINUTE: i64 = 60_000;

/// A report that is further ahead than this may have a wrong clock, until others agree with it.
const BELIEVABLE_STEP: i64 = 5 * MINUTE;
/// Reports in a row that it takes to believe a jump ahead, and a jump back, which empties the map.
const WITNESSES_AHEAD: usize = 8;
const WITNESSES_BACK: usize = 20;

/// Records that are published closer together than this are of one poll.
const SHORTEST_INTERVAL: i64 = 1000;
const INTERVALS_KEPT: usize = 5;
const SHORTEST_SILENCE: i64 = 2 * MINUTE;
/// Until a second poll tells the interval, it may be as long as five minutes.
const FIRST_SILENCE: i64 = 6 * MINUTE;
const BEHIND: i64 = 5 * MINUTE;
/// Reports this much older than their publishing come from a recording.
const RECORDED: i64 = 24 * 60 * MINUTE;
/// The news of an end can overtake the last records.
const END_SETTLES: i64 = 1500;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Waiting,
    Live,
    Behind,
    Quiet,
    Replay,
    Ended,
}

#[derive(Default)]
pub struct Clock {
    pub is_known_replay: bool,
    time: Option<i64>,
    /// When the newest record was published. The clock runs on from then.
    published: Option<i64>,
    /// The same for a clock that was restored and has had no record.
    restored_at: i64,
    /// When something last reached the gateway.
    heard_at: i64,
    /// How long after that a replay's clock stands still.
    patience: i64,
    /// When the feed's end was published.
    ended_at: Option<i64>,
    /// Reports in a row that were too far from the clock.
    doubted: usize,
    poll_started: Option<i64>,
    intervals: VecDeque<i64>,
}

impl Clock {
    /// Takes note of a report of a feed with `vehicles`. Returns whether time was set back.
    pub fn observe(
        &mut self,
        report: i64,
        published: i64,
        now: i64,
        vehicles: usize,
        window: i64,
    ) -> bool {
        let published = published.min(now);
        let report = report.min(published);
        let (time, before) = (self.time.unwrap_or(report), self.published.unwrap_or(0));
        let waited = self.published.map_or(0, |before| published.saturating_sub(before).max(0));

        let is_ahead = report.saturating_sub(time) > BELIEVABLE_STEP.saturating_add(waited);
        // Kafka's partitions are read at different speeds, so only a later poll can set time back.
        let is_back =
            time.saturating_sub(report) > window.max(BELIEVABLE_STEP) && published > before;
        if is_ahead || is_back {
            self.doubted += 1;
            let witnesses = match is_ahead {
                true => WITNESSES_AHEAD.min(vehicles / 2 + 1),
                false => WITNESSES_BACK.max(vehicles / 2),
            };
            if self.doubted < witnesses {
                return false;
            }
        }
        self.doubted = 0;
        self.time = Some(if is_back { report } else { time.max(report) });
        (self.published, self.heard_at) = (self.published.max(Some(published)), now);
        self.patience = window / 5;
        self.count_poll(published);
        is_back
    }

    fn count_poll(&mut self, published: i64) {
        let interval = published.saturating_sub(*self.poll_started.get_or_insert(published));
        if interval >= SHORTEST_INTERVAL {
            self.poll_started = Some(published);
            self.intervals.truncate(INTERVALS_KEPT - 1);
            self.intervals.push_front(interval);
        }
    }

    /// Takes note of a report from before a restart, which says nothing of the feed's health.
    pub fn restore(&mut self, report: i64, now: i64) {
        (self.time, self.restored_at) = (self.time.max(Some(report.min(now))), now);
    }

    /// Takes note that one of the feed's records has arrived, of whatever kind.
    pub fn hear(&mut self, now: i64) {
        self.heard_at = now;
    }

    pub fn end(&mut self, published: i64, now: i64) {
        (self.ended_at, self.heard_at) = (self.ended_at.max(Some(published)), now);
    }

    /// The time of the newest report.
    pub fn time(&self) -> Option<i64> {
        self.time
    }

    pub fn published(&self) -> Option<i64> {
        self.published
    }

    /// The feed's time when the gateway's is `now`.
    pub fn at(&self, now: i64) -> Option<i64> {
        let runs_from = match self.published.unwrap_or(self.restored_at) {
            _ if self.is_over() => now,
            // After a restart, its end may be read later than its reports.
            _ if self.is_replay() && self.published.is_some() => self.heard_at + self.patience,
            published => published,
        };
        Some(self.time?.saturating_add(now.saturating_sub(runs_from).max(0)))
    }

    /// How old the newest report was when it was published.
    pub fn behind(&self) -> Option<i64> {
        Some(self.published?.saturating_sub(self.time?))
    }

    /// The usual time between polls that bring something new. An outage does not count.
    pub fn interval(&self) -> Option<i64> {
        let mut intervals = Vec::from(self.intervals.clone());
        intervals.sort_unstable();
        intervals.get(intervals.len() / 2).copied()
    }

    /// The silence after which the feed is [`State::Quiet`].
    pub fn longest_silence(&self) -> i64 {
        let usual = |interval: i64| (interval.saturating_mul(5) / 2).max(SHORTEST_SILENCE);
        self.interval().map_or(FIRST_SILENCE, usual)
    }

    fn is_replay(&self) -> bool {
        self.is_known_replay || self.behind().is_some_and(|behind| behind > RECORDED)
    }

    /// A live feed also announces an end, when it stops moving. That is only silence.
    pub fn is_over(&self) -> bool {
        self.ended_at.is_some() && self.ended_at >= self.published && self.is_replay()
    }

    pub fn state(&self, now: i64) -> State {
        match self.published {
            _ if self.is_over() && now - self.heard_at >= END_SETTLES => State::Ended,
            None => State::Waiting,
            Some(last) if now.saturating_sub(last) > self.longest_silence() => State::Quiet,
            Some(_) if self.is_replay() => State::Replay,
            Some(_) if self.behind() > Some(BEHIND) => State::Behind,
            Some(_) => State::Live,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: i64 = 30_000_000 * MINUTE;
    const HOUR: i64 = 60 * MINUTE;

    /// A poll of 30 vehicles. Returns whether it set time back.
    fn poll(clock: &mut Clock, report: i64, now: i64) -> bool {
        (0..30).filter(|_| clock.observe(report, now, now, 30, 10 * MINUTE)).count() > 0
    }

    #[test]
    fn a_slow_poll_is_live_and_a_feed_that_lags_is_behind() {
        let (mut slow, mut lagging) = (Clock::default(), Clock::default());
        assert_eq!(slow.state(NOW), State::Waiting);
        for now in (0..4).map(|n| NOW + n * 3 * MINUTE) {
            poll(&mut slow, now - 5000, now);
            assert_eq!(slow.state(now + 3 * MINUTE), State::Live);
        }
        assert_eq!(slow.state(NOW + 17 * MINUTE), State::Quiet);

        for now in [NOW, NOW + 30_000] {
            poll(&mut lagging, now - 50 * MINUTE, now);
        }
        assert_eq!(
            (lagging.state(NOW + MINUTE), lagging.behind()),
            (State::Behind, Some(50 * MINUTE))
        );
        assert_eq!(lagging.state(NOW + 3 * MINUTE), State::Quiet);
    }

    #[test]
    fn one_wrong_clock_moves_nothing_but_a_whole_poll_does() {
        let (mut clock, then) = (Clock::default(), NOW - 1000 * HOUR);
        poll(&mut clock, then, NOW);
        for stray in [then + HOUR, then - HOUR, i64::MAX, i64::MIN] {
            assert!(!clock.observe(stray, NOW + 1, NOW + 1, 30, 10 * MINUTE));
        }
        assert_eq!(clock.time(), Some(then));

        assert!(!poll(&mut clock, then + HOUR, NOW + 2));
        assert!(!poll(&mut clock, then, NOW), "a partition that is read late");
        assert_eq!(clock.time(), Some(then + HOUR));
        assert!(poll(&mut clock, then, NOW + 3));
        assert_eq!(clock.time(), Some(then));
    }

    #[test]
    fn a_replay_that_is_read_again_later_waits_for_its_end() {
        let mut clock = Clock::default();
        clock.observe(7, NOW, NOW + 5 * MINUTE, 0, 10 * MINUTE);
        assert_eq!(clock.at(NOW + 6 * MINUTE), Some(7));
        assert_eq!(clock.at(NOW + 8 * MINUTE), Some(7 + MINUTE));
    }

    #[test]
    fn only_a_replay_ends_and_its_time_then_stands() {
        let (mut replay, mut live) = (Clock::default(), Clock::default());
        poll(&mut replay, 7, NOW);
        poll(&mut live, NOW, NOW);
        [&mut replay, &mut live].into_iter().for_each(|clock| clock.end(NOW, NOW));
        assert_eq!((replay.state(NOW + HOUR), replay.at(NOW + HOUR)), (State::Ended, Some(7)));
        assert_eq!((live.state(NOW + HOUR), live.at(NOW + HOUR)), (State::Quiet, Some(NOW + HOUR)));

        poll(&mut replay, 8, NOW + HOUR);
        assert_eq!(replay.state(NOW + HOUR + END_SETTLES), State::Replay);
    }
}
