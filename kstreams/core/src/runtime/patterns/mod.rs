//! The topics that match a topology's patterns.
//!
//! Matches come and go, but tasks never do. A pattern's source has an empty internal topic as its
//! own input, with a partition for each task. That fixes the number of tasks for all instances, and
//! gives a task without matches a place to commit. Partition `p` of a match goes to task `p % tasks`.
//!
//! Each instance finds the matches by itself. They need not agree, since a partition can only ever
//! be read by its one task.

mod inputs;
mod routes;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

pub(super) use self::inputs::MatchedInputs;
pub(super) use self::routes::Routes;
use super::Instance;
use super::layout::Layout;
use super::ports::{Commit, Log, Partition, TopicInfo};
use crate::metrics::Shared;
use crate::topology::Reader;
use crate::{Error, Result, TaskId, Topology};

/// Every commit of a task lists all of its partitions.
const MOST_MATCHES: usize = 1000;
const MARK: &str = " topic=";

pub(super) type Found = BTreeMap<String, (Reader, TopicInfo)>;

/// One partition of a matching topic.
#[derive(Clone, PartialEq)]
pub(super) struct Match {
    pub partition: Partition,
    pub topic_id: u128,
    /// The index of the pattern's source among the task's inputs.
    pub source: usize,
}

impl Match {
    /// Ends the metadata of its committed offset. A topic can be recreated before its task notices,
    /// and the group would then take the old offset for the new topic.
    pub fn mark(&self) -> String {
        format!("{MARK}{:x}", self.topic_id)
    }

    /// Offsets that someone has set by hand have no mark.
    pub fn is_meant_by(&self, commit: &Commit) -> bool {
        !commit.metadata.contains(MARK) || commit.metadata.ends_with(&self.mark())
    }

    /// Fails if its topic has gone since the last look for matches. The next will put that right.
    pub fn check_present(&self, log: &dyn Log) -> Result<()> {
        let (topic, _) = &self.partition;
        let present = log.describe(topic)?.filter(|info| info.id == self.topic_id);
        present.map(drop).ok_or_else(|| deleted(topic))
    }
}

#[derive(Default)]
pub(super) struct Matches {
    found: Shared<Found>,
    /// Rises with every change. It is 0 in a topology without patterns.
    version: AtomicU64,
}

/// Asks the cluster.
pub(super) fn find(topology: &Topology, application_id: &str, log: &dyn Log) -> Result<Found> {
    let mut found = Found::new();
    if topology.patterns().is_empty() {
        return Ok(found);
    }
    let reader = |topic: &str| topology.pattern_reader(application_id, topic);
    for (topic, info) in log.topics(&|topic| !matches!(reader(topic), Ok(None)))? {
        found.extend(reader(&topic)?.map(|reader| (topic, (reader, info))));
    }
    match found.len() {
        count if count > MOST_MATCHES => Err(Error::doubt(
            format_args!("{count} topics match the patterns, and the limit is {MOST_MATCHES}"),
            "narrow the patterns, or share the topics among several applications",
        )),
        _ => Ok(found),
    }
}

impl Layout {
    /// Takes these as the matches, unless a task's stores could not take one of them.
    pub fn set_matches(&self, topology: &Topology, mut found: Found) -> Result<()> {
        for (topic, (reader, info)) in &found {
            let (tasks, count) = (self.own_input(*reader).1, info.partitions);
            // Only then does a key of this topic reach the task that it does from the others.
            if count % tasks != 0
                && let Some(store) = topology.sub_topologies()[reader.sub_topology].stores.first()
            {
                return Err(Error::doubt(
                    format_args!(
                        "{topic} has {count} partitions and {} has {tasks}, so its keys would miss \
                         their state",
                        store.name
                    ),
                    format!(
                        "repartition the stream first, or give the topic a multiple of {tasks}"
                    ),
                ));
            }
        }
        let mut known = self.matches.found.lock();
        // A topic that was recreated is away for a round, in which its tasks forget their offsets.
        found.retain(|topic, (_, info)| known.get(topic).is_none_or(|(_, it)| it.id == info.id));
        for topic in known.keys().filter(|topic| !found.contains_key(*topic)) {
            tracing::warn!("{topic} was deleted, with any records that were not yet read");
        }
        for topic in found.keys().filter(|topic| !known.contains_key(*topic)) {
            tracing::info!("reading {topic}, which matches a pattern");
        }
        if *known != found {
            *known = found;
            self.matches.version.fetch_add(1, Ordering::Release);
        }
        Ok(())
    }

    pub fn matches_version(&self) -> u64 {
        self.matches.version.load(Ordering::Acquire)
    }

    pub fn matches_of(&self, task: TaskId) -> Vec<Match> {
        let (found, mut matches) = (self.matches.found.lock(), Vec::new());
        for (topic, (reader, info)) in found.iter() {
            let tasks = self.own_input(*reader).1;
            if reader.sub_topology == task.sub_topology && task.partition < tasks {
                let numbers = (task.partition..info.partitions).step_by(tasks as usize);
                matches.extend(numbers.map(|number| Match {
                    partition: (topic.clone(), number),
                    topic_id: info.id,
                    source: reader.input,
                }));
            }
        }
        matches
    }

    /// The source that reads `topic`, by name or by pattern.
    pub fn source_of(&self, topic: &str) -> Option<Reader> {
        let named = self.reader(topic).map(|(sub_topology, input)| Reader { sub_topology, input });
        named.or_else(|| Some(self.matches.found.lock().get(topic)?.0))
    }

    /// Of a watched topic or a match.
    pub fn topic_id(&self, topic: &str) -> Result<u128> {
        let watched = self.watched.get(topic).copied();
        let info = watched.or_else(|| Some(self.matches.found.lock().get(topic)?.1));
        info.map(|info| info.id).ok_or_else(|| deleted(topic))
    }

    /// For a partition of a match, that of its source's own input. Any other stays as it is.
    pub fn stand_in(&self, (topic, number): Partition) -> Partition {
        match self.matches.found.lock().get(&topic).map(|(reader, _)| self.own_input(*reader)) {
            Some((own, tasks)) => (own.to_owned(), number % tasks),
            None => (topic, number),
        }
    }

    /// Its name and its partitions.
    fn own_input(&self, reader: Reader) -> (&str, i32) {
        let input = &self.subs[reader.sub_topology].inputs[reader.input];
        (&input.name, input.info.partitions)
    }
}

fn deleted(topic: &str) -> Error {
    Error::Kafka { action: format!("read {topic}"), cause: "it has been deleted".into() }
}

/// Looks for matches now and then.
pub(super) struct Discovery {
    /// On the clock's uptime.
    looked_at: Duration,
}

impl Discovery {
    pub fn new(instance: &Instance) -> Self {
        Self { looked_at: instance.clock.uptime() }
    }

    pub fn is_due(&self, instance: &Instance) -> bool {
        !instance.topology.patterns().is_empty()
            && instance.clock.uptime() - self.looked_at >= instance.config.pattern_interval
    }

    pub fn step(&mut self, instance: &Instance) -> Result<()> {
        let Instance { topology, config, layout, log, clock, .. } = instance;
        if self.is_due(instance) {
            layout.set_matches(topology, find(topology, &config.application_id, &**log)?)?;
            self.looked_at = clock.uptime();
        }
        Ok(())
    }
}
