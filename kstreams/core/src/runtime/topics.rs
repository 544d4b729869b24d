//! Makes sure at the start that an application's topics exist, and that they can be trusted.

use std::collections::{BTreeMap, HashMap};

use super::assignment::members_topic;
use super::first_offsets;
use super::layout::{InputTopic, Layout, SubLayout, offsets_topic, task_counts};
use super::patterns::{self, Found, Matches};
use super::ports::{Log, Partition, TopicInfo, TopicSpec};
use crate::topology::{Reader, TopicName};
use crate::{Config, Error, Recovery, Result, Topology};

/// How long changelogs keep tombstones, and so how long saved state can be caught up.
pub(super) const TOMBSTONE_RETENTION_MS: i64 = 24 * 60 * 60 * 1000;

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Source,
    Global,
    Repartition,
    Pattern,
    Changelog,
    Offsets,
    Members,
    Sink,
}

impl Purpose {
    fn is_internal(self) -> bool {
        !matches!(self, Self::Source | Self::Global | Self::Sink)
    }

    fn spec(self, name: &str, partitions: i32, config: &Config) -> TopicSpec {
        let mut spec = self.default_spec(name, partitions);
        if self.is_internal() {
            spec.config.retain(|(name, _)| !config.internal_topic_config.contains_key(name));
            spec.config.extend(config.internal_topic_config.clone());
        }
        TopicSpec { replication_factor: config.replication_factor, ..spec }
    }

    fn default_spec(self, name: &str, partitions: i32) -> TopicSpec {
        let spec = TopicSpec::new(name, partitions);
        let internal = |policy| {
            spec.clone().set("cleanup.policy", policy).set("message.timestamp.type", "CreateTime")
        };
        match self {
            Self::Source | Self::Sink | Self::Pattern => spec,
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
    let mut known = sources(topology, config, log)?;
    let matches = patterns::find(topology, &config.application_id, log)?;
    let partitions = widths(topology, config, &matches, &mut known, log)?;
    let counts = task_counts(topology, &partitions, config.partitions)?;
    let wanted = wanted(topology, config, &counts);
    let mut missing = Vec::new();
    for (spec, purpose) in &wanted {
        if known.contains_key(&spec.name) {
            continue;
        }
        match log.describe(&spec.name)? {
            Some(info) => {
                check_existing(spec, *purpose, info, config, log)?;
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
        let changelogs = sub.changelogs(id);
        if sub.is_global() { SubLayout::default() } else { SubLayout { tasks, inputs, changelogs } }
    });
    let watched = wanted.iter().filter(|(_, purpose)| *purpose != Purpose::Sink);
    let watched = watched.map(|(spec, _)| (spec.name.clone(), known[&spec.name])).collect();
    let (subs, latest) = (subs.collect(), BTreeMap::new());
    let mut layout = Layout { subs, watched, offsets_topic, matches: Matches::default(), latest };
    layout.set_matches(topology, matches)?;
    let is_new = |topic: &str| missing.iter().any(|spec| spec.name == topic);
    layout.latest = first_offsets::latest(topology, &layout, is_new, log)?;
    Ok(layout)
}

/// The partitions of each source. A pattern's own topic is created here, before anything that
/// depends on its count: another instance may get there first, having seen other matches.
fn widths(
    topology: &Topology,
    config: &Config,
    matches: &Found,
    known: &mut BTreeMap<String, TopicInfo>,
    log: &dyn Log,
) -> Result<HashMap<TopicName, i32>> {
    let (id, mut widths) = (&config.application_id, HashMap::new());
    for (sub_topology, sub) in topology.sub_topologies().iter().enumerate() {
        for (input, topic) in sub.inputs.iter().enumerate() {
            let name = topic.resolve(id);
            if matches!(topic, TopicName::Pattern(_)) && !known.contains_key(&name) {
                let beside = sub.inputs.iter().filter_map(|it| known.get(&it.resolve(id)));
                let own = matches.values().filter(|it| it.0 == Reader { sub_topology, input });
                let count = (beside.map(|info| info.partitions).max())
                    .or(own.map(|(_, info)| info.partitions).max());
                let spec = Purpose::Pattern.spec(&name, count.unwrap_or(config.partitions), config);
                known.extend(log.create(&[spec])?.pop().map(|info| (name.clone(), info)));
            }
            widths.extend(known.get(&name).map(|info| (topic.clone(), info.partitions)));
        }
    }
    Ok(widths)
}

/// The source topics that exist.
fn sources(
    topology: &Topology,
    config: &Config,
    log: &dyn Log,
) -> Result<BTreeMap<String, TopicInfo>> {
    let mut found = BTreeMap::new();
    for input in topology.sub_topologies().iter().flat_map(|sub| &sub.inputs) {
        if matches!(input, TopicName::Repartition(_)) {
            continue;
        }
        let name = input.resolve(&config.application_id);
        match log.describe(&name)? {
            Some(info) => drop(found.insert(name, info)),
            None if matches!(input, TopicName::Pattern(_)) || topology.creates(input) => {}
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
            wanted.push((purpose.spec(name, partitions, config), purpose));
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
                TopicName::Pattern(_) => Purpose::Pattern,
            };
            add(&topic.resolve(id), count, purpose, &[]);
        }
        for changelog in sub.changelogs(id) {
            add(&changelog, count, Purpose::Changelog, &[]);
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
    config: &Config,
    log: &dyn Log,
) -> Result<()> {
    let name = &spec.name;
    if !purpose.is_internal() || purpose == Purpose::Members {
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
    for (setting, wanted) in &config.internal_topic_config {
        if let Some(found) = settings.get(setting).filter(|found| *found != wanted) {
            tracing::warn!("{name} exists, so it keeps {setting}={found} in place of {wanted}");
        }
    }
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
        let changelogs = partitions(sub.changelogs(id));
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
