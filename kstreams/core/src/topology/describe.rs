//! A topology as text.

use std::cmp::Reverse;

use super::{NodeSpec, Role, Topology};

impl Topology {
    /// The text that Kafka Streams' `Topology.describe()` prints, which its visualizers read.
    pub fn describe(&self) -> String {
        // Kafka Streams lists a node before those with fewer paths below them.
        let mut sizes = vec![1usize; self.nodes().len()];
        for (index, node) in self.nodes().iter().enumerate().rev() {
            sizes[index] =
                node.children.iter().fold(1, |size, &child| size.saturating_add(sizes[child]));
        }
        let mut text = String::from("Topologies:\n ");
        for (number, sub_topology) in self.sub_topologies().iter().enumerate() {
            let note = if sub_topology.is_global() {
                " for global store (will not generate tasks)"
            } else {
                ""
            };
            text += &format!("  Sub-topology: {number}{note}\n");
            let mut order = sub_topology.nodes.clone();
            order.sort_by_key(|&index| (Reverse(sizes[index]), &self.node(index).name));
            order.iter().for_each(|&index| text += &self.describe_node(self.node(index)));
            text += "\n";
        }
        text
    }

    fn describe_node(&self, node: &NodeSpec) -> String {
        let names = |nodes: &[usize]| match nodes {
            [] => "none".to_owned(),
            _ => {
                nodes.iter().map(|&index| &self.node(index).name[..]).collect::<Vec<_>>().join(", ")
            }
        };
        let name = &node.name;
        let children = format!("      --> {}\n", names(&node.children));
        let parents = format!("      <-- {}\n", names(&node.parents));
        match &node.role {
            Role::Source(topic, _) => {
                let pattern = self.patterns().iter().find(|pattern| pattern.topic == *topic);
                let topics = pattern.map_or(format!("[{}]", topic.label()), |it| it.text.clone());
                format!("    Source: {name} (topics: {topics})\n{children}")
            }
            Role::Processor(stores) => {
                let stores =
                    stores.iter().map(|store| &store.name[..]).collect::<Vec<_>>().join(", ");
                format!("    Processor: {name} (stores: [{stores}])\n{children}{parents}")
            }
            Role::ChoosingSink => format!("    Sink: {name} (extractor class: closure)\n{parents}"),
            Role::Sink(topic, _) => {
                format!("    Sink: {name} (topic: {})\n{parents}", topic.label())
            }
        }
    }
}
