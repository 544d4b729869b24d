//! The table of targets: each figure beside a peer's, with the ratio and whether that is enough.

use serde::Serialize;

use crate::statistics::Spread;

pub const KAFKA_STREAMS: &str = "Kafka Streams";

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
    keys: u32,
    pub against: String,
    kstreams: Spread,
    other: Spread,
    /// Of each round's pair.
    pub ratio: Spread,
    target: Target,
    met: bool,
}

impl Row {
    /// `rounds` holds our figure and the other's, for each round.
    pub fn new(
        figure: &'static str,
        keys: u32,
        against: &str,
        target: Target,
        rounds: impl IntoIterator<Item = (f64, f64)>,
    ) -> Self {
        let (ours, theirs): (Vec<_>, Vec<_>) = rounds.into_iter().unzip();
        let ratio = Spread::of(ours.iter().zip(&theirs).map(|(our, their)| our / their));
        let met = match target {
            Target::AtLeast(bound) => ratio.median >= bound,
            Target::AtMost(bound) => ratio.median <= bound,
            Target::Under(bound) => ratio.median < bound,
        };
        let (kstreams, other) = (Spread::of(ours), Spread::of(theirs));
        Self { figure, keys, against: against.into(), kstreams, other, ratio, target, met }
    }
}

pub fn markdown(rows: &[Row]) -> String {
    let line = |Row { figure, keys, against, kstreams, other, ratio, target, met }: &Row| {
        let digits = if kstreams.median.max(other.median) < 20.0 { 2 } else { 0 };
        let ratio_digits = if ratio.median < 0.5 { 3 } else { 2 };
        let target = match target {
            Target::AtLeast(bound) => format!("≥ {bound}"),
            Target::AtMost(bound) => format!("≤ {bound}"),
            Target::Under(bound) => format!("< {bound}"),
        };
        let verdict = if *met { "met" } else { "**missed**" };
        format!(
            "| {figure} | {keys} | {kstreams:.digits$} | {against} | {other:.digits$} \
             | {ratio:.ratio_digits$} | {target} | {verdict} |\n"
        )
    };
    let head = "| Figure | Keys | kstreams | Against | Its figure | Ratio | Target | |\n\
                |---|--:|--:|---|--:|--:|--:|---|\n";
    rows.iter().map(line).fold(head.to_owned(), |table, line| table + &line)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_ratio_decides_and_a_miss_is_shown() {
        let row = |target| Row::new("f", 1, "x", target, [(9.0, 1.0), (4.0, 2.0), (1.0, 1.0)]);
        assert!(row(Target::AtLeast(2.0)).met && row(Target::AtMost(2.0)).met);
        for target in [Target::AtLeast(2.1), Target::AtMost(1.9), Target::Under(2.0)] {
            assert!(markdown(&[row(target)]).ends_with("| **missed** |\n"));
        }
    }
}
