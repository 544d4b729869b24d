//! Counts how one run's records differ from another's.

use std::collections::BTreeMap;
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::AddAssign;

use serde::Serialize;

/// By what identifies a record: the digest of each value that came with it.
#[derive(Default)]
pub struct Records(BTreeMap<String, Vec<u64>>);

impl Records {
    pub fn of<T: Serialize>(
        values: impl IntoIterator<Item = T>,
        identity: impl Fn(&T) -> String,
    ) -> Self {
        let mut records = Self::default();
        for value in values {
            let mut digest = DefaultHasher::new();
            serde_json::to_vec(&value).expect("records are plain data").hash(&mut digest);
            records.0.entry(identity(&value)).or_default().push(digest.finish());
        }
        records
    }

    pub fn count(&self) -> usize {
        self.0.values().map(Vec::len).sum()
    }

    /// Also gives the identities that differ.
    pub fn against<'a>(&'a self, expected: &'a Self) -> (Tally, Vec<&'a str>) {
        let unexpected = self.0.keys().filter(|identity| !expected.0.contains_key(*identity));
        let (mut total, mut differing) = (Tally::default(), Vec::new());
        for identity in expected.0.keys().chain(unexpected) {
            let values = |records: &'a Self| records.0.get(identity).map_or(&[][..], Vec::as_slice);
            let tally = Tally::of(values(self), values(expected));
            differing.extend((!tally.is_clean()).then_some(identity.as_str()));
            total += tally;
        }
        (total, differing)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// Missing, with nothing in its place.
    pub lost: usize,
    /// A further copy of a right record.
    pub doubled: usize,
    /// A value that the undisturbed run does not have.
    pub wrong: usize,
}

impl Tally {
    fn of(found: &[u64], expected: &[u64]) -> Self {
        let (mut missing, mut tally) = (expected.to_vec(), Self::default());
        for value in found {
            match missing.iter().position(|it| it == value) {
                Some(index) => drop(missing.swap_remove(index)),
                None if expected.contains(value) => tally.doubled += 1,
                None => tally.wrong += 1,
            }
        }
        Self { lost: missing.len().saturating_sub(tally.wrong), ..tally }
    }

    pub fn is_clean(self) -> bool {
        self == Self::default()
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.lost += other.lost;
        self.doubled += other.doubled;
        self.wrong += other.wrong;
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} lost, {} doubled, {} wrong", self.lost, self.doubled, self.wrong)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_difference_is_counted_once_under_its_name() {
        let records = |pairs: &[&str]| Records::of(pairs, |pair| pair[..1].to_owned());
        let expected = records(&["a1", "b1", "c1", "d1", "d1", "e1"]);
        let found = records(&["a1", "a1", "a1", "c2", "d1", "e1", "x1"]);
        let (tally, differing) = found.against(&expected);
        assert_eq!(tally, Tally { lost: 2, doubled: 2, wrong: 2 });
        assert_eq!(differing, ["a", "b", "c", "d", "x"]);
        assert!(expected.against(&expected).0.is_clean());
    }
}
