//! The topics that a topology needs, and their partition counts.
//!
//! A task owns one partition number of each of its inputs and changelogs. So where a sub-topology
//! has state, all of those must have the same count.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::kafka::TopicSpec;
use crate::kafka::cluster::{Cluster, Partition};
use crate::topology::{SubTopology, TopicName};
use crate::{Config, Error, Result, TaskId, Topology};

/// How long changelogs keep tombstones, and so how long saved state can be caught up.
pub(super) const TOMBSTONE_RETENTION_MS: i64 = 24 * 60 * 60 * 1000;

pub(super) struct Layout {
    /// By name, the topics that the group reads.
    pub sources: BTreeMap<String, SourceTopic>,
    /// By sub-topology.
    pub task_counts: Vec<i32>,
}

#[derive(Debug)]
pub(super) struct SourceTopic {
    pub sub_topology: usize,
    /// The index among the sub-topology's inputs.
    pub input: usize,
    pub partitions: i32,
    pub is_repartition: bool,
    /// The tasks whose watermarks it carries: none unless windows depend on it.
    pub writers: Vec<TaskId>,
}

impl Layout {
    pub fn prepare(topology: &Topology, config: &Config, cluster: &Cluster) -> Result<Self> {
        let application_id = &config.application_id;
        let mut existing = BTreeMap::new();
        for input in topology.sub_topologies().iter().flat_map(|sub| &sub.inputs) {
            if let TopicName::External(name) = input
                && let Some(info) = cluster.describe_at_start(name)?
            {
                existing.insert(name.clone(), info.partitions);
            }
        }
        let counts = task_counts(topology, &existing, config.partitions)?;

        let tombstone_retention = TOMBSTONE_RETENTION_MS.to_string();
        let changelog = [CHANGELOG, &[("delete.retention.ms", &tombstone_retention)]].concat();
        let (mut topics, mut sources) = (Topics { config, specs: Vec::new() }, BTreeMap::new());
        for (index, (sub, &count)) in topology.sub_topologies().iter().zip(&counts).enumerate() {
            if sub.is_global() {
                let name = sub.inputs[0].label();
                topics.add(&name, count, false, &[("cleanup.policy", "compact")]);
                continue;
            }
            for (input, topic) in sub.inputs.iter().enumerate() {
                let name = topic.resolve(application_id);
                let partitions = existing.get(&name).copied().unwrap_or(count);
                let is_repartition = matches!(topic, TopicName::Repartition(_));
                topics.add(&name, partitions, true, if is_repartition { REPARTITION } else { &[] });
                let has_watermarks =
                    is_repartition && needs_event_time(topology, sub, counts.len());
                let writers =
                    if has_watermarks { writers(topology, &counts, topic) } else { Vec::new() };
                sources.insert(
                    name,
                    SourceTopic { sub_topology: index, input, partitions, is_repartition, writers },
                );
            }
            for store in &sub.stores {
                topics.add(&store.changelog(application_id), count, true, &changelog);
            }
        }
        for (topic, settings) in topology.sinks() {
            let settings: Vec<_> =
                settings.iter().map(|(name, value)| (&name[..], &value[..])).collect();
            topics.add(&topic.resolve(application_id), config.partitions, false, &settings);
        }
        topics.add(&topology.dead_letter_topic(application_id), config.partitions, false, &[]);
        topics.ensure(cluster)?;
        Ok(Self { sources, task_counts: counts })
    }

    /// The task that reads an assigned partition.
    pub fn task(&self, topic: &str, partition: i32) -> Result<TaskId> {
        match self.sources.get(topic).filter(|source| partition < source.partitions) {
            Some(source) => Ok(TaskId { sub_topology: source.sub_topology, partition }),
            None => Err(Error::Config(format!(
                "{topic} has gained partitions since the start; restart the application"
            ))),
        }
    }

    /// The number of partitions of each store. A global one is whole on every thread.
    pub fn store_partitions(&self, topology: &Topology) -> HashMap<String, i32> {
        let subs = topology.sub_topologies().iter().zip(&self.task_counts);
        subs.flat_map(|(sub, &count)| {
            sub.stores
                .iter()
                .map(move |store| (store.name.clone(), if sub.is_global() { 1 } else { count }))
        })
        .collect()
    }

