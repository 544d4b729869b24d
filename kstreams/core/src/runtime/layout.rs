//! A topology's tasks, and the partitions that each one owns.
//!
//! A task owns one partition number of each of its inputs and changelogs. So where a sub-topology
//! has state, all of those must have the same count. All tasks with one number run on one
//! thread, as `assignment` decides.

use std::collections::{BTreeMap, HashMap};

use super::patterns::Matches;
use super::ports::{Offsets, Partition, TopicInfo};
use crate::topology::{SubTopology, TopicName};
use crate::{Error, Result, TaskId, Topology};

pub(super) struct Layout {
    /// By sub-topology. A global one has no tasks.
    pub subs: Vec<SubLayout>,
    /// Every topic that the application reads or keeps state in, as it was at the start.
    pub watched: BTreeMap<String, TopicInfo>,
    pub offsets_topic: String,
    pub matches: Matches,
    /// The ends at the start, of the inputs that begin at the latest offsets.
    pub latest: Offsets,
}

#[derive(Default)]
pub(super) struct SubLayout {
    pub tasks: i32,
    /// In the order of the sub-topology's inputs.
    pub inputs: Vec<InputTopic>,
    /// In the order of its stores, of which the last may have none.
    pub changelogs: Vec<String>,
}

pub(super) struct InputTopic {
    pub name: String,
    pub info: TopicInfo,
    pub is_repartition: bool,
}

pub fn offsets_topic(application_id: &str) -> String {
    format!("{application_id}-offsets")
}

impl InputTopic {
    /// A stateless task has no partition of an input with fewer than the others.
    pub fn partition(&self, number: i32) -> Option<Partition> {
        (number < self.info.partitions).then(|| (self.name.clone(), number))
    }
}

impl Layout {
    pub fn tasks_of(&self, sub_topology: usize) -> impl Iterator<Item = TaskId> + use<> {
        (0..self.subs[sub_topology].tasks).map(move |partition| TaskId { sub_topology, partition })
    }

    pub fn tasks(&self) -> impl Iterator<Item = TaskId> {
        (0..self.subs.len()).flat_map(|sub_topology| self.tasks_of(sub_topology))
    }

    /// With those that match its patterns at the moment.
    pub fn inputs(&self, task: TaskId) -> impl Iterator<Item = Partition> {
        self.named_inputs(task).chain(self.matches_of(task).into_iter().map(|it| it.partition))
    }

    pub fn named_inputs(&self, task: TaskId) -> impl Iterator<Item = Partition> {
        let inputs = self.subs[task.sub_topology].inputs.iter();
        inputs.filter_map(move |input| input.partition(task.partition))
    }

    pub fn all_inputs(&self) -> Vec<Partition> {
        self.tasks().flat_map(|task| self.inputs(task)).collect()
    }

    pub fn changelogs(&self, task: TaskId) -> impl Iterator<Item = Partition> {
        let topics = self.subs[task.sub_topology].changelogs.iter();
        topics.map(move |topic| (topic.clone(), task.partition))
    }

    /// The sub-topology that reads `topic`, and the topic's index among its inputs.
    pub fn reader(&self, topic: &str) -> Option<(usize, usize)> {
        self.find(|sub| sub.inputs.iter().position(|input| input.name == topic))
    }

    /// The sub-topology that logs to `topic`, and the index of that store.
    pub fn logger(&self, topic: &str) -> Option<(usize, usize)> {
        self.find(|sub| sub.changelogs.iter().position(|changelog| changelog == topic))
    }

    /// The number of partitions of each store. A global one is whole on every thread.
    pub fn store_partitions(&self, topology: &Topology) -> HashMap<String, i32> {
        let subs = topology.sub_topologies().iter().zip(&self.subs);
        subs.flat_map(|(sub, layout)| {
            sub.stores.iter().map(|store| (store.name.clone(), layout.tasks.max(1)))
        })
        .collect()
    }

    fn find(&self, within: impl Fn(&SubLayout) -> Option<usize>) -> Option<(usize, usize)> {
        self.subs.iter().enumerate().find_map(|(index, sub)| Some((index, within(sub)?)))
    }
}

pub(super) fn has_grown(topic: &str) -> Error {
    Error::doubt(
        format_args!("{topic} has gained partitions since the start"),
        "start the application again; if it has state, reset it first, because keys have moved",
    )
}

/// The tasks of each sub-topology: as many as its existing inputs have partitions. Behind a
/// repartition, as many as feed it.
pub(super) fn task_counts(
    topology: &Topology,
    existing: &HashMap<TopicName, i32>,
    default: i32,
) -> Result<Vec<i32>> {
    let subs = topology.sub_topologies();
    let mut counts = subs
        .iter()
        .map(|sub| own_count(topology, sub, existing, default))
        .collect::<Result<Vec<_>>>()?;
    for _ in 0..subs.len() {
        for (index, sub) in subs.iter().enumerate() {
            let upstream = subs.iter().zip(&counts).filter(|(other, _)| topology.feeds(other, sub));
            counts[index] = counts[index].or(upstream.filter_map(|(_, count)| *count).max());
        }
    }
    let counts: Vec<_> = counts.into_iter().map(|count| count.unwrap_or(default)).collect();
    let mut partitioned = subs.iter().zip(&counts).filter(|(_, count)| **count > 1);
    partitioned.try_for_each(|(sub, _)| topology.check_partitionable(sub))?;
    Ok(counts)
}

fn own_count(
    topology: &Topology,
    sub: &SubTopology,
    existing: &HashMap<TopicName, i32>,
    default: i32,
) -> Result<Option<i32>> {
    let external = || sub.inputs.iter().filter(|it| !matches!(it, TopicName::Repartition(_)));
    let found: Vec<_> =
        external().filter_map(|topic| Some((topic.label(), existing.get(topic)?))).collect();
    let stateful =
        sub.nodes.iter().map(|&node| topology.node(node)).rfind(|node| !node.stores().is_empty());
    if let Some(node) = stateful
        && found.iter().any(|(_, count)| *count != found[0].1)
    {
        let counts: Vec<_> =
            found.iter().map(|(topic, count)| format!("{topic} has {count}")).collect();
        let problem = format!(
            "its inputs need equal partition counts, but {}; repartition one",
            counts.join(" and ")
        );
        return Err(Error::topology(&node.name, problem));
    }
    Ok(found.iter().map(|(_, count)| **count).max().or(external().next().map(|_| default)))
}
