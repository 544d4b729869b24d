//! One thread: a member of the consumer group, with its own producer and tasks.
//!
//! ```text
//!             assigned             offsets known             stores complete
//! Unassigned ─────────▶ Starting ────────────────▶ Restoring ───────────────▶ Running
//!     ▲                    ▲                           │                         │
//!     │                    └────────── any failure ────┴─────────────────────────┤
//!     └──────────────────────────────── revoked, in any phase ───────────────────┘
//! ```
//!
//! The group is polled in every phase, so a long restore never costs the membership. Input is
//! fetched only while running, always from offsets that were read back from the group.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;
use rdkafka::TopicPartitionList;
use rdkafka::consumer::{Consumer as _, ConsumerGroupMetadata};

use super::Instance;
use super::active::{ActiveTasks, Committed, fetch_committed};
use super::globals::GlobalTables;
use super::membership::{is_fenced, join_group};
use super::output::Output;
use super::owned::OwnedStores;
use super::restore::Restore;
use super::steps;
use super::supervisor::WorkerStatus;
use crate::kafka::cluster::Partition;
use crate::kafka::failure;
use crate::kafka::native::{Consumer, Polled};
use crate::kafka::reader::unmanaged_consumer;
use crate::metrics::Shared;
use crate::query::{Held, OpenStore, Query};
use crate::{Error, Recovery, Result, TaskId};

const GROUP_WAIT: Duration = Duration::from_millis(20);
const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const LONGEST_BACKOFF: Duration = Duration::from_secs(5);
/// With no input to prove it by a commit, running this long counts as having recovered.
const SETTLED_AFTER: Duration = Duration::from_secs(2);

enum Phase<'a> {
    Unassigned,
    Starting,
    Restoring(Restore, BTreeMap<TaskId, Committed>),
    Running(ActiveTasks<'a>, Instant),
}

struct Assignment {
    partitions: Vec<Partition>,
    tasks: BTreeSet<TaskId>,
    /// As of the assignment. Read later, it could be that of a consumer that has left the group,
    /// whose commits brokers accept unchecked.
    group: Arc<ConsumerGroupMetadata>,
}

struct Worker<'a> {
    instance: &'a Instance,
    index: usize,
    status: &'a Shared<WorkerStatus>,
    consumer: &'a Consumer,
    changelog_consumer: &'a Consumer,
    // Before `stores`, so that the tasks let go of the stores first.
    phase: Phase<'a>,
    stores: OwnedStores<'a>,
    /// `None` until opened, and again after they fail.
    globals: Option<GlobalTables<'a>>,
    output: Output,
    assignment: Option<Assignment>,
    /// When the oldest change that is not yet saved locally was made.
    unsaved_since: Option<Instant>,
    failures: u32,
    retry_at: Instant,
}

pub(super) fn run(instance: &Instance, index: usize, queries: &Receiver<Query>) -> Result<()> {
    loop {
        let consumer = join_group(instance, index)?;
        match work(instance, index, &consumer, queries) {
            Err(error) if is_fenced(&consumer) => {
                tracing::warn!("{error}; joining the group again");
                instance.workers[index].lock().fail(&error);
            }
            result => return result,
        }
    }
}

fn work(
    instance: &Instance,
    index: usize,
    consumer: &Consumer,
    queries: &Receiver<Query>,
) -> Result<()> {
    // A short wait, since a restore ends with a fetch that finds nothing.
    let connection = instance.connection.clone().set("fetch.wait.max.ms", "10");
    let changelog_consumer =
        unmanaged_consumer(&connection, &instance.config.application_id, "error")?;
    let mut worker = Worker {
        instance,
        index,
        status: &instance.workers[index],
        consumer,
        changelog_consumer: &changelog_consumer,
        phase: Phase::Unassigned,
        stores: OwnedStores::new(instance),
        globals: None,
        output: Output::new(instance, index)?,
        assignment: None,
        unsaved_since: None,
        failures: 0,
        retry_at: Instant::now(),
    };
    while !instance.is_stopping() {
        if let Err(error) = worker.step() {
            worker.recover(error)?;
        }
        worker.answer(queries);
    }
    match worker
        .commit_and_save()
        .and_then(|()| worker.globals.as_mut().map_or(Ok(()), GlobalTables::save))
    {
        Err(error) if error.recovery() != Recovery::Stop => {
            tracing::warn!("{error}; the next start repeats that work")
        }
        result => result?,
    }
    Ok(())
}

