//! A finished topology: the graph, checked and cut into sub-topologies.

mod check;
mod describe;
mod globals;
mod graph;
mod keyed;
mod mermaid;
mod pattern;
mod timing;

use std::sync::Arc;

pub(crate) use graph::{Graph, Keying, NodeSpec, Role, SourceKind, TopicName, is_internal};
pub(crate) use pattern::{Pattern, Reader};
pub(crate) use timing::{Feed, GatePlan, Origin, SourceClock, TimePlan, Timing};

use crate::state::StoreSpec;
use crate::{Error, Result, StartAt};

/// A checked processing graph, from [`StreamsBuilder::build`](crate::StreamsBuilder::build). It is
/// cheap to clone, and runs on Kafka, embedded or in the test driver.
#[derive(Clone)]
pub struct Topology(Arc<Plan>);

struct Plan {
    graph: Graph,
    sub_topologies: Vec<SubTopology>,
    time: TimePlan,
}

/// Nodes that pass records to each other directly or share a store, and so run in one task.
#[derive(Default)]
pub(crate) struct SubTopology {
    pub nodes: Vec<usize>,
    /// The topic of each source node, in node order.
    pub inputs: Vec<TopicName>,
    /// For each of `inputs`.
    pub kinds: Vec<SourceKind>,
    /// Its own, without the global ones that it reads. Those without a changelog come last.
    pub stores: Vec<Arc<StoreSpec>>,
}

impl Topology {
    pub(crate) fn new(graph: Graph) -> Result<Self> {
        check::check(&graph)?;
        let sub_topologies = split(&graph.nodes);
        let time = TimePlan::new(&graph.nodes, &sub_topologies);
        let topology = Self(Arc::new(Plan { graph, sub_topologies, time }));
        topology.check_globals().map(|()| topology)
    }

    pub(crate) fn nodes(&self) -> &[NodeSpec] {
        &self.0.graph.nodes
    }

    pub(crate) fn node(&self, index: usize) -> &NodeSpec {
        &self.nodes()[index]
    }

    pub(crate) fn sub_topologies(&self) -> &[SubTopology] {
        &self.0.sub_topologies
    }

    pub(crate) fn time_plan(&self) -> &TimePlan {
        &self.0.time
    }

    /// The gate that writes a repartition topic, if windows depend on it.
    pub(crate) fn writing_gate(&self, topic: &TopicName) -> Option<&GatePlan> {
        Some(&self.0.time.gates[self.0.time.writer(topic, self.nodes())?])
    }

    /// Whether a gate could move past a record that `node` keeps back until the commit. That of a
    /// repartition shows its time only with the commit, unless it has to see every timestamp.
    pub(crate) fn time_overtakes(&self, node: usize) -> bool {
        let is_plain_sink = |gate: &GatePlan| {
            matches!(self.node(gate.node).role, Role::Sink(..)) && gate.rewriters.is_empty()
        };
        let mut gates = self.0.time.gates.iter().filter(|gate| !is_plain_sink(gate));
        gates.any(|gate| gate.node != node && self.0.graph.upstream(gate.node).contains(&node))
    }

    /// Whether a missing source topic is to be created: the application asks for it, or writes it.
    pub(crate) fn creates(&self, topic: &TopicName) -> bool {
        self.0.graph.created_sources.contains(&topic.label())
            || self.sinks().any(|(written, _)| written == topic)
    }

    pub(crate) fn start_of(&self, topic: &TopicName) -> StartAt {
        self.0.graph.starts.get(topic).copied().unwrap_or_default()
    }

    /// Each sink's topic, and the settings to create it with.
    pub(crate) fn sinks(&self) -> impl Iterator<Item = (&TopicName, &[(String, String)])> {
        self.nodes().iter().filter_map(|node| match &node.role {
            Role::Sink(topic, config) => Some((topic, &config[..])),
            _ => None,
        })
    }

    /// Whether a sink of `from` writes a topic that `to` reads.
    pub(crate) fn feeds(&self, from: &SubTopology, to: &SubTopology) -> bool {
        to.inputs.iter().any(|topic| self.writes(from, topic))
    }

