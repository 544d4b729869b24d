//! Makes sure at the start that an application's topics exist, and that they can be trusted.

use std::collections::BTreeMap;

use super::assignment::members_topic;
use super::layout::{InputTopic, Layout, SubLayout, offsets_topic, task_counts};
use super::ports::{Log, Partition, TopicInfo, TopicSpec};
use crate::topology::TopicName;
use crate::{Config, Error, Recovery, Result, Topology};

/// How long changelogs keep tombstones, and so how long saved state can be caught up.
pub(super) const TOMBSTONE_RETENTION_MS: i64 = 24 * 60 * 60 * 1000;

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Source,
    Global,
    Repartition,
    Changelog,
    Offsets,
    Members,
    Sink,
}

impl Purpose {
    fn spec(self, name: &str, partitions: i32) -> TopicSpec {
        let spec = TopicSpec::new(name, partitions);
        let internal = |policy| {
            spec.clone().set("cleanup.policy", policy).set("message.timestamp.type", "CreateTime")
        };
        match self {
            Self::Source | Self::Sink => spec,
            Self::Global => spec.set("cleanup.policy", "compact"),
            Self::Repartition => {
                internal("delete").set("retention.ms", "-1").set("segment.bytes", "52428800")
            }
            // The active segment is never compacted, and a full restore has to read all of it.
            Self::Changelog => internal("compact")
                .set("segment.bytes", "67108864")
                .set("delete.retention.ms", TOMBSTONE_RETENTION_MS.to_string()),
            Self::Offsets => internal("compact").set("segment.bytes", "16777216"),
            // Only recent posts matter, and members repeat theirs for a newcomer.
            Self::Members => internal("delete")
                .set("retention.ms", "-1")
                .set("retention.bytes", "1048576")
                .set("segment.bytes", "1048576"),
        }
    }
}

pub(super) fn prepare(topology: &Topology, config: &Config, log: &dyn Log) -> Result<Layout> {
    let mut known = sources(topology, log)?;
    let partitions = known.iter().map(|(name, info)| (name.clone(), info.partitions)).collect();
    let counts = task_counts(topology, &partitions, config.partitions)?;
    let wanted = wanted(topology, config, &counts);
    let mut missing = Vec::new();
    for (spec, purpose) in &wanted {
        if known.contains_key(&spec.name) {
            continue;
        }
        match log.describe(&spec.name)? {
            Some(info) => {
                check_existing(spec, *purpose, info, log)?;
                known.insert(spec.name.clone(), info);
            }
            None => missing.push(spec.clone()),
        }
    }
    let offsets_topic = offsets_topic(&config.application_id);
    if !known.contains_key(&offsets_topic) {
        check_offsets_remain(topology, config, &counts, &known, log)?;
    }
    if !missing.is_empty() {
        known.extend(missing.iter().map(|spec| spec.name.clone()).zip(log.create(&missing)?));
    }

    let id = &config.application_id;
    let subs = topology.sub_topologies().iter().zip(counts).map(|(sub, tasks)| {
        let input = |topic: &TopicName| InputTopic {
            name: topic.resolve(id),
            info: known[&topic.resolve(id)],
            is_repartition: matches!(topic, TopicName::Repartition(_)),
        };
        let inputs = sub.inputs.iter().map(input).collect();
        let changelogs = sub.stores.iter().map(|store| store.changelog(id)).collect();
        if sub.is_global() { SubLayout::default() } else { SubLayout { tasks, inputs, changelogs } }
    });
    let watched = wanted.iter().filter(|(_, purpose)| *purpose != Purpose::Sink);
    let watched = watched.map(|(spec, _)| (spec.name.clone(), known[&spec.name])).collect();
    Ok(Layout { subs: subs.collect(), watched, offsets_topic })
}

/// The source topics that exist.
fn sources(topology: &Topology, log: &dyn Log) -> Result<BTreeMap<String, TopicInfo>> {
    let mut found = BTreeMap::new();
    for input in topology.sub_topologies().iter().flat_map(|sub| &sub.inputs) {
        let TopicName::External(name) = input else { continue };
        match log.describe(name)? {
            Some(info) => drop(found.insert(name.clone(), info)),
            None if topology.creates(input) => {}
            None => {
                return Err(Error::doubt(
                    format_args!("the source topic {name} does not exist"),
                    "check its name, create it, or read it with Consumed::create_if_missing",
                ));
            }
        }
    }
    Ok(found)
}

