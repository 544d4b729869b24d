//! A topology as a diagram.

use std::collections::BTreeSet;

use super::{Role, Topology};

impl Topology {
    /// A [Mermaid](https://mermaid.js.org) flowchart of the topics, nodes and stores.
    ///
    /// ```
    /// # use kstreams::prelude::*;
    /// let builder = StreamsBuilder::new();
    /// builder.stream("in", Consumed::with(Utf8, Utf8)).to("out", Produced::with(Utf8, Utf8));
    /// assert!(builder.build()?.mermaid().contains(r#"t0[/"in"/]"#));
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn mermaid(&self) -> String {
        let mut lines = vec!["flowchart TD".to_owned()];
        for (number, sub_topology) in self.sub_topologies().iter().enumerate() {
            lines.push(format!("  subgraph g{number}[\"Sub-topology {number}\"]"));
            lines.extend(
                sub_topology
                    .nodes
                    .iter()
                    .map(|&n| format!("    n{n}[\"{}\"]", escape(&self.node(n).name))),
            );
            lines.push("  end".to_owned());
        }
        let (mut topics, mut stores, mut edges) = (Vec::new(), Vec::new(), BTreeSet::new());
        for (index, node) in self.nodes().iter().enumerate() {
            edges.extend(
                node.children.iter().map(|child| (index, format!("n{index} --> n{child}"))),
            );
            edges.extend(match &node.role {
                Role::Source(topic, _) => {
                    vec![(index, format!("t{} --> n{index}", number(&mut topics, topic.label())))]
                }
                Role::Sink(topic, _) => {
                    vec![(index, format!("n{index} --> t{}", number(&mut topics, topic.label())))]
                }
                Role::ChoosingSink => Vec::new(),
                Role::Processor(used) => {
                    let edge = |name: String| {
                        (index, format!("n{index} -.- s{}", number(&mut stores, name)))
                    };
                    used.iter().map(|store| store.name.clone()).map(edge).collect()
                }
            });
        }
        lines.extend(
            topics.iter().enumerate().map(|(index, name)| format!("  t{index}[/\"{name}\"/]")),
        );
        lines.extend(
            stores.iter().enumerate().map(|(index, name)| format!("  s{index}[(\"{name}\")]")),
        );
        lines.extend(edges.into_iter().map(|(_, edge)| format!("  {edge}")));
        lines.join("\n") + "\n"
    }
}

fn number(names: &mut Vec<String>, name: String) -> usize {
    names.iter().position(|known| *known == name).unwrap_or_else(|| {
        names.push(name);
        names.len() - 1
    })
}

/// Node names are free text; topic and store names are already limited to safe characters.
fn escape(name: &str) -> String {
    let safe = |c: char| c.is_alphanumeric() || " ._-".contains(c);
    name.chars().map(|c| if safe(c) { c.to_string() } else { format!("#{};", c as u32) }).collect()
}
