//! Sources that read every topic whose name matches a pattern.

use regex::Regex;

use super::{Role, TopicName, Topology, is_internal};
use crate::{Error, Result};

pub(crate) struct Pattern {
    /// Its source's own input, a [`TopicName::Pattern`].
    pub topic: TopicName,
    pub text: String,
    whole: Regex,
}

impl Pattern {
    pub fn new(topic: TopicName, text: &str) -> Result<Self, regex::Error> {
        // By itself first, since `a)|(b` would be valid between the brackets.
        Regex::new(text)?;
        Ok(Self { topic, text: text.to_owned(), whole: Regex::new(&format!("^(?:{text})$"))? })
    }
}

/// A source node: its sub-topology, and its index among that one's inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Reader {
    pub sub_topology: usize,
    pub input: usize,
}

impl Topology {
    pub(crate) fn patterns(&self) -> &[Pattern] {
        &self.0.graph.patterns
    }

    /// The source whose pattern takes `topic`. None takes a topic that the topology names itself, or
    /// one that is the application's or Kafka's own.
    pub(crate) fn pattern_reader(
        &self,
        application_id: &str,
        topic: &str,
    ) -> Result<Option<Reader>> {
        let mut matching = self.patterns().iter().filter(|it| it.whole.is_match(topic));
        let is_own = || {
            topic.starts_with("__")
                || is_internal(application_id, topic)
                || topic == self.dead_letter_topic(application_id)
                || self.names(topic)
        };
        let Some(pattern) = matching.next().filter(|_| !is_own()) else { return Ok(None) };
        if let Some(other) = matching.next() {
            return Err(Error::doubt(
                format_args!("{topic} matches both {} and {}", pattern.text, other.text),
                "change the patterns so that each topic has one reader",
            ));
        }
        Ok(self.sub_topologies().iter().enumerate().find_map(|(sub_topology, sub)| {
            let input = sub.inputs.iter().position(|input| *input == pattern.topic)?;
            Some(Reader { sub_topology, input })
        }))
    }

    fn names(&self, topic: &str) -> bool {
        self.nodes().iter().any(|node| match &node.role {
            Role::Source(TopicName::External(name), _)
            | Role::Sink(TopicName::External(name), _) => name == topic,
            _ => false,
        })
    }
}
