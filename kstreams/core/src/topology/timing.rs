//! Where a topology's time comes from, and where it matters.
//!
//! Time matters at a *gate*: a windowed operator, or a repartition that leads to one. It gets there
//! from *feeds*: the nearest sources and windowed operators upstream. This is the plan, made once
//! for a topology; `processor::gate` follows it in each task.

use std::collections::BTreeSet;

use super::{NodeSpec, Role, SubTopology, TopicName};
use crate::processor::Name;

/// What a node does to the time of its records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Timing {
    /// No record leaves it with an earlier timestamp than it came with.
    #[default]
    Keeps,
    /// It runs the application's code, which can set any timestamp.
    MayRewrite,
    /// It can keep a record waiting, though not for time to pass. It has a gate, named after its
    /// first store, only if windows follow.
    Delays,
    /// It has windows, and can still send a result this long after the record.
    Holds {
        open_for: i64,
        /// `None` for a join, which does not judge a record by its source's time.
        grace: Option<i64>,
    },
}

pub(crate) struct GatePlan {
    pub node: usize,
    pub sub_topology: usize,
    /// Of its store or topic, so that it is the same after the topology has changed.
    pub name: String,
    pub feeds: Vec<Feed>,
    /// The nodes between it and its feeds that may rewrite timestamps.
    pub rewriters: BTreeSet<usize>,
    /// How long the windows upstream can hold a result back.
    pub upstream_delay: i64,
    /// For a repartition: a record that is at most this far behind its source is late nowhere.
    pub tolerance: Option<i64>,
    /// Whether another gate waits for this one.
    pub holds_others: bool,
}

pub(crate) struct Feed {
    pub origin: Origin,
    /// Whether windows lie between it and the source topics.
    pub is_held: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum Origin {
    /// A source topic, by its index among the sub-topology's inputs.
    Topic { input: usize },
    /// A repartition topic, and the gate that writes it.
    Repartition { input: usize, writer: usize },
    /// The gate of a windowed operator.
    Operator(usize),
}

/// The time that one source topic gives one gate. Nothing else can be idle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SourceClock {
    pub sub_topology: usize,
    pub input: usize,
    /// What the source's own records have brought it to.
    pub time: Name,
    /// What the others have carried it to while it was idle.
    pub floor: Name,
}

/// Source clocks that meet at a gate, so that one can hold back the others.
#[derive(Clone, Default)]
pub(crate) struct ClockGroup {
    pub clocks: BTreeSet<SourceClock>,
    /// Behind a repartition all partitions meet. Otherwise only those of one number do.
    pub spans_partitions: bool,
}

#[derive(Default)]
pub(crate) struct TimePlan {
    /// Each comes after the gates that feed it.
    pub gates: Vec<GatePlan>,
    pub groups: Vec<ClockGroup>,
}

impl GatePlan {
    /// Its one source topic, if timestamps may be rewritten on the way from there. The records then
    /// come in a fixed order, so the gate can take its time from them as a source does.
    pub fn rewritten_source(&self) -> Option<usize> {
        match self.feeds[..] {
            [Feed { origin: Origin::Topic { input }, .. }] if !self.rewriters.is_empty() => {
                Some(input)
            }
            _ => None,
        }
    }

    pub fn clock(&self, input: usize, sub: &SubTopology) -> SourceClock {
        let topic = sub.inputs[input].label();
        let time = match self.rewritten_source() {
            Some(_) => Name::of("time", &self.name),
            None => Name::watermark(&sub.inputs[input]),
        };
        let floor = Name::of("floor", &format!("{} {topic}", self.name));
        SourceClock { sub_topology: self.sub_topology, input, time, floor }
    }
}

