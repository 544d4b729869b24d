//! Checks that two jobs wrote the same records, without holding either output in memory.

use std::collections::{HashMap, VecDeque};

use anyhow::{Context, Result, bail, ensure};
use kstreams::RawRecord;

/// Rust's and Java's trigonometry may differ in the last digits.
const RELATIVE_TOLERANCE: f64 = 1e-9;

/// Whether two numbers are equal within the tolerance, or both unknown.
pub fn close(ours: Option<f64>, theirs: Option<f64>) -> bool {
    match (ours, theirs) {
        (Some(a), Some(b)) => (a - b).abs() <= RELATIVE_TOLERANCE * a.abs().max(b.abs()),
        _ => ours == theirs,
    }
}

/// Pairs the records of each partition in order. Keys must be equal, and `check` must pass.
/// Returns the number of pairs.
pub fn compare(
    ours: impl Iterator<Item = Result<RawRecord>>,
    theirs: impl Iterator<Item = Result<RawRecord>>,
    check: impl FnMut(&RawRecord, &RawRecord) -> Result<()>,
) -> Result<usize> {
    match compare_start(ours, theirs, check)? {
        (_, Some(extra)) => bail!("only one job wrote {}", place(&extra)),
        (pairs, None) => Ok(pairs),
    }
}

/// As [`compare`], where `part` may end early in each partition. Also returns a record that only
/// `whole` has.
pub fn compare_start(
    mut part: impl Iterator<Item = Result<RawRecord>>,
    mut whole: impl Iterator<Item = Result<RawRecord>>,
    mut check: impl FnMut(&RawRecord, &RawRecord) -> Result<()>,
) -> Result<(usize, Option<RawRecord>)> {
    // Partitions arrive interleaved, and differently on the two sides.
    let mut unpaired = HashMap::<i32, VecDeque<RawRecord>>::new();
    let mut pairs = 0;
    while let Some(record) = part.next().transpose()? {
        let twin = loop {
            if let Some(twin) = unpaired.get_mut(&record.partition).and_then(VecDeque::pop_front) {
                break twin;
            }
            let next = whole.next();
            let next = next.with_context(|| format!("only one job wrote {}", place(&record)))??;
            unpaired.entry(next.partition).or_default().push_back(next);
        };
        let difference = || format!("{} differs from {}", place(&record), place(&twin));
        ensure!(record.key == twin.key, "{} in its key", difference());
        check(&record, &twin).with_context(difference)?;
        pairs += 1;
    }
    Ok((pairs, unpaired.into_values().flatten().map(Ok).chain(whole).next().transpose()?))
}

fn place(record: &RawRecord) -> String {
    format!("offset {} of {}-{}", record.offset, record.topic, record.partition)
}

#[cfg(test)]
mod tests {
    use super::*;

    type Row = (i32, &'static str, &'static str);

    fn agree(ours: &[Row], theirs: &[Row]) -> Result<usize> {
        let record = |&(partition, key, value): &Row| {
            Ok(RawRecord { partition, ..RawRecord::new("t", key, value, 1) })
        };
        compare(ours.iter().map(record), theirs.iter().map(record), |our, their| {
            ensure!(our.value == their.value);
            Ok(())
        })
    }

    const A1: Row = (0, "a", "1");
    const A2: Row = (0, "a", "2");
    const B1: Row = (1, "b", "1");

    #[test]
    fn partitions_may_interleave_differently() {
        assert_eq!(agree(&[A1, A2, B1], &[B1, A1, A2]).unwrap(), 3);
    }

    #[test]
    fn a_missing_extra_reordered_or_rekeyed_record_is_a_difference() {
        for theirs in [&[A1][..], &[A1, A2, A2], &[B1, A1, A2], &[A2, A1], &[A1, (0, "c", "2")]] {
            assert!(agree(&[A1, A2], theirs).is_err(), "{theirs:?}");
        }
    }

    #[test]
    fn numbers_may_differ_in_their_last_digits_only() {
        assert!(close(Some(1e6), Some(1e6 + 1e-4)) && close(Some(0.0), Some(0.0)));
        assert!(close(None, None));
        assert!(!close(Some(1e6), Some(1e6 + 1e-2)) && !close(Some(0.0), None));
        assert!(!close(Some(f64::NAN), Some(1.0)));
    }
}