impl<'a> Worker<'a> {
    fn step(&mut self) -> Result<()> {
        // First of all, since it ends a crashed predecessor's transaction, which blocks readers.
        let may_work = Instant::now() >= self.retry_at && self.output.initialize()?;
        let may_work = may_work && self.follow_globals()?;
        let event = match self.phase {
            Phase::Running(..) => self.process()?,
            Phase::Starting if may_work => match self.begin_restore()? {
                true => None,
                false => self.consumer.poll(GROUP_WAIT),
            },
            Phase::Restoring(..) => {
                self.restore()?;
                // Once running, the next event may be a record.
                matches!(self.phase, Phase::Restoring(..))
                    .then(|| self.consumer.poll(Duration::ZERO))
                    .flatten()
            }
            _ => self.consumer.poll(GROUP_WAIT),
        };
        match event {
            Some(Polled::Assigned(partitions)) => self.take_on(partitions),
            Some(Polled::Revoked) => self.give_up(),
            Some(Polled::Failed(error)) => Err(error),
            _ => Ok(()),
        }
    }

    /// Keeps the global tables current, and says whether they are loaded.
    fn follow_globals(&mut self) -> Result<bool> {
        let mut globals = self
            .globals
            .take()
            .map_or_else(|| GlobalTables::open(self.instance, self.index), Ok)?;
        if globals.step()? && !globals.are_loaded() {
            self.status.lock().advance();
        }
        Ok(self.globals.insert(globals).are_loaded())
    }

    /// Answers the waiting queries, unless there is uncommitted state for them to see.
    fn answer(&self, queries: &Receiver<Query>) {
        if queries.is_empty()
            || matches!(&self.phase, Phase::Running(tasks, _) if tasks.has_changes(&self.stores, &self.output))
        {
            return;
        }
        queries
            .try_iter()
            .take(queries.len())
            .for_each(|query| query(&|store, partition| self.find(store, partition)));
    }

    fn find(&self, store: &str, partition: i32) -> Held<OpenStore> {
        let topology = &self.instance.topology;
        let Some(sub_topology) = topology.owner(store) else { return Held::Elsewhere };
        let task = TaskId { sub_topology, partition };
        let open = if topology.sub_topologies()[sub_topology].is_global() {
            self.globals
                .as_ref()
                .filter(|globals| globals.are_loaded())
                .and_then(|globals| globals.find(store))
        } else if self
            .assignment
            .as_ref()
            .is_some_and(|assignment| !assignment.tasks.contains(&task))
        {
            return Held::Elsewhere;
        } else if let Phase::Running(tasks, _) = &self.phase {
            self.stores.of(task).find(store).cloned().zip(tasks.clock(task))
        } else {
            None
        };
        open.map_or(Held::Restoring, Held::Ready)
    }

    fn take_on(&mut self, partitions: Vec<Partition>) -> Result<()> {
        let client = self.consumer.client();
        client.assign(&TopicPartitionList::new()).map_err(failure::to("accept partitions"))?;
        let Some(group) = client.group_metadata().filter(|_| !client.assignment_lost()) else {
            return Ok(());
        };
        let tasks =
            partitions.iter().map(|(topic, number)| self.instance.layout.task(topic, *number));
        let tasks: BTreeSet<_> = tasks.collect::<Result<_>>()?;
        self.instance.layout.check_together(&self.instance.topology, &tasks, &partitions)?;
        let names: Vec<_> = tasks.iter().map(TaskId::to_string).collect();
        tracing::info!("thread {} has tasks [{}]", self.index, names.join(", "));
        self.phase = Phase::Starting;
        self.stores.keep_only(&tasks);
        self.assignment = Some(Assignment { partitions, tasks, group: group.into() });
        Ok(())
    }

    fn give_up(&mut self) -> Result<()> {
        if matches!(self.phase, Phase::Restoring(..)) {
            tracing::info!("a rebalance interrupts the restore of thread {}", self.index);
        }
        let result = match self.consumer.client().assignment_lost() {
            true => Err(Error::Kafka {
                action: "stay in the group".into(),
                cause: "it moved on without this member".into(),
            }),
            false => self.commit_and_save(),
        };
        (self.phase, self.assignment) = (Phase::Unassigned, None);
        self.status.lock().positions = None;
        self.consumer.client().unassign().map_err(failure::to("give up partitions"))?;
        self.changelog_consumer.client().unassign().map_err(failure::to("stop restoring"))?;
        result
    }

