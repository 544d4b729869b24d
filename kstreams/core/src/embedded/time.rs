//! Time between the tasks of an embedded topology, which can read each other's numbers directly.

use crate::clock::millis;
use crate::processor::{Idleness, Name, Number, Reading, Task};
use crate::topology::SourceClock;
use crate::{Config, Topology};

pub(super) struct LocalTime {
    /// For each repartition: what its writer has passed, and what its reader has reached.
    repartitions: Vec<(Number, Number)>,
    /// For each group of clocks: the time and the floor of each.
    groups: Vec<(Idleness, Vec<[Number; 2]>)>,
}

impl LocalTime {
    pub fn new(topology: &Topology, config: &Config, tasks: &[Task]) -> Self {
        let mut repartitions = Vec::new();
        for (sub, reader) in topology.sub_topologies().iter().zip(tasks) {
            repartitions.extend(sub.inputs.iter().filter_map(|topic| {
                let gate = topology.writing_gate(topic)?;
                let passed = tasks[gate.sub_topology].numbers().get(Name::passed(&gate.name));
                Some((passed, reader.numbers().get(Name::reached(topic))))
            }));
        }
        let numbers = |clock: &SourceClock| {
            [clock.time, clock.floor].map(|name| tasks[clock.sub_topology].numbers().get(name))
        };
        let groups = topology.time_plan().groups.iter().filter_map(|group| {
            let idleness = Idleness::new(millis(config.idle_timeout?), 0);
            Some((idleness, group.clocks.iter().map(numbers).collect()))
        });
        Self { repartitions, groups: groups.collect() }
    }

    /// Only when no record is on its way. Says whether any time moved.
    pub fn cross_repartitions(&self) -> bool {
        let moved =
            self.repartitions.iter().filter(|(passed, reached)| reached.raise(passed.get()));
        moved.count() > 0
    }

    pub fn carry_idle_sources(&mut self, now: i64) {
        for (idleness, clocks) in &mut self.groups {
            let read = |[time, floor]: &[Number; 2]| Reading {
                time: time.get(),
                floor: floor.get(),
                has_backlog: false,
            };
            for (index, floor) in idleness.observe(&Vec::from_iter(clocks.iter().map(read)), now) {
                clocks[index][1].raise(floor);
            }
        }
    }
}
