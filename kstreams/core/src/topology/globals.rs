//! The rules for global stores. Each is saved with the offsets of the one topic that feeds it.

use super::{SourceKind, SubTopology, Topology};
use crate::{Error, Result, StartAt};

impl Topology {
    pub(super) fn check_globals(&self) -> Result<()> {
        let globals = || self.sub_topologies().iter().filter(|sub| sub.is_global());
        for (index, sub) in globals().enumerate() {
            let refuse = |problem| Err(Error::topology(&self.node(sub.nodes[0]).name, problem));
            let is_fed_twice = |store: &str| globals().take(index).any(|it| it.has_store(store));
            if self.start_of(&sub.inputs[0]) != StartAt::Earliest {
                return refuse("a global store needs all of its topic; leave out start_at".into());
            }
            if let Some(store) = sub.stores.iter().find(|store| is_fed_twice(&store.name)) {
                return refuse(format!("another topic already feeds the store {}", store.name));
            }
            if sub.stores.iter().any(|store| store.persistent != sub.stores[0].persistent) {
                return refuse("its stores must be all persistent or all in memory".into());
            }
        }
        Ok(())
    }

    /// The names of the global stores that the nodes of `sub` read.
    pub(crate) fn globals_read_by<'a>(
        &'a self,
        sub: &'a SubTopology,
    ) -> impl Iterator<Item = &'a str> {
        let used = sub.nodes.iter().flat_map(|&node| self.node(node).stores());
        used.map(|store| &store.name[..]).filter(|name| !sub.has_store(name))
    }
}

impl SubTopology {
    pub fn is_global(&self) -> bool {
        self.kinds.contains(&SourceKind::Global)
    }

    fn has_store(&self, name: &str) -> bool {
        self.stores.iter().any(|store| store.name == name)
    }
}