impl TimePlan {
    pub fn new(nodes: &[NodeSpec], subs: &[SubTopology]) -> Self {
        let (mut plan, ahead) = (Self::default(), windows_ahead(nodes));
        // For each node: the origins of what leaves it, and the rewriters since those.
        let mut leaving: Vec<(BTreeSet<usize>, BTreeSet<usize>)> = Vec::new();
        for (index, node) in nodes.iter().enumerate() {
            let parents = || node.parents.iter().map(|&parent| &leaving[parent]);
            let origins: BTreeSet<_> = parents().flat_map(|it| &it.0).copied().collect();
            let mut rewriters: BTreeSet<_> = parents().flat_map(|it| &it.1).copied().collect();
            let holds = matches!(node.timing, Timing::Holds { .. })
                || (node.timing == Timing::Delays && ahead[index].is_some());
            let name = match &node.role {
                Role::Sink(topic, _) if ahead[index].is_some() => Some(topic.label()),
                Role::Processor(stores) if holds => stores.first().map(|it| it.name.clone()),
                _ => None,
            };
            if let Some(name) = name {
                let sub_topology = subs.iter().position(|sub| sub.nodes.contains(&index));
                let sub_topology = sub_topology.unwrap_or_default();
                let feeds: Vec<_> =
                    origins.iter().map(|&at| plan.feed(at, nodes, &subs[sub_topology])).collect();
                let delays = feeds.iter().map(|feed| plan.delay(feed.origin, nodes));
                plan.gates.push(GatePlan {
                    node: index,
                    sub_topology,
                    name,
                    upstream_delay: delays.max().unwrap_or(0),
                    feeds,
                    rewriters: rewriters.clone(),
                    tolerance: ahead[index].filter(|&grace| !holds && grace < i64::MAX),
                    holds_others: !holds || node.children.iter().any(|&it| ahead[it].is_some()),
                });
            }
            rewriters.extend((node.timing == Timing::MayRewrite).then_some(index));
            let is_origin = holds || matches!(node.role, Role::Source(..));
            leaving.push(if is_origin {
                ([index].into(), [].into())
            } else {
                (origins, rewriters)
            });
        }
        plan.groups = clock_groups(&plan.gates, subs);
        plan
    }

    /// The gate that writes a repartition topic, if windows depend on it.
    pub fn writer(&self, topic: &TopicName, nodes: &[NodeSpec]) -> Option<usize> {
        let writes =
            |gate: &GatePlan| matches!(&nodes[gate.node].role, Role::Sink(to, _) if to == topic);
        self.gates.iter().position(writes)
    }

    fn feed(&self, origin: usize, nodes: &[NodeSpec], sub: &SubTopology) -> Feed {
        let Role::Source(topic, _) = &nodes[origin].role else {
            let gate = self.gates.iter().position(|gate| gate.node == origin);
            return Feed { origin: Origin::Operator(gate.unwrap_or_default()), is_held: true };
        };
        let input = sub.inputs.iter().position(|it| it == topic).unwrap_or_default();
        match self.writer(topic, nodes) {
            Some(writer) => Feed {
                origin: Origin::Repartition { input, writer },
                is_held: self.gates[writer].feeds.iter().any(|feed| feed.is_held),
            },
            None => Feed { origin: Origin::Topic { input }, is_held: false },
        }
    }

    fn delay(&self, origin: Origin, nodes: &[NodeSpec]) -> i64 {
        let (Origin::Repartition { writer: gate, .. } | Origin::Operator(gate)) = origin else {
            return 0;
        };
        let gate = &self.gates[gate];
        match nodes[gate.node].timing {
            Timing::Holds { open_for, .. } => gate.upstream_delay.saturating_add(open_for),
            _ => gate.upstream_delay,
        }
    }
}

/// For each node that is or leads to a windowed operator: the least grace among the nearest ones.
fn windows_ahead(nodes: &[NodeSpec]) -> Vec<Option<i64>> {
    let mut ahead = vec![None; nodes.len()];
    for (index, node) in nodes.iter().enumerate().rev() {
        ahead[index] = match (node.timing, &node.role) {
            (Timing::Holds { grace, .. }, _) => Some(grace.unwrap_or(i64::MAX)),
            (_, Role::Sink(topic @ TopicName::Repartition(_), _)) => {
                let reads =
                    |it: &NodeSpec| matches!(&it.role, Role::Source(from, _) if from == topic);
                nodes.iter().position(reads).and_then(|reader| ahead[reader])
            }
            _ => node.children.iter().filter_map(|&child| ahead[child]).min(),
        };
    }
    ahead
}

fn clock_groups(gates: &[GatePlan], subs: &[SubTopology]) -> Vec<ClockGroup> {
    let (mut reaching, mut groups) = (Vec::<ClockGroup>::new(), Vec::<ClockGroup>::new());
    for gate in gates {
        let mut met = ClockGroup::default();
        for feed in &gate.feeds {
            match feed.origin {
                Origin::Topic { input } => {
                    met.clocks.insert(gate.clock(input, &subs[gate.sub_topology]));
                }
                Origin::Operator(other) => met.absorb(&reaching[other]),
                Origin::Repartition { writer, .. } => {
                    met.absorb(&reaching[writer]);
                    met.spans_partitions = true;
                }
            }
        }
        reaching.push(met.clone());
        let overlapping: Vec<_> =
            groups.extract_if(.., |group| !group.clocks.is_disjoint(&met.clocks)).collect();
        overlapping.iter().for_each(|group| met.absorb(group));
        groups.push(met);
    }
    groups.retain(|group| group.spans_partitions || group.clocks.len() > 1);
    groups
}

impl ClockGroup {
    fn absorb(&mut self, other: &Self) {
        self.clocks.extend(&other.clocks);
        self.spans_partitions |= other.spans_partitions;
    }
}
