//! The partitions of matching topics that a running task reads, and the time that they have reached.
//!
//! A pattern's time is that of the slowest of its partitions that is not idle. Only that one number
//! is committed, since a broker has no room for one for each topic.

use super::{Match, deleted};
use crate::clock::millis;
use crate::config::IDLE_TIMEOUT;
use crate::processor::{Idleness, Name, Number, Reading, Task, UNKNOWN};
use crate::record::RecordView;
use crate::runtime::Instance;
use crate::runtime::input::Input;
use crate::runtime::layout::Layout;
use crate::runtime::ports::Partition;
use crate::topology::TopicName;
use crate::{Result, TaskId};

pub(in crate::runtime) struct MatchedInputs {
    /// They follow the task's other inputs, of which there are this many.
    first: usize,
    /// In the order of their partitions.
    matches: Vec<Match>,
    /// For each of `matches`, if windows depend on a pattern.
    times: Vec<Times>,
    clocks: Vec<PatternClock>,
    /// Of the instance's matches, when these were last compared with them.
    version: u64,
}

#[derive(Clone, Copy)]
struct Times {
    /// The highest timestamp that has been received, though perhaps not processed.
    received: i64,
    reading: Reading,
}

struct PatternClock {
    source: usize,
    reached: Number,
    /// The highest timestamp before this start. Its topic may stay silent now.
    earlier: i64,
    idleness: Idleness,
}

impl MatchedInputs {
    pub fn new(instance: &Instance, task: &Task, matches: Vec<Match>) -> Self {
        let (topology, index) = (&instance.topology, task.id().sub_topology);
        let inputs = &topology.sub_topologies()[index].inputs;
        let has_gates = topology.time_plan().gates.iter().any(|gate| gate.sub_topology == index);
        let timeout = millis(instance.config.idle_timeout.unwrap_or(IDLE_TIMEOUT));
        let patterns =
            inputs.iter().enumerate().filter(|(_, it)| matches!(it, TopicName::Pattern(_)));
        let clocks = patterns.filter(|_| has_gates).map(|(source, topic)| PatternClock {
            source,
            reached: task.numbers().get(Name::watermark(topic)),
            earlier: task.numbers().get(Name::highest(topic)).get(),
            idleness: Idleness::new(timeout, 0),
        });
        let unheard = Times { received: UNKNOWN, reading: silent_since(UNKNOWN) };
        let times = vec![unheard; if has_gates { matches.len() } else { 0 }];
        Self { first: inputs.len(), matches, times, clocks: clocks.collect(), version: 0 }
    }

    /// Each with its index among the task's inputs.
    pub fn partitions(&self) -> impl Iterator<Item = (usize, &Partition)> {
        (self.first..).zip(self.matches.iter().map(|it| &it.partition))
    }

    /// The source node that takes the input with this index.
    #[inline]
    pub fn source(&self, index: usize) -> usize {
        index.checked_sub(self.first).map_or(index, |place| self.matches[place].source)
    }

    /// As it was when the task started.
    pub fn find(&self, partition: &Partition) -> Option<&Match> {
        self.matches.get(self.matches.binary_search_by(|it| it.partition.cmp(partition)).ok()?)
    }

    /// Whether the task has to start again to read more partitions. It is an error if a topic has
    /// gone, since no offset can be committed for it.
    pub fn lacks_any(&mut self, layout: &Layout, task: TaskId) -> Result<bool> {
        let version = layout.matches_version();
        if self.version == version {
            return Ok(false);
        }
        let present = layout.matches_of(task);
        if let Some(gone) = self.matches.iter().find(|it| !present.contains(it)) {
            return Err(deleted(&gone.partition.0));
        }
        if present == self.matches {
            self.version = version;
        }
        Ok(self.version != version)
    }

    /// For every message of the input with this index.
    #[inline]
    pub fn note(&mut self, index: usize, message: &RecordView<'_>, task: &mut Task, now: i64) {
        if let Some(place) = index.checked_sub(self.first)
            && let Some(times) = self.times.get_mut(place)
        {
            let timestamp = task.timestamp(self.matches[place].source, message, now);
            times.received = times.received.max(timestamp);
        }
    }

    /// Moves each pattern's time. Not to be called with a record in hand.
    pub fn tick(&mut self, inputs: &[Option<Input>], now: i64) {
        for (times, input) in self.times.iter_mut().zip(inputs[self.first..].iter().flatten()) {
            let next = input.backlog.head().map_or(times.received, |head| head.time);
            times.reading.time = times.reading.time.max(next);
            times.reading.has_backlog = !input.is_exhausted();
        }
        for PatternClock { source, reached, earlier, idleness } in &mut self.clocks {
            let all = self.times.iter_mut().zip(&self.matches);
            let mut own: Vec<_> =
                all.filter(|(_, it)| it.source == *source).map(|(it, _)| &mut it.reading).collect();
            let readings: Vec<_> =
                own.iter().map(|it| **it).chain([silent_since(*earlier)]).collect();
            for (index, floor) in idleness.observe(&readings, now) {
                own.get_mut(index).into_iter().for_each(|reading| reading.floor = floor);
            }
            reached.raise(own.iter().map(|it| it.time.max(it.floor)).min().unwrap_or(*earlier));
        }
    }
}

fn silent_since(time: i64) -> Reading {
    Reading { time, floor: UNKNOWN, has_backlog: false }
}
