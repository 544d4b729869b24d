//! Reports through time, and the gaps between them. Only chosen minutes count.

use std::collections::BTreeMap;

use foldhash::HashMap;
use jiff::civil::Date;
use rtd_model::Match;
use serde::Serialize;

use super::MOST_LISTED;
use crate::calendar::{Calendar, MINUTE};
use crate::groups::listed;

/// So many whole minutes without a report are a gap.
const GAP_MINUTES: i64 = 5;
const MOST_STEPS: i64 = 250;
const STEP_MINUTES: [i64; 9] = [1, 2, 5, 10, 30, 60, 180, 360, DAY_MINUTES];
const DAY_MINUTES: i64 = 1440;

/// The reports that are in no outcome had no timetable.
#[derive(Clone, Copy, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcomes {
    pub reports: u64,
    matched: u64,
    off_route: u64,
    unknown_trip: u64,
    no_trip: u64,
}

impl Outcomes {
    #[inline]
    pub fn count(&mut self, outcome: Option<Match>) {
        self.reports += 1;
        match outcome {
            Some(Match::Matched) => self.matched += 1,
            Some(Match::OffRoute) => self.off_route += 1,
            Some(Match::UnknownTrip) => self.unknown_trip += 1,
            Some(Match::NoTrip) => self.no_trip += 1,
            None => {}
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.reports += other.reports;
        self.matched += other.matched;
        self.off_route += other.off_route;
        self.unknown_trip += other.unknown_trip;
        self.no_trip += other.no_trip;
    }
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Timeline {
    /// The starts of the first and the last minute with a report.
    first: i64,
    last: i64,
    step_minutes: i64,
    steps: Vec<Step>,
    #[serde(serialize_with = "listed")]
    days: BTreeMap<Date, Outcomes>,
    least_gap_minutes: i64,
    gap_count: usize,
    gap_minutes: i64,
    /// The longest first.
    gaps: Vec<Gap>,
}

#[derive(Serialize)]
struct Step {
    time: i64,
    /// Those of its minutes that are chosen.
    minutes: i64,
    #[serde(flatten)]
    outcomes: Outcomes,
}

#[derive(Debug, PartialEq, Serialize)]
struct Gap {
    time: i64,
    minutes: i64,
}

impl Timeline {
    /// `minutes` are counted from 1970.
    pub fn of(minutes: &HashMap<i64, Outcomes>, mut calendar: Calendar) -> Self {
        let Some((&first, &last)) = minutes.keys().min().zip(minutes.keys().max()) else {
            return Self::default();
        };
        let least = (last - first) / MOST_STEPS + 1;
        let step_minutes = STEP_MINUTES.into_iter().find(|&step| step >= least);
        let step_minutes = step_minutes.unwrap_or((least / DAY_MINUTES + 1) * DAY_MINUTES);
        let (mut steps, mut days) = (BTreeMap::new(), BTreeMap::<_, Outcomes>::new());
        let mut gaps = Vec::<Gap>::new();
        for minute in first..=last {
            let time = minute * MINUTE;
            let Some(local) = calendar.chosen(time) else { continue };
            let start = time - minute.rem_euclid(step_minutes) * MINUTE;
            let new = Step { time: start, minutes: 0, outcomes: Outcomes::default() };
            let (step, day) =
                (steps.entry(start).or_insert(new), days.entry(local.date).or_default());
            step.minutes += 1;
            match (minutes.get(&minute), gaps.last_mut()) {
                (Some(outcomes), _) => {
                    step.outcomes.add(outcomes);
                    day.add(outcomes);
                }
                (None, Some(gap)) if gap.time + gap.minutes * MINUTE == time => gap.minutes += 1,
                (None, _) => gaps.push(Gap { time, minutes: 1 }),
            }
        }
        gaps.retain(|gap| gap.minutes >= GAP_MINUTES);
        gaps.sort_by_key(|gap| -gap.minutes);
        Self {
            first: first * MINUTE,
            last: last * MINUTE,
            step_minutes,
            steps: steps.into_values().collect(),
            days,
            least_gap_minutes: GAP_MINUTES,
            gap_count: gaps.len(),
            gap_minutes: gaps.iter().map(|gap| gap.minutes).sum(),
            gaps: gaps.into_iter().take(MOST_LISTED).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;
    use jiff::tz::TimeZone;

    use super::*;

    #[derive(Parser)]
    struct Line {
        #[command(flatten)]
        choice: crate::Choice,
    }

    #[test]
    fn hours_that_are_not_chosen_are_no_gap() {
        let choice = Line::parse_from(["report", "--hours", "1"]).choice;
        let one = Outcomes { reports: 1, ..Outcomes::default() };
        let minutes = (60..=100).chain(105..110).chain(DAY_MINUTES + 66..DAY_MINUTES + 70);
        let minutes = minutes.map(|minute| (minute, one)).collect();
        let timeline = Timeline::of(&minutes, Calendar::new(&choice, TimeZone::UTC));
        let gap = |start, minutes| Gap { time: start * MINUTE, minutes };
        assert_eq!(timeline.gaps, [gap(110, 10), gap(DAY_MINUTES + 60, 6)]);
        assert_eq!(timeline.steps.iter().map(|step| step.minutes).sum::<i64>(), 70);
        assert_eq!(Vec::from_iter(timeline.days.values().map(|day| day.reports)), [46, 4]);
    }
}
