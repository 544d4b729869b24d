//! The misuse that types cannot rule out. Every message names a node.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::{Graph, Role};
use crate::config::{NAME_RULE, is_legal_name};
use crate::{Error, Result};

pub(super) fn check(graph: &Graph) -> Result<()> {
    if let Some(misuse) = &graph.misuse {
        return Err(misuse.clone());
    }
    if graph.nodes.is_empty() {
        return Err(Error::topology("the builder", "it has no source"));
    }
    let dead_letters = graph.dead_letter_topic.as_deref();
    if let Some(topic) = dead_letters.filter(|topic| !is_legal_name(topic)) {
        return Err(Error::topology("the dead-letter topic", format!("{topic:?} {NAME_RULE}")));
    }
    let (mut names, mut readers, mut stores) = (HashSet::new(), HashMap::new(), HashMap::new());
    for node in &graph.nodes {
        let refuse = |problem: String| Err(Error::topology(&node.name, problem));
        if !names.insert(&node.name) {
            return refuse("two nodes have this name".into());
        }
        if let Role::Source(topic, _) | Role::Sink(topic, _) = &node.role
            && !is_legal_name(&topic.label())
        {
            return refuse(format!("the topic {:?} {NAME_RULE}", topic.label()));
        }
        if let Role::Source(topic, _) = &node.role {
            let label = topic.label();
            if let Some(other) = readers.insert(topic, &node.name) {
                return refuse(format!(
                    "{other} already reads {label}; use that stream twice instead"
                ));
            }
            if dead_letters == Some(&label) {
                return refuse(format!(
                    "{label} is also the dead-letter topic, so bad records would loop"
                ));
            }
        }
        for store in node.stores() {
            if !is_legal_name(&store.name) {
                return refuse(format!("the store name {:?} {NAME_RULE}", store.name));
            }
            if !Arc::ptr_eq(stores.entry(&store.name).or_insert(store), store) {
                return refuse(format!(
                    "another store is also named {}; clone one declaration to share it",
                    store.name
                ));
            }
        }
    }
    Ok(())
}
