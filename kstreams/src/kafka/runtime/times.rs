//! How far a task is in time, kept in the metadata of its committed offsets so that its next owner
//! goes on from there: `kstreams1:<stream time>`, then ` <topic hash>=<watermark>` for each
//! repartition topic. Hashes keep it under the broker's limit of 4 KB.

use std::collections::BTreeMap;
use std::fmt;

use super::layout::Layout;
use crate::processor::Task;

const FORMAT: &str = "kstreams1:";

#[derive(Debug, Default, PartialEq)]
pub(super) struct Times {
    pub stream_time: Option<i64>,
    watermarks: BTreeMap<u32, i64>,
}

impl Times {
    pub fn of(task: &Task, layout: &Layout) -> Self {
        let has_marks = |topic| layout.sources.get(topic).is_some_and(|it| !it.writers.is_empty());
        let sinks = task.sinks();
        let marked = sinks.iter().filter(|sink| has_marks(&sink.topic));
        let watermarks =
            marked.filter_map(|sink| Some((hash(&sink.topic), sink.highest_timestamp.get()?)));
        Self { stream_time: task.clock().stream_time(), watermarks: watermarks.collect() }
    }

    /// Takes in one partition's metadata. That of other programs is ignored.
    pub fn merge(&mut self, metadata: &str) {
        let mut parts = metadata.strip_prefix(FORMAT).into_iter().flat_map(|rest| rest.split(' '));
        self.stream_time = self.stream_time.max(parts.next().and_then(|time| time.parse().ok()));
        self.watermarks.extend(parts.filter_map(|part| {
            let (topic, time) = part.split_once('=')?;
            Some((topic.parse::<u32>().ok()?, time.parse::<i64>().ok()?))
        }));
    }

    pub fn restore_sinks(&self, task: &Task) {
        for sink in task.sinks() {
            sink.highest_timestamp.set(self.watermarks.get(&hash(&sink.topic)).copied());
        }
    }
}

impl fmt::Display for Times {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{FORMAT}{}", self.stream_time.map(|time| time.to_string()).unwrap_or_default())?;
        self.watermarks.iter().try_for_each(|(topic, time)| write!(f, " {topic}={time}"))
    }
}

/// The same in every release.
pub(super) fn hash(text: &str) -> u32 {
    uuid::Uuid::new_v5(&uuid::Uuid::NAMESPACE_OID, text.as_bytes()).as_fields().0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_form_is_fixed_and_foreign_metadata_is_ignored() {
        let times = Times { stream_time: Some(17), watermarks: [(3, 12), (9, 15)].into() };
        assert_eq!(times.to_string(), "kstreams1:17 3=12 9=15");
        let mut read = Times::default();
        ["AgAAAYvP", "kstreams1:17 3=12 9=15", "kstreams1:", ""]
            .into_iter()
            .for_each(|text| read.merge(text));
        assert_eq!(read, times);
    }
}
