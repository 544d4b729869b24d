//! Each topic's delays and loss, as a table.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;

use jiff::SignedDuration;

#[derive(Default)]
pub(super) struct Tally {
    /// Negative where the sender's clock is ahead.
    delays: Vec<SignedDuration>,
    numbers: HashMap<String, HashSet<u64>>,
    /// How many were sent, where that is known.
    pub sent: Option<usize>,
}

impl Tally {
    /// A repeat of a numbered message is not counted again.
    pub fn add(&mut self, delay: SignedDuration, sequence: Option<(String, u64)>) {
        let is_new = |(sender, number)| self.numbers.entry(sender).or_default().insert(number);
        if sequence.is_none_or(is_new) {
            self.delays.push(delay);
        }
    }

    pub fn received(&self) -> usize {
        self.delays.len()
    }

    /// Against what was sent, or else the gaps in each sender's numbers.
    fn lost(&self) -> Option<u64> {
        if let Some(sent) = self.sent {
            return Some(sent.saturating_sub(self.received()) as u64);
        }
        let gaps = |numbers: &HashSet<u64>| {
            Some(numbers.iter().max()? - numbers.iter().min()? + 1 - numbers.len() as u64)
        };
        self.numbers.values().filter_map(gaps).reduce(u64::saturating_add)
    }

    /// Mean, p50, p90, p99, longest and sum, in milliseconds.
    fn figures(&self) -> Option<[f64; 6]> {
        let mut millis: Vec<_> = self.delays.iter().map(SignedDuration::as_millis_f64).collect();
        millis.sort_by(f64::total_cmp);
        let (longest, sum) = (*millis.last()?, millis.iter().sum::<f64>());
        let rank = |percent: usize| millis[(millis.len() * percent).div_ceil(100) - 1];
        Some([sum / millis.len() as f64, rank(50), rank(90), rank(99), longest, sum])
    }
}

#[derive(Default)]
pub(super) struct Report(pub BTreeMap<String, Tally>);

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self.0.keys().map(|topic| topic.chars().count()).fold(5, usize::max);
        let mut row = |topic: &str, cells: &[String]| {
            write!(f, "{topic:<width$}")?;
            cells.iter().try_for_each(|cell| write!(f, " {cell:>9}"))?;
            writeln!(f)
        };
        let heading = "sent received lost mean_ms p50_ms p90_ms p99_ms max_ms sum_ms";
        row("topic", &heading.split(' ').map(String::from).collect::<Vec<_>>())?;
        for (topic, tally) in &self.0 {
            let counts =
                [tally.sent.map(|n| n as u64), Some(tally.received() as u64), tally.lost()];
            let delays = tally.figures().map_or([None; 6], |figures| figures.map(Some));
            let cells = (counts.into_iter().map(|count| count.map(|it| it.to_string())))
                .chain(delays.map(|delay| delay.map(|it| format!("{it:.3}"))));
            row(topic, &cells.map(|cell| cell.unwrap_or("-".into())).collect::<Vec<_>>())?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_nearest_ranks_and_gaps_are_losses() {
        let mut tally = Tally::default();
        for millis in (1..=100).rev().chain([7]) {
            tally.add(SignedDuration::from_millis(millis), Some(("a".into(), 2 * millis as u64)));
        }
        assert_eq!(tally.figures(), Some([50.5, 50.0, 90.0, 99.0, 100.0, 5050.0]));
        assert_eq!((tally.received(), tally.lost()), (100, Some(99)));
    }

    #[test]
    fn a_topic_without_messages_has_no_delays() {
        let report = Report([("a".into(), Tally { sent: Some(3), ..Tally::default() })].into());
        let row: String = report.to_string().lines().last().unwrap().split_whitespace().collect();
        assert_eq!(row, "a303------");
    }
}