    /// Checks that each stateful task was given all of its inputs.
    pub fn check_together(
        &self,
        topology: &Topology,
        tasks: &BTreeSet<TaskId>,
        assigned: &[Partition],
    ) -> Result<()> {
        for task in tasks
            .iter()
            .filter(|task| !topology.sub_topologies()[task.sub_topology].stores.is_empty())
        {
            let mut inputs =
                self.sources.iter().filter(|(_, source)| source.sub_topology == task.sub_topology);
            if let Some((topic, _)) =
                inputs.find(|(topic, _)| !assigned.contains(&((*topic).clone(), task.partition)))
            {
                return Err(Error::Config(format!(
                    "task {task} was assigned without its partition of {topic}; all instances with one \
                     application id must run the same topology"
                )));
            }
        }
        Ok(())
    }
}

const CHANGELOG: &[(&str, &str)] = &[
    ("cleanup.policy", "compact"),
    ("message.timestamp.type", "CreateTime"),
    // The active segment is never compacted, and a full restore has to read all of it.
    ("segment.bytes", "67108864"),
];

const REPARTITION: &[(&str, &str)] = &[
    ("cleanup.policy", "delete"),
    ("message.timestamp.type", "CreateTime"),
    ("retention.ms", "-1"),
    ("segment.bytes", "52428800"),
];

struct Topics<'a> {
    config: &'a Config,
    /// With whether the partition count has to match.
    specs: Vec<(TopicSpec, bool)>,
}

impl Topics<'_> {
    fn add(&mut self, name: &str, partitions: i32, is_exact: bool, settings: &[(&str, &str)]) {
        let settings = settings.iter().map(|&(name, value)| (name.to_owned(), value.to_owned()));
        match self.specs.iter_mut().find(|(spec, _)| spec.name == name) {
            Some((spec, _)) if spec.config.is_empty() => spec.config.extend(settings),
            Some(_) => {}
            None => {
                let (replication_factor, config) =
                    (self.config.replication_factor, settings.collect());
                self.specs.push((
                    TopicSpec { name: name.to_owned(), partitions, replication_factor, config },
                    is_exact,
                ));
            }
        }
    }

    fn ensure(self, cluster: &Cluster) -> Result<()> {
        let (specs, exact): (Vec<_>, Vec<_>) = self.specs.into_iter().unzip();
        for ((spec, is_exact), info) in specs.iter().zip(exact).zip(cluster.ensure(&specs)?) {
            if is_exact && info.partitions != spec.partitions {
                return Err(Error::Config(format!(
                    "{} has {} partitions, but its input has {}; state is tied to the partition \
                     count, so reset the application or use a new application id",
                    spec.name, info.partitions, spec.partitions
                )));
            }
        }
        Ok(())
    }
}

/// Whether `sub` has windows, or leads to some within `depth` topics.
fn needs_event_time(topology: &Topology, sub: &SubTopology, depth: usize) -> bool {
    let mut next =
        topology.sub_topologies().iter().filter(|next| depth > 0 && topology.feeds(sub, next));
    sub.stores.iter().any(|store| store.is_timed)
        || next.any(|next| needs_event_time(topology, next, depth - 1))
}

fn writers(topology: &Topology, counts: &[i32], topic: &TopicName) -> Vec<TaskId> {
    let subs =
        topology.sub_topologies().iter().enumerate().filter(|(_, sub)| topology.writes(sub, topic));
    subs.flat_map(|(sub_topology, _)| {
        (0..counts[sub_topology]).map(move |partition| TaskId { sub_topology, partition })
    })
    .collect()
}

/// The tasks of each sub-topology: as many as its existing inputs have partitions. Behind a
/// repartition, as many as feed it.
fn task_counts(
    topology: &Topology,
    existing: &BTreeMap<String, i32>,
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
    Ok(counts.into_iter().map(|count| count.unwrap_or(default)).collect())
}

fn own_count(
    topology: &Topology,
    sub: &SubTopology,
    existing: &BTreeMap<String, i32>,
    default: i32,
) -> Result<Option<i32>> {
    let external = || sub.inputs.iter().filter(|topic| matches!(topic, TopicName::External(_)));
    let found: Vec<_> =
        external().filter_map(|topic| existing.get_key_value(&topic.label())).collect();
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
