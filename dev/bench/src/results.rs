//! What a job should have written, in a form that does not depend on order or on pace.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use kstreams::RawRecord;
use rtd_e2e::Pipeline;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

#[derive(Debug, PartialEq)]
pub enum Results {
    /// Every record counts.
    Stream { records: u64, sum_of_hashes: u64 },
    /// The last value of each key counts, since engines merge updates differently.
    Table(HashMap<Vec<u8>, u64>),
}

impl Results {
    pub fn stream() -> Self {
        Self::Stream { records: 0, sum_of_hashes: 0 }
    }

    pub fn table() -> Self {
        Self::Table(HashMap::new())
    }

    pub fn add(&mut self, key: &[u8], value: &[u8]) {
        let hash = xxh3_64_with_seed(value, xxh3_64(key));
        match self {
            Self::Stream { records, sum_of_hashes } => {
                (*records, *sum_of_hashes) = (*records + 1, sum_of_hashes.wrapping_add(hash));
            }
            Self::Table(rows) => drop(rows.insert(key.to_vec(), hash)),
        }
    }

    /// Fails unless the pipeline's output is this. Returns the number of results.
    pub fn check(&self, pipeline: &Pipeline) -> Result<u64> {
        self.compare(pipeline.read(&pipeline.enriched)?)
    }

    fn compare(&self, output: impl Iterator<Item = Result<RawRecord>>) -> Result<u64> {
        let mut found = if matches!(self, Self::Table(_)) { Self::table() } else { Self::stream() };
        for record in output {
            let RawRecord { key, value, .. } = record?;
            found.add(&key.unwrap_or_default(), &value.unwrap_or_default());
        }
        let (expected, count) = (self.count(), found.count());
        ensure!(expected > 0, "the input is too small to give a result");
        ensure!(count == expected, "{count} results, where a batch computation has {expected}");
        ensure!(found == *self, "the {count} results differ from a batch computation's");
        Ok(count)
    }

    fn count(&self) -> u64 {
        match self {
            Self::Stream { records, .. } => *records,
            Self::Table(rows) => rows.len() as u64,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn agrees(mut expected: Results, output: &[(&str, &str)]) -> bool {
        expected.add(b"a", b"1");
        expected.add(b"b", b"2");
        let records = output.iter().map(|&(key, value)| Ok(RawRecord::new("t", key, value, 1)));
        expected.compare(records).is_ok()
    }

    #[test]
    fn a_stream_must_have_each_record_once_in_any_order() {
        assert!(agrees(Results::stream(), &[("b", "2"), ("a", "1")]));
        assert!(!agrees(Results::stream(), &[("a", "1"), ("a", "1"), ("b", "2")]));
        assert!(!agrees(Results::stream(), &[("a", "2"), ("b", "1")]));
    }

    #[test]
    fn a_table_must_end_with_the_right_rows() {
        assert!(agrees(Results::table(), &[("a", "0"), ("b", "2"), ("a", "1")]));
        assert!(!agrees(Results::table(), &[("a", "1"), ("b", "2"), ("a", "0")]));
        assert!(!agrees(Results::table(), &[("a", "1")]));
    }
}
