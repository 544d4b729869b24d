//! The stored forms of where a task stands.
//!
//! Its [`Progress`] goes in the metadata of its committed offsets, as `kstreams2:<stream time>` and
//! then ` <name>=<value>` for each number. A group forgets its offsets after a week without members,
//! so each commit also puts a copy in the compacted topic `<application id>-offsets`.

use std::fmt::Write;

use serde::{Deserialize, Serialize};

use super::ports::Partition;
use crate::processor::{Name, Progress};

const PREFIX: &str = "kstreams2:";
/// Its only numbers are the highest timestamps that it wrote to repartition topics.
const VERSION_1_PREFIX: &str = "kstreams1:";
const COPY_FORMAT: u8 = 1;

pub(super) fn to_metadata(progress: &Progress) -> String {
    let stream_time = progress.stream_time.map(|time| time.to_string()).unwrap_or_default();
    progress.numbers.iter().fold(format!("{PREFIX}{stream_time}"), |mut text, (name, value)| {
        let _ = write!(text, " {}={value}", name.0);
        text
    })
}

/// A task's progress, from the metadata of its inputs. That of other programs is ignored.
#[derive(Default)]
pub(super) struct Recorded {
    pub progress: Progress,
    /// Whether it is of this version, and so has every number that was ever set.
    pub is_complete: bool,
}

impl Recorded {
    pub fn read<'a>(metadata: impl Iterator<Item = &'a str> + Clone) -> Self {
        let with = |prefix| metadata.clone().find_map(|text| text.strip_prefix(prefix));
        let mut parts = with(PREFIX).or(with(VERSION_1_PREFIX)).unwrap_or_default().split(' ');
        let stream_time = parts.next().and_then(|time| time.parse().ok());
        let numbers = parts.filter_map(|part| {
            let (name, value) = part.split_once('=')?;
            Some((Name(name.parse().ok()?), value.parse().ok()?))
        });
        let progress = Progress { stream_time, numbers: numbers.collect() };
        Self { progress, is_complete: with(PREFIX).is_some() }
    }
}

/// The value of a record in the offsets topic, after the format byte.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct OffsetCopy {
    pub topic_id: u128,
    pub offset: i64,
    pub metadata: String,
}

impl OffsetCopy {
    pub fn key((topic, partition): &Partition) -> String {
        format!("{topic} {partition}")
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        postcard::to_extend(self, vec![COPY_FORMAT]).unwrap_or_default()
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes.strip_prefix(&[COPY_FORMAT])?).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_forms_are_fixed_and_foreign_metadata_is_ignored() {
        let numbers = [(Name(3), 12), (Name(9), 15)].into();
        let progress = Progress { stream_time: Some(17), numbers };
        assert_eq!(to_metadata(&progress), "kstreams2:17 3=12 9=15");
        for (text, is_complete) in
            [("kstreams2:17 3=12 9=15", true), ("kstreams1:17 3=12 9=15", false)]
        {
            let read = Recorded::read(["AgAAAYvP", "", text].into_iter());
            assert_eq!((&read.progress, read.is_complete), (&progress, is_complete));
        }
        assert_eq!(Recorded::read(["AgAAAYvP"].into_iter()).progress, Progress::default());

        let copy = OffsetCopy { topic_id: 5, offset: 3, metadata: "m".into() };
        assert_eq!(copy.to_bytes(), [1, 5, 6, 1, b'm']);
        assert_eq!(OffsetCopy::from_bytes(&copy.to_bytes()), Some(copy));
    }
}
