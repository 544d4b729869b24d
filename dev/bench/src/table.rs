//! Each figure beside another, with their ratio and, on request, whether that meets its target.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};

use serde::Serialize;
use serde_json::{Value, json};

use crate::options::{Engine, Options};
use crate::statistics::Spread;
use crate::suites::Report;

pub const SPEED: &str = "Records per CPU-second";
pub const CPU: &str = "CPU per record (µs)";
pub const MEMORY: &str = "Peak memory (MiB)";

/// For our figure over the other.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    AtLeast(f64),
    AtMost(f64),
    Under(f64),
}

#[derive(Serialize)]
pub struct Row {
    pub figure: &'static str,
    pub case: String,
    pub against: String,
    kstreams: Spread,
    other: Spread,
    /// Of each round's pair.
    pub ratio: Spread,
    #[serde(skip)]
    target: Option<Target>,
}

impl Row {
    /// Each side has a figure for each of its rounds, and the one with fewer repeats them. `None` if
    /// either did not run.
    pub fn new(
        figure: &'static str,
        case: impl Display,
        against: impl Display,
        ours: &[f64],
        theirs: &[f64],
    ) -> Option<Self> {
        let pairs = ours.iter().cycle().zip(theirs.iter().cycle());
        let ratios = pairs.take(ours.len().max(theirs.len())).map(|(our, their)| our / their);
        (!ours.is_empty() && !theirs.is_empty()).then(|| Self {
            figure,
            case: case.to_string(),
            against: against.to_string(),
            kstreams: Spread::of(ours.iter().copied()),
            other: Spread::of(theirs.iter().copied()),
            ratio: Spread::of(ratios),
            target: None,
        })
    }

    /// kstreams against `peer`, from each engine's rounds.
    pub fn versus<T>(
        name: &'static str,
        case: impl Display,
        peer: Engine,
        runs: &BTreeMap<Engine, Vec<T>>,
        figure: impl Fn(&T) -> f64,
    ) -> Option<Self> {
        let of = |engine| Some(runs.get(&engine)?.iter().map(&figure).collect::<Vec<_>>());
        Self::new(name, case, peer, &of(Engine::Kstreams)?, &of(peer)?)
    }

    pub fn aiming(self, target: impl Into<Option<Target>>) -> Self {
        Self { target: target.into(), ..self }
    }

    /// The target in words, and whether the median ratio meets it.
    fn verdict(&self) -> Option<(String, bool)> {
        let ratio = self.ratio.median;
        Some(match self.target? {
            Target::AtLeast(bound) => (format!("≥ {bound}"), ratio >= bound),
            Target::AtMost(bound) => (format!("≤ {bound}"), ratio <= bound),
            Target::Under(bound) => (format!("< {bound}"), ratio < bound),
        })
    }
}

/// `figures` is an object, whose keys go to the top level of `--json` beside `rows`.
pub fn report(heading: &str, rows: &[Row], figures: Value, options: &Options) -> Report {
    let as_json = |row: &Row| {
        let mut object = json!(row);
        if let Some((_, is_met)) = row.verdict().filter(|_| options.targets) {
            (object["target"], object["met"]) = (json!(row.target), json!(is_met));
        }
        object
    };
    let mut figures = figures.as_object().cloned().unwrap_or_default();
    figures.insert("rows".into(), rows.iter().map(as_json).collect());
    Report { text: format!("{heading}\n\n{}", markdown(rows, options.targets)), figures }
}

fn markdown(rows: &[Row], has_targets: bool) -> String {
    if rows.is_empty() {
        return String::new();
    }
    let (names, rules) = if has_targets { (" Target | |", "--:|---|") } else { ("", "") };
    let mut text = format!(
        "| Figure | Case | kstreams | Against | Its figure | Ratio |{names}\n\
         |---|---|--:|---|--:|--:|{rules}\n"
    );
    for row @ Row { figure, case, against, kstreams, other, ratio, .. } in rows {
        let digits = if kstreams.median.max(other.median) < 20.0 { 2 } else { 0 };
        let ratio_digits = if ratio.median < 0.5 { 3 } else { 2 };
        let verdict = match row.verdict() {
            _ if !has_targets => String::new(),
            Some((target, true)) => format!(" {target} | met |"),
            Some((target, false)) => format!(" {target} | **missed** |"),
            None => " | |".into(),
        };
        let _ = writeln!(
            text,
            "| {figure} | {case} | {kstreams:.digits$} | {against} | {other:.digits$} \
             | {ratio:.ratio_digits$} |{verdict}"
        );
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_ratio_decides_and_a_miss_is_shown_on_request() {
        let table = |target, has_targets| {
            let row = Row::new("f", 1, "x", &[9.0, 4.0, 1.0], &[1.0, 2.0, 1.0]).unwrap();
            markdown(&[row.aiming(target)], has_targets)
        };
        for target in [Target::AtLeast(2.0), Target::AtMost(2.0)] {
            assert!(table(target, true).ends_with("| met |\n"));
        }
        for target in [Target::AtLeast(2.1), Target::AtMost(1.9), Target::Under(2.0)] {
            assert!(table(target, true).ends_with("| **missed** |\n"));
            assert!(table(target, false).ends_with("| 2.00 (1.00–9.00) |\n"));
        }
    }

    #[test]
    fn a_side_with_fewer_rounds_is_held_against_each_of_the_other() {
        let row = Row::new("f", 1, "x", &[2.0, 4.0, 8.0], &[2.0]).unwrap();
        assert_eq!(row.ratio, Spread { median: 2.0, min: 1.0, max: 4.0 });
        assert!(Row::new("f", 1, "x", &[2.0], &[]).is_none());
    }
}