    /// Returns `false` if the stores are not free yet.
    fn begin_restore(&mut self) -> Result<bool> {
        let Some(assignment) = &self.assignment else { return Ok(false) };
        if !self.stores.open(&assignment.tasks)? {
            return Ok(false);
        }
        let committed = fetch_committed(self.instance, self.consumer, &assignment.partitions)?;
        let restore = Restore::begin(self.instance, &mut self.stores, self.changelog_consumer)?;
        self.phase = Phase::Restoring(restore, committed);
        Ok(true)
    }

    fn restore(&mut self) -> Result<()> {
        let Phase::Restoring(restore, committed) = &mut self.phase else { return Ok(()) };
        if restore.step(self.instance, self.changelog_consumer)? {
            self.unsaved_since.get_or_insert_with(Instant::now);
            self.status.lock().advance();
            steps::reached("restoring");
        }
        for &task in committed.keys() {
            let remaining = (!restore.is_done()).then(|| restore.remaining(task));
            self.instance.handle.metrics.lock().tasks.entry(task).or_default().restore_remaining =
                remaining;
        }
        if restore.is_done()
            && let Some(globals) = &self.globals
        {
            self.changelog_consumer.client().unassign().map_err(failure::to("stop restoring"))?;
            let tasks = ActiveTasks::start(
                self.instance,
                self.consumer,
                &self.stores,
                globals,
                std::mem::take(committed),
            )?;
            self.status.lock().positions = Some(tasks.positions());
            self.phase = Phase::Running(tasks, Instant::now());
        }
        if self.is_save_due() { self.commit_and_save() } else { Ok(()) }
    }

    fn process(&mut self) -> Result<Option<Polled<'a>>> {
        let Phase::Running(tasks, since) = &mut self.phase else { return Ok(None) };
        if let Some(event) = tasks.process_batch(&mut self.output)? {
            return Ok(Some(event));
        }
        let (is_commit_due, is_settled) = (tasks.is_commit_due(), since.elapsed() > SETTLED_AFTER);
        if self.is_save_due() {
            self.commit_and_save()?;
        } else if is_commit_due {
            self.commit()?;
        }
        let mut status = self.status.lock();
        status.advance();
        if is_settled {
            (status.failure, self.failures) = (None, 0);
        }
        Ok(None)
    }

    fn is_save_due(&self) -> bool {
        let interval = self.instance.config.checkpoint_interval;
        self.stores.is_over_budget()
            || self.unsaved_since.is_some_and(|since| since.elapsed() >= interval)
    }

    fn commit(&mut self) -> Result<()> {
        if let (Phase::Running(tasks, _), Some(assignment)) = (&mut self.phase, &self.assignment)
            && tasks.commit(&self.stores, &mut self.output, &assignment.group)?
        {
            self.unsaved_since.get_or_insert_with(Instant::now);
            self.status.lock().positions = Some(tasks.positions());
        }
        Ok(())
    }

    fn commit_and_save(&mut self) -> Result<()> {
        self.commit()?;
        self.unsaved_since = None;
        self.stores.save()?;
        steps::reached("saved");
        Ok(())
    }

    /// Drops all uncommitted work, so that the tasks start again from the last commit.
    fn recover(&mut self, error: Error) -> Result<()> {
        if error.recovery() == Recovery::Stop {
            return Err(error);
        }
        // The records before a deferred one are sound, and need not be repeated at every attempt.
        if matches!(error, Error::Deferred { .. })
            && let Err(error) = self.commit_and_save()
        {
            return self.recover(error);
        }
        let backoff = FIRST_BACKOFF.saturating_mul(1 << self.failures.min(16)).min(LONGEST_BACKOFF);
        tracing::warn!("{error}; starting again from the last commit in {backoff:?}");
        (self.failures, self.retry_at) =
            (self.failures.saturating_add(1), Instant::now() + backoff);
        self.instance.handle.metrics.lock().aborts += 1;
        self.status.lock().fail(&error);

        self.phase = if self.assignment.is_some() { Phase::Starting } else { Phase::Unassigned };
        self.unsaved_since = None;
        match &error {
            Error::State { path, .. } => {
                self.stores.close_all();
                self.globals = None;
                if !error.is_lack_of_room() {
                    let removed = self.instance.directory.remove_damaged(path);
                    removed.unwrap_or_else(|error| tracing::warn!("{error}"));
                }
            }
            _ => self.stores.roll_back(),
        }
        self.output = Output::new(self.instance, self.index)?;
        self.changelog_consumer.client().unassign().map_err(failure::to("stop restoring"))?;
        if self.assignment.is_some() {
            self.consumer
                .client()
                .assign(&TopicPartitionList::new())
                .map_err(failure::to("stop reading"))?;
        }
        Ok(())
    }
}
