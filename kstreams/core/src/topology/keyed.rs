//! Which inputs have to be partitioned alike.

use std::collections::BTreeSet;

use super::{Keying, Role, SubTopology, Timing, Topology};

impl Topology {
    /// The pairs of inputs, by index, whose records meet under their own keys in the store of a join
    /// or an aggregation.
    pub(crate) fn meeting_inputs(&self, sub: &SubTopology) -> BTreeSet<(usize, usize)> {
        // For each node, the inputs whose keys arrive at it unchanged.
        let mut arriving = vec![BTreeSet::new(); self.nodes().len()];
        for &index in &sub.nodes {
            let node = self.node(index);
            if let Role::Source(topic, _) = &node.role {
                arriving[index].extend(sub.inputs.iter().position(|input| input == topic));
            }
            if node.keying != Keying::Changes {
                let leaving = arriving[index].clone();
                node.children.iter().for_each(|&child| arriving[child].extend(&leaving));
            }
        }
        let mut pairs = BTreeSet::new();
        for store in &sub.stores {
            // A processor of the application's may use any keys in a store.
            let users = sub.nodes.iter().filter(|&&index| {
                self.node(index).uses(&store.name)
                    && self.node(index).timing != Timing::MayRewrite
                    && self.node(index).keying != Keying::Passes
            });
            let inputs: BTreeSet<usize> =
                users.flat_map(|&user| &arriving[user]).copied().collect();
            pairs.extend(inputs.iter().flat_map(|&a| inputs.range(a + 1..).map(move |&b| (a, b))));
        }
        pairs
    }
}
