//! Time between tasks.
//!
//! A task commits its watermarks with its offsets, so nothing travels in the topics and an idle job
//! writes nothing. Each instance reads the whole group's commits, and *after* them the ends of the
//! inputs. Whatever a writer sent before its watermark therefore lies before that end. The result is
//! a [`Fence`]: once a task has read up to there, its time may move.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::Instance;
use super::bookmark::Recorded;
use super::placement::strays;
use super::ports::{Commits, Offsets, Partition};
use crate::clock::millis;
use crate::config::IDLE_TIMEOUT;
use crate::processor::{Idleness, Name, Reading};
use crate::topology::SourceClock;
use crate::{Result, TaskId};

/// In milliseconds. See [`Idleness`].
const CONFIRMATION: i64 = 1000;

/// What one survey has to tell a task.
#[derive(Default)]
pub(super) struct Notice {
    pub fences: Vec<Fence>,
    pub is_upstream_drained: bool,
    /// The group lacks one of its offsets. It forgets those that stay unchanged for a week.
    pub is_forgotten: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Fence {
    pub input: usize,
    pub offset: i64,
    pub grant: Grant,
}

/// Raises one of the task's numbers.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Grant {
    pub number: Name,
    pub value: i64,
    /// It is void if this other number no longer has this value: an idle source has woken.
    pub unless_moved: Option<(Name, i64)>,
}

/// The whole application at one moment.
#[derive(Default)]
pub(super) struct Survey {
    commits: Commits,
    pub ends: Offsets,
    tasks: BTreeMap<TaskId, Recorded>,
    /// The partitions that have not caught up with the survey before.
    behind: BTreeSet<Partition>,
    /// The tasks that have records waiting for async calls.
    calling: Vec<TaskId>,
    /// Whether any task has committed something new since then.
    pub has_moved: bool,
}

impl Survey {
    pub fn take(instance: &Instance, before: &Self) -> Result<Self> {
        let inputs = instance.layout.all_inputs();
        let commits = instance.log.commits(&inputs)?;
        let ends = instance.log.ends(&inputs)?;
        let is_behind = |input: &Partition| {
            let end = before.ends.get(input).unwrap_or(&ends[input]);
            commits.get(input).is_none_or(|commit| commit.offset < *end)
        };
        let recorded = |task| {
            let commits = instance.layout.inputs(task).filter_map(|input| commits.get(&input));
            (task, Recorded::read(Vec::from_iter(commits.map(|it| &it.metadata[..])).into_iter()))
        };
        let (tasks, calls) =
            (BTreeMap::from_iter(instance.layout.tasks().map(recorded)), Name::calls());
        let calling = tasks.iter().filter(|(_, recorded)| recorded.progress.get(calls) > 0);
        Ok(Self {
            calling: calling.map(|(task, _)| *task).collect(),
            tasks,
            behind: inputs
                .into_iter()
                .filter(is_behind)
                .map(|it| instance.layout.stand_in(it))
                .collect(),
            has_moved: commits != before.commits,
            commits,
            ends,
        })
    }

    /// All but the floors of idle sources.
    pub fn notice(&self, instance: &Instance, task: TaskId) -> Notice {
        let Instance { topology, layout, .. } = instance;
        let topics = topology.sub_topologies()[task.sub_topology].inputs.iter().enumerate();
        let fences = topics.filter_map(|(input, topic)| {
            let (gate, number) = (topology.writing_gate(topic)?, Name::reached(topic));
            let (writers, passed) = (layout.tasks_of(gate.sub_topology), Name::passed(&gate.name));
            let value = writers.map(|writer| self.tasks[&writer].progress.get(passed)).min()?;
            let grant = Grant { number, value, unless_moved: None };
            self.fence(instance, task, input, grant)
                .filter(|_| value > self.tasks[&task].progress.get(number))
        });
        let upstream = topology.upstream_of(task.sub_topology);
        let is_upstream = |(topic, _): &Partition| {
            layout.reader(topic).is_some_and(|(reader, _)| upstream.contains(&reader))
        };
        Notice {
            fences: fences.collect(),
            is_upstream_drained: !self.behind.iter().any(is_upstream)
                && !self.calling.iter().any(|task| upstream.contains(&task.sub_topology)),
            is_forgotten: layout.inputs(task).any(|input| !self.commits.contains_key(&input)),
        }
    }

    /// The stores that have every key in the partition that murmur2 gives it, on all instances.
    pub fn orderly_stores(&self, instance: &Instance) -> HashSet<String> {
        let subs = instance.topology.sub_topologies().iter().enumerate();
        let stores =
            subs.flat_map(|(index, sub)| sub.stores.iter().map(move |it| (index, &it.name)));
        let orderly = stores.filter(|&(index, store)| {
            let (mut tasks, strays) = (instance.layout.tasks_of(index), strays(store));
            tasks.all(|it| self.tasks[&it].is_complete && self.tasks[&it].progress.get(strays) <= 0)
        });
        orderly.map(|(_, store)| store.clone()).collect()
    }

    fn fence(
        &self,
        instance: &Instance,
        task: TaskId,
        input: usize,
        grant: Grant,
    ) -> Option<Fence> {
        let partition =
            instance.layout.subs[task.sub_topology].inputs[input].partition(task.partition)?;
        Some(Fence { input, offset: self.ends[&partition], grant })
    }
}

/// Source partitions whose clocks meet, watched from one survey to the next.
pub(super) struct Meeting {
    sources: Vec<(TaskId, SourceClock, Partition)>,
    idleness: Idleness,
}

impl Meeting {
    pub fn all(instance: &Instance) -> Vec<Self> {
        let (layout, mut meetings) = (&instance.layout, Vec::new());
        for group in &instance.topology.time_plan().groups {
            let timeout = match instance.config.idle_timeout {
                None if group.spans_partitions => continue,
                timeout => millis(timeout.unwrap_or(IDLE_TIMEOUT)),
            };
            let mut apart: BTreeMap<i32, Vec<_>> = BTreeMap::new();
            for &clock in &group.clocks {
                let topic = &layout.subs[clock.sub_topology].inputs[clock.input];
                for task in layout.tasks_of(clock.sub_topology) {
                    let sources =
                        apart.entry(if group.spans_partitions { 0 } else { task.partition });
                    sources
                        .or_default()
                        .extend(topic.partition(task.partition).map(|it| (task, clock, it)));
                }
            }
            let meeting =
                |sources| Self { sources, idleness: Idleness::new(timeout, CONFIRMATION) };
            meetings.extend(apart.into_values().map(meeting));
        }
        meetings
    }

    /// The fences that carry its idle sources along.
    pub fn observe(&mut self, instance: &Instance, survey: &Survey) -> Vec<(TaskId, Fence)> {
        let read = |(task, clock, partition): &(TaskId, SourceClock, Partition)| Reading {
            time: survey.tasks[task].progress.get(clock.time),
            floor: survey.tasks[task].progress.get(clock.floor),
            has_backlog: survey.behind.contains(partition),
        };
        let readings: Vec<_> = self.sources.iter().map(read).collect();
        let floors = self.idleness.observe(&readings, millis(instance.clock.uptime()));
        let fence = |(index, value): (usize, i64)| {
            let (task, clock, _) = self.sources[index];
            let unless_moved = Some((clock.time, readings[index].time));
            let grant = Grant { number: clock.floor, value, unless_moved };
            Some((task, survey.fence(instance, task, clock.input, grant)?))
        };
        floors.into_iter().filter_map(fence).collect()
    }
}