/// Every topic, as it would be created.
fn wanted(topology: &Topology, config: &Config, counts: &[i32]) -> Vec<(TopicSpec, Purpose)> {
    let (id, mut wanted) = (&config.application_id, Vec::<(TopicSpec, Purpose)>::new());
    let mut add = |name: &str, partitions, purpose: Purpose, settings: &[(String, String)]| {
        let index = wanted.iter().position(|(spec, _)| spec.name == name).unwrap_or_else(|| {
            let (spec, replication_factor) =
                (purpose.spec(name, partitions), config.replication_factor);
            wanted.push((TopicSpec { replication_factor, ..spec }, purpose));
            wanted.len() - 1
        });
        if wanted[index].0.config.is_empty() {
            wanted[index].0.config = settings.to_vec();
        }
    };
    for (sub, &count) in topology.sub_topologies().iter().zip(counts) {
        for topic in &sub.inputs {
            let purpose = match topic {
                _ if sub.is_global() => Purpose::Global,
                TopicName::External(_) => Purpose::Source,
                TopicName::Repartition(_) => Purpose::Repartition,
            };
            add(&topic.resolve(id), count, purpose, &[]);
        }
        for store in sub.stores.iter().filter(|_| !sub.is_global()) {
            add(&store.changelog(id), count, Purpose::Changelog, &[]);
        }
    }
    for (topic, settings) in topology.sinks() {
        add(&topic.resolve(id), config.partitions, Purpose::Sink, settings);
    }
    add(&topology.dead_letter_topic(id), config.partitions, Purpose::Sink, &[]);
    add(&offsets_topic(id), 1, Purpose::Offsets, &[]);
    add(&members_topic(id), 1, Purpose::Members, &[]);
    wanted
}

fn check_existing(
    spec: &TopicSpec,
    purpose: Purpose,
    info: TopicInfo,
    log: &dyn Log,
) -> Result<()> {
    let name = &spec.name;
    if matches!(purpose, Purpose::Source | Purpose::Global | Purpose::Sink | Purpose::Members) {
        return Ok(());
    }
    if purpose != Purpose::Offsets && info.partitions != spec.partitions {
        return Err(Error::Config(format!(
            "{name} has {} partitions, but its input has {}; state is tied to the partition count, \
             so reset the application or use a new application id",
            info.partitions, spec.partitions
        )));
    }
    let settings = match log.settings(name) {
        Err(error) if error.recovery() == Recovery::Stop => {
            tracing::warn!("the settings of {name} are not checked: {error}");
            return Ok(());
        }
        settings => settings?,
    };
    let Some(policy) = settings.get("cleanup.policy") else { return Ok(()) };
    let is_unlimited = |limit| settings.get(limit).is_none_or(|value| value == "-1");
    let expires = policy.contains("delete")
        && !(is_unlimited("retention.ms") && is_unlimited("retention.bytes"));
    let (is_sound, needed) = match purpose {
        Purpose::Repartition => (!policy.contains("compact"), "delete"),
        _ => (policy.contains("compact") && !expires, "compact"),
    };
    match is_sound {
        true => Ok(()),
        false => Err(Error::doubt(
            format_args!(
                "{name} has cleanup.policy={policy}, so the broker can delete live records"
            ),
            format!("set its cleanup.policy to {needed}"),
        )),
    }
}

/// Without an offsets topic, only the group knows how much input the state holds. It is looked for
/// once more at the end, in case another instance has just started.
fn check_offsets_remain(
    topology: &Topology,
    config: &Config,
    counts: &[i32],
    known: &BTreeMap<String, TopicInfo>,
    log: &dyn Log,
) -> Result<()> {
    let id = &config.application_id;
    for (sub, &count) in topology.sub_topologies().iter().zip(counts) {
        let partitions = |topics: Vec<String>| -> Vec<Partition> {
            let topics = topics.into_iter().filter(|topic| known.contains_key(topic));
            topics.flat_map(|topic| (0..count).map(move |n| (topic.clone(), n))).collect()
        };
        let changelogs = partitions(sub.stores.iter().map(|it| it.changelog(id)).collect());
        let mut written = log.ends(&changelogs)?;
        written.retain(|_, end| *end > 0);
        if written.is_empty() {
            continue;
        }
        let commits =
            log.commits(&partitions(sub.inputs.iter().map(|it| it.resolve(id)).collect()))?;
        let orphan = written.keys().find(|(_, n)| !commits.keys().any(|(_, other)| other == n));
        if let Some((topic, partition)) = orphan
            && log.describe(&offsets_topic(id))?.is_none()
        {
            return Err(Error::doubt(
                format_args!(
                    "{topic}-{partition} holds state, but the group {id} has no offsets for its \
                     input, which would be counted again; they may have expired"
                ),
                "set the group's offsets to where the application stopped, or reset it",
            ));
        }
    }
    Ok(())
}