    /// The sub-topologies whose output reaches this one through topics.
    pub(crate) fn upstream_of(&self, sub_topology: usize) -> Vec<usize> {
        let (subs, mut found, mut pending) =
            (self.sub_topologies(), Vec::new(), vec![sub_topology]);
        while let Some(to) = pending.pop() {
            for from in 0..subs.len() {
                if !found.contains(&from) && self.feeds(&subs[from], &subs[to]) {
                    found.push(from);
                    pending.push(from);
                }
            }
        }
        found
    }

    fn writes(&self, sub_topology: &SubTopology, topic: &TopicName) -> bool {
        let mut roles = sub_topology.nodes.iter().map(|&node| &self.node(node).role);
        roles.any(|role| matches!(role, Role::Sink(written, _) if written == topic))
    }

    /// Fails if a join of `sub` would only work with one partition.
    pub(crate) fn check_partitionable(&self, sub: &SubTopology) -> Result<()> {
        let mut nodes = sub.nodes.iter().map(|&node| self.node(node));
        match nodes.find(|node| node.keying == Keying::Mismatched) {
            Some(join) => Err(Error::topology(
                &join.name,
                "a window's results lie in the partition of their inner key, and its other input's \
                 do not; repartition the results before the join",
            )),
            None => Ok(()),
        }
    }

    /// The index of the sub-topology that has this store.
    pub(crate) fn owner(&self, store: &str) -> Option<usize> {
        self.sub_topologies()
            .iter()
            .position(|sub| sub.stores.iter().any(|spec| spec.name == store))
    }

    /// Where records that cannot be processed go.
    pub fn dead_letter_topic(&self, application_id: &str) -> String {
        let chosen = self.0.graph.dead_letter_topic.clone();
        chosen.unwrap_or_else(|| format!("{application_id}-dead-letters"))
    }
}

impl std::fmt::Debug for Topology {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.describe())
    }
}

fn split(nodes: &[NodeSpec]) -> Vec<SubTopology> {
    // Every task can read a global store, so one ties no nodes together.
    let is_global = |node: &&NodeSpec| {
        node.parents
            .iter()
            .any(|&parent| matches!(nodes[parent].role, Role::Source(_, SourceKind::Global)))
    };
    let globals: Vec<&str> = nodes
        .iter()
        .filter(is_global)
        .flat_map(NodeSpec::stores)
        .map(|store| &store.name[..])
        .collect();
    let mut is_placed = vec![false; nodes.len()];
    let mut sub_topologies = Vec::new();
    for first in 0..nodes.len() {
        let (mut members, mut pending) = (Vec::new(), vec![first]);
        while let Some(index) = pending.pop() {
            if !std::mem::replace(&mut is_placed[index], true) {
                let node = &nodes[index];
                let shares_store = |other: &usize| {
                    node.stores()
                        .iter()
                        .any(|s| !globals.contains(&&s.name[..]) && nodes[*other].uses(&s.name))
                };
                pending.extend(node.parents.iter().chain(&node.children));
                pending.extend((0..nodes.len()).filter(shares_store));
                members.push(index);
            }
        }
        if !members.is_empty() {
            members.sort_unstable();
            let mut sub_topology = SubTopology::of(members, nodes);
            if !sub_topology.is_global() {
                sub_topology.stores.retain(|store| !globals.contains(&&store.name[..]));
                sub_topology.stores.sort_by_key(|store| !store.is_logged);
            }
            sub_topologies.push(sub_topology);
        }
    }
    sub_topologies
}

impl SubTopology {
    /// The changelog topics, in the order of `stores`.
    pub fn changelogs(&self, application_id: &str) -> Vec<String> {
        let logged = self.stores.iter().filter(|store| store.is_logged && !self.is_global());
        logged.map(|store| store.changelog(application_id)).collect()
    }

    fn of(members: Vec<usize>, nodes: &[NodeSpec]) -> Self {
        let mut sub_topology = Self::default();
        for node in members.iter().map(|&index| &nodes[index]) {
            if let Role::Source(topic, kind) = &node.role {
                sub_topology.kinds.push(*kind);
                sub_topology.inputs.push(topic.clone());
            }
            for store in node.stores() {
                if !sub_topology.stores.iter().any(|known| known.name == store.name) {
                    sub_topology.stores.push(store.clone());
                }
            }
        }
        Self { nodes: members, ..sub_topology }
    }
}
