//! Where a task begins in a partition that the application has never read.
//!
//! "Latest" means the ends as of the source's first start. A partition or a matching topic that
//! appears after that is new as a whole, and is read from its beginning.

use super::Instance;
use super::bookmark::Recorded;
use super::layout::Layout;
use super::ports::{Log, Offsets, Partition};
use crate::processor::{Name, Task, UNKNOWN};
use crate::topology::Reader;
use crate::{Result, StartAt, Topology};

/// How many partitions a topic had when it was first read from the latest offsets.
fn first_width(topic: &str) -> Name {
    Name::of("first-width", topic)
}

fn start_of(topology: &Topology, Reader { sub_topology, input }: Reader) -> StartAt {
    topology.start_of(&topology.sub_topologies()[sub_topology].inputs[input])
}

/// The present ends of the inputs that start at the latest offsets. They are taken before `start`
/// returns, so that nothing written after that is passed over.
pub(super) fn latest(
    topology: &Topology,
    layout: &Layout,
    is_new: impl Fn(&str) -> bool,
    log: &dyn Log,
) -> Result<Offsets> {
    let mut inputs = layout.all_inputs();
    inputs.retain(|(topic, _)| {
        !is_new(topic)
            && layout.source_of(topic).is_some_and(|it| start_of(topology, it) == StartAt::Latest)
    });
    if inputs.is_empty() { Ok(Offsets::new()) } else { log.ends(&inputs) }
}

/// Makes a task commit the number that tells partitions of the first start from later ones.
pub(super) fn note_widths(instance: &Instance, task: &Task) {
    let sub_topology = task.id().sub_topology;
    for (input, topic) in instance.layout.subs[sub_topology].inputs.iter().enumerate() {
        if start_of(&instance.topology, Reader { sub_topology, input }) == StartAt::Latest {
            let width = task.numbers().get(first_width(&topic.name));
            if width.get() == UNKNOWN {
                width.set(topic.info.partitions.into());
            }
        }
    }
}

/// The offsets of those of `unread` that do not start at their beginning. `committed` gives the
/// metadata that a partition was last committed with. An offset may lie outside the log.
pub(super) fn first_offsets(
    instance: &Instance,
    unread: &[&Partition],
    committed: impl Fn(&Partition) -> Option<String>,
) -> Result<Offsets> {
    let (layout, mut offsets) = (&instance.layout, Offsets::new());
    for &input @ (topic, number) in unread {
        let Some(reader) = layout.source_of(topic) else { continue };
        let own = &layout.subs[reader.sub_topology].inputs[reader.input];
        let has_appeared_since = || match own.name == *topic {
            true => (0..*number).filter_map(|it| committed(&(topic.clone(), it))).any(|metadata| {
                let recorded = Recorded::read([&metadata[..]].into_iter());
                recorded.progress.get(first_width(topic)) <= i64::from(*number)
            }),
            false => committed(&(own.name.clone(), number % own.info.partitions)).is_some(),
        };
        match start_of(&instance.topology, reader) {
            StartAt::Latest if !has_appeared_since() => {
                offsets.extend(layout.latest.get(input).map(|end| (input.clone(), *end)));
            }
            StartAt::Time(time) => {
                // The end first: a record that arrives in between is then read either way.
                let one = std::slice::from_ref(input);
                let end = instance.log.ends(one)?[input];
                offsets.insert(input.clone(), instance.log.first_since(one, time)?[input].min(end));
            }
            StartAt::Earliest | StartAt::Latest => {}
        }
    }
    Ok(offsets)
}
