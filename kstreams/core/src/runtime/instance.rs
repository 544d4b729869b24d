//! What the threads of one instance share.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::assignment::Duty;
use super::bookmark::Recorded;
use super::globals::Exchange;
use super::health::{Failures, WorkerStatus};
use super::hosts::Hosts;
use super::layout::Layout;
use super::placement::Witnesses;
use super::ports::{Clock, Commit, Log};
use super::survey::Notice;
use super::topics;
use crate::bell::Bell;
use crate::metrics::Shared;
use crate::processor::{Name, Runner, RunnerKind};
use crate::query::{Inbox, Router};
use crate::state::{Databases, StateDirectory};
use crate::{Config, Error, Handle, Result, TaskId, Topology};

pub struct Instance {
    pub(super) topology: Topology,
    pub(super) config: Config,
    pub(super) log: Arc<dyn Log>,
    pub(super) clock: Arc<dyn Clock>,
    pub(super) layout: Layout,
    /// The stores of tasks on their way from one thread to another. They close before the directory.
    pub(super) parked: Shared<BTreeMap<TaskId, (Databases, Claim)>>,
    /// Before the folder, so that its databases close while that is locked.
    pub(super) globals: Shared<Exchange>,
    pub(super) directory: StateDirectory,
    /// The tasks whose folders some thread is using.
    claimed: Shared<BTreeSet<TaskId>>,
    pub(super) workers: Vec<Shared<WorkerStatus>>,
    /// For each worker.
    pub(super) bells: Vec<Bell>,
    pub(super) duties: Vec<Shared<Duty>>,
    pub(super) steward_bell: Bell,
    /// The steward's.
    pub(super) group_failures: Shared<Failures>,
    /// Each worker takes its own.
    pub(super) queries: Shared<BTreeMap<usize, Inbox>>,
    /// From the supervisor to the running tasks.
    pub(super) notices: Shared<BTreeMap<TaskId, Notice>>,
    pub(super) witnesses: Witnesses,
    pub(super) runner: Runner,
    pub(super) hosts: Hosts,
    pub(super) handle: Handle,
}

/// The sole right to a task's folder, until it is dropped.
pub(super) struct Claim(Shared<BTreeSet<TaskId>>, TaskId);

impl Drop for Claim {
    fn drop(&mut self) {
        self.0.lock().remove(&self.1);
    }
}

impl Instance {
    /// Checks the topics, and creates those that are the application's to create.
    pub fn open(
        (topology, config): (&Topology, &Config),
        log: Arc<dyn Log>,
        clock: Arc<dyn Clock>,
    ) -> Result<Arc<Self>> {
        config.validate()?;
        Self::on((topology, config), StateDirectory::lock(config)?, log, clock)
    }

    fn on(
        (topology, config): (&Topology, &Config),
        directory: StateDirectory,
        log: Arc<dyn Log>,
        clock: Arc<dyn Clock>,
    ) -> Result<Arc<Self>> {
        let layout = topics::prepare(topology, config, &*log)?;
        let bells: Vec<_> = (0..config.threads).map(|_| Bell::default()).collect();
        let (hosts, partitions) = (Hosts::default(), layout.store_partitions(topology));
        let (router, queries) =
            Router::new((topology, config), partitions, Some(hosts.clone()), &bells);
        let handle = Handle::default().serving(config, router, &bells)?;
        let status = |_| Shared::new(WorkerStatus::new(clock.uptime()));
        let shared_clock = clock.clone();
        let runner = Runner::new(RunnerKind::Replaying, move || shared_clock.uptime());
        // The clock may be set back before any task has ticked, as during a long restore.
        runner.latest(clock.wall());
        Ok(Arc::new(Self {
            runner,
            topology: topology.clone(),
            config: config.clone(),
            workers: (0..config.threads).map(status).collect(),
            bells,
            duties: (0..config.threads).map(|_| Shared::default()).collect(),
            steward_bell: Bell::default(),
            group_failures: Shared::default(),
            parked: Shared::default(),
            log,
            clock,
            layout,
            globals: Shared::default(),
            directory,
            claimed: Shared::default(),
            queries: Shared::new(queries.into_iter().enumerate().collect()),
            notices: Shared::default(),
            witnesses: Witnesses::default(),
            hosts,
            handle,
        }))
    }

    /// An instance with its state on a stand-in for a folder.
    pub fn simulated(
        (topology, config): (&Topology, &Config),
        (disk, id): (crate::state::MemoryDisk, &str),
        log: Arc<dyn Log>,
        clock: Arc<dyn Clock>,
    ) -> Result<Arc<Self>> {
        config.validate()?;
        Self::on((topology, config), StateDirectory::on(disk, config, id), log, clock)
    }

    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    pub fn hosts(&self) -> Hosts {
        self.hosts.clone()
    }

    pub fn is_stopping(&self) -> bool {
        self.handle.life.is_stopping()
    }

    /// Stops the instance. The first error stands as its health and its outcome.
    pub fn fail(&self, error: &Error) {
        self.handle.life.stop(Some(error));
        self.steward_bell.ring();
    }

    /// Whether this instance's tasks all run, and the application has committed all of its input.
    /// Offsets are read before the ends, so that what one task wrote for another is covered.
    pub fn is_caught_up(&self) -> Result<bool> {
        let mut own = Vec::new();
        for worker in &self.workers {
            let status = worker.lock();
            if !status.is_settled {
                return Ok(false);
            }
            own.extend(status.positions.iter().map(|at| (at.partition.clone(), at.committed)));
        }
        let inputs = self.layout.all_inputs();
        let (commits, ends) = (self.log.commits(&inputs)?, self.log.ends(&inputs)?);
        let has_calls = |commit: &Commit| {
            Recorded::read([&commit.metadata[..]].into_iter()).progress.get(Name::calls()) > 0
        };
        Ok(!commits.values().any(has_calls)
            && own.iter().all(|(input, offset)| ends.get(input).is_some_and(|end| offset >= end))
            && ends.iter().all(|(input, end)| commits.get(input).map_or(0, |it| it.offset) >= *end))
    }

    pub(super) fn claim(&self, task: TaskId) -> Option<Claim> {
        let is_free = self.claimed.lock().insert(task);
        is_free.then(|| Claim(self.claimed.clone(), task))
    }

    /// For a worker's tasks, and again for its global tables if there are any.
    pub(super) fn cache_budget(&self) -> usize {
        let has_globals = self.topology.sub_topologies().iter().any(|sub| sub.is_global());
        self.config.cache_bytes / self.config.threads / (1 + usize::from(has_globals))
    }
}
