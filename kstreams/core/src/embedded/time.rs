//! Time between the tasks of an embedded topology, which can read each other's numbers directly.

use std::collections::BTreeMap;

use crate::clock::millis;
use crate::config::IDLE_TIMEOUT;
use crate::processor::{Idleness, Name, Number, Reading, Task, UNKNOWN};
use crate::topology::TopicName;
use crate::{Config, Topology};

pub(super) struct LocalTime {
    crossings: Vec<Crossing>,
    /// For each group of clocks that meet: the time and the floor of each.
    groups: Vec<(Idleness, Vec<[Number; 2]>)>,
}

/// One partition of a repartition topic, or of the topics that match a pattern.
struct Crossing {
    /// By each of its writers.
    passed: Vec<Number>,
    reached: Number,
    reader: usize,
}

impl LocalTime {
    pub fn new(topology: &Topology, config: &Config, tasks: &[Task]) -> Self {
        let tasks_of = |sub| tasks.iter().filter(move |task| task.id().sub_topology == sub);
        let mut crossings = Vec::new();
        for (reader, task) in tasks.iter().enumerate() {
            for topic in &topology.sub_topologies()[task.id().sub_topology].inputs {
                let passed = match (topic, topology.writing_gate(topic)) {
                    // Its records are handed in one by one, so none of its topics is behind.
                    (TopicName::Pattern(_), _) => vec![task.numbers().get(Name::highest(topic))],
                    (_, Some(gate)) => {
                        let passed = |writer: &Task| writer.numbers().get(Name::passed(&gate.name));
                        tasks_of(gate.sub_topology).map(passed).collect()
                    }
                    (_, None) => continue,
                };
                let reached = task.numbers().get(Name::reached(topic));
                crossings.push(Crossing { passed, reached, reader });
            }
        }
        let is_partitioned = tasks.iter().any(|task| task.id().partition > 0);
        let mut groups = Vec::new();
        for group in &topology.time_plan().groups {
            // As on Kafka, only windows behind a repartition wait for ever.
            let fallback = (is_partitioned && !group.spans_partitions).then_some(IDLE_TIMEOUT);
            let Some(timeout) = config.idle_timeout.or(fallback) else { continue };
            let mut apart: BTreeMap<i32, Vec<_>> = BTreeMap::new();
            for clock in &group.clocks {
                for task in tasks_of(clock.sub_topology) {
                    let meeting = if group.spans_partitions { 0 } else { task.id().partition };
                    let numbers = [clock.time, clock.floor].map(|name| task.numbers().get(name));
                    apart.entry(meeting).or_default().push(numbers);
                }
            }
            groups.extend(apart.into_values().map(|it| (Idleness::new(millis(timeout), 0), it)));
        }
        Self { crossings, groups }
    }

    /// Only when no record is on its way. Marks the tasks whose time has moved.
    pub fn cross_repartitions(&self, has_moved: &mut [bool]) {
        for Crossing { passed, reached, reader } in &self.crossings {
            let slowest = passed.iter().map(Number::get).min().unwrap_or(UNKNOWN);
            has_moved[*reader] |= reached.raise(slowest);
        }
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
