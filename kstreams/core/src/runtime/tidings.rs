//! Time that travels with the packs of a repartition topic.
//!
//! A [survey](super::survey) brings a watermark only after the commit that it belongs to. In a
//! backlog one commit covers a long stretch of event time, all of which the windows would have to
//! keep open at once. So each pack also says how far its writers had come. That only hastens what
//! the survey would do, so nothing of it is stored.

use serde::{Deserialize, Serialize};

use super::Instance;
use super::survey::{Fence, Grant};
use crate::processor::{Name, Number, Task, UNKNOWN};
use crate::record::RecordView;
use crate::topology::TopicName;

/// Its value is the format byte, and then [`Tidings`] in postcard.
pub(super) const HEADER: &str = "__kstreams.passed";
const FORMAT: u8 = 1;

/// These tasks, by partition, have sent all that they have from before this time.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Tidings {
    time: i64,
    writers: Vec<i32>,
}

impl Tidings {
    /// The header's value for these writers and their times, unless one of those is unknown.
    pub fn header(passed: impl Iterator<Item = (i32, i64)>) -> Option<Vec<u8>> {
        let (writers, times): (Vec<_>, Vec<_>) = passed.unzip();
        let time = times.into_iter().min().filter(|time| *time > UNKNOWN)?;
        postcard::to_extend(&Self { time, writers }, vec![FORMAT]).ok()
    }
}

/// The repartition topics that a task writes and that windows wait for, each with its watermark.
pub(super) fn watermarks(instance: &Instance, task: &Task) -> Vec<(String, Number)> {
    let Instance { topology, config, .. } = instance;
    let written = topology.sinks().filter_map(|(topic, _)| {
        let gate = topology.writing_gate(topic)?;
        (gate.sub_topology == task.id().sub_topology).then(|| {
            (topic.resolve(&config.application_id), task.numbers().get(Name::passed(&gate.name)))
        })
    });
    written.collect()
}

/// What one input partition has heard of its writers.
pub(super) struct Hearing {
    number: Name,
    /// By the writer's partition.
    times: Vec<i64>,
    granted: i64,
}

impl Hearing {
    /// `None` if no window waits for the topic.
    pub fn of(instance: &Instance, topic: &TopicName) -> Option<Self> {
        let writers =
            instance.layout.subs[instance.topology.writing_gate(topic)?.sub_topology].tasks;
        Some(Self::new(Name::reached(topic), writers as usize))
    }

    fn new(number: Name, writers: usize) -> Self {
        Self { number, times: vec![UNKNOWN; writers], granted: UNKNOWN }
    }

    /// Gives a fence behind the pack, if it has moved the slowest writer on.
    pub fn hear(&mut self, input: usize, pack: &RecordView<'_>) -> Option<Fence> {
        let bytes = pack.headers.last(HEADER)?.strip_prefix(&[FORMAT])?;
        let Tidings { time, writers } = postcard::from_bytes(bytes).ok()?;
        for writer in writers {
            let known = self.times.get_mut(usize::try_from(writer).ok()?)?;
            *known = time.max(*known);
        }
        let value = self.times.iter().copied().min().filter(|time| *time > self.granted)?;
        self.granted = value;
        let grant = Grant { number: self.number, value, unless_moved: None };
        Some(Fence { input, offset: pack.offset + 1, grant })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::RawRecord;

    #[test]
    fn time_moves_behind_the_pack_that_moves_the_slowest_writer() {
        let mut hearing = Hearing::new(Name(0), 3);
        let mut hear = |passed: &[(i32, i64)]| {
            let mut pack = RawRecord { offset: 7, ..RawRecord::default() };
            pack.headers.add(HEADER, Tidings::header(passed.iter().copied())?);
            hearing.hear(0, &pack.view()).map(|fence| (fence.offset, fence.grant.value))
        };
        assert_eq!(hear(&[(0, 50), (2, 40)]), None);
        assert_eq!(hear(&[(1, UNKNOWN)]), None);
        assert_eq!(hear(&[(1, 90)]), Some((8, 40)));
        assert_eq!(hear(&[(0, 70)]), None);
        assert_eq!(hear(&[(2, 80)]), Some((8, 70)));
        assert_eq!(hear(&[(0, 60), (3, 99)]), None);
    }

    #[test]
    fn the_format_is_fixed() {
        assert_eq!(Tidings::header([(0, 5), (2, 3)].into_iter()).unwrap(), [1, 6, 2, 0, 4]);
    }
}
