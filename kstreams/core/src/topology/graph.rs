//! The untyped graph that the builder grows.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::{Pattern, Timing};
use crate::processor::Factory;
use crate::state::StoreSpec;
use crate::{Error, StartAt};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum TopicName {
    External(String),
    /// `<application id>-<name>-repartition`, which the application owns.
    Repartition(String),
    /// `<application id>-<name>-pattern`, which stays empty. It stands for the topics that match.
    Pattern(String),
}

impl TopicName {
    pub fn resolve(&self, application_id: &str) -> String {
        match self {
            Self::External(name) => name.clone(),
            Self::Repartition(_) | Self::Pattern(_) => format!("{application_id}-{}", self.label()),
        }
    }

    /// The name without the application id.
    pub fn label(&self) -> String {
        match self {
            Self::External(name) => name.clone(),
            Self::Repartition(name) => format!("{name}-repartition"),
            Self::Pattern(name) => format!("{name}-pattern"),
        }
    }
}

/// Whether `topic` is named like those that the application keeps for itself.
pub(crate) fn is_internal(application_id: &str, topic: &str) -> bool {
    topic.strip_prefix(application_id).is_some_and(|rest| {
        let has_ending = |ending| rest.starts_with('-') && rest.ends_with(ending);
        matches!(rest, "-offsets" | "-members")
            || ["-changelog", "-repartition", "-pattern"].into_iter().any(has_ending)
    })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SourceKind {
    Stream,
    Table,
    Global,
}

pub(crate) enum Role {
    Source(TopicName, SourceKind),
    Processor(Vec<Arc<StoreSpec>>),
    /// With the settings that the topic is created with.
    Sink(TopicName, Vec<(String, String)>),
    /// A sink that chooses each record's topic.
    ChoosingSink,
}

/// What a node means for the link between a record's key and its partition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Keying {
    #[default]
    Keeps,
    /// As `Keeps`, and records do not meet in its store.
    Passes,
    /// What leaves it has other keys than the source topic, or the application vouches for it.
    Changes,
    /// It joins keys that are placed by their inner key with ones that are not.
    Mismatched,
}

pub(crate) struct NodeSpec {
    pub name: String,
    pub role: Role,
    pub parents: Vec<usize>,
    pub children: Vec<usize>,
    pub factory: Factory,
    pub timing: Timing,
    pub keying: Keying,
}

impl NodeSpec {
    pub fn stores(&self) -> &[Arc<StoreSpec>] {
        match &self.role {
            Role::Processor(stores) => stores,
            _ => &[],
        }
    }

    pub fn uses(&self, store: &str) -> bool {
        self.stores().iter().any(|spec| spec.name == store)
    }
}

#[derive(Default)]
pub(crate) struct Graph {
    /// Every node comes after its parents.
    pub nodes: Vec<NodeSpec>,
    pub dead_letter_topic: Option<String>,
    /// The source topics to create if they are missing.
    pub created_sources: BTreeSet<String>,
    pub starts: HashMap<TopicName, StartAt>,
    pub patterns: Vec<Pattern>,
    /// The first misuse, which `build` reports.
    pub misuse: Option<Error>,
}

impl Graph {
    /// Adds a node, named after `kind` and its index as in Kafka Streams.
    pub fn add(&mut self, kind: &str, role: Role, parents: &[usize], factory: Factory) -> usize {
        let index = self.nodes.len();
        let name = format!("{kind}-{index:010}");
        self.nodes.push(NodeSpec {
            name,
            role,
            parents: Vec::new(),
            children: Vec::new(),
            factory,
            timing: Timing::default(),
            keying: Keying::default(),
        });
        parents.iter().for_each(|&parent| self.link(parent, index));
        index
    }

    pub fn link(&mut self, parent: usize, child: usize) {
        // A stream of a builder that is already built has no nodes left to attach to.
        if parent < child && child < self.nodes.len() {
            self.nodes[parent].children.push(child);
            self.nodes[child].parents.push(parent);
        }
    }

    /// `node`, and every node whose records reach it without passing through a topic.
    pub fn upstream(&self, node: usize) -> BTreeSet<usize> {
        let mut found = BTreeSet::from([node]);
        for (index, spec) in self.nodes.iter().enumerate().rev() {
            if found.contains(&index) {
                found.extend(&spec.parents);
            }
        }
        found
    }

    pub fn report(&mut self, node: usize, problem: impl Into<String>) {
        if let Some(node) = self.nodes.get(node) {
            self.misuse.get_or_insert(Error::topology(&node.name, problem));
        }
    }
}
