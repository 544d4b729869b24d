//! A worker's producer and its transaction, as the tasks see them.

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use super::destinations::Destinations;
use super::limits::Limits;
use super::ports::{Clock, Commits, Group, Producer};
use super::shuffle::Shuffle;
use super::tasks::Tasks;
use super::tidings::Tidings;
use super::{Instance, steps};
use crate::processor::Collector;
use crate::record::RecordView;
use crate::{Config, Error, Guarantee, Result};

const LONGEST_BATCH: Duration = Duration::from_millis(25);
/// How long the pauses between retries may keep a batch from its end.
const LONGEST_STALL: Duration = Duration::from_secs(1);

pub(super) struct Output {
    pub producer: Box<dyn Producer>,
    /// The one before it, for as long as its last commit may still get an answer.
    predecessor: Option<Box<dyn Producer>>,
    clock: Arc<dyn Clock>,
    is_transactional: bool,
    is_initialized: bool,
    /// When the first record since the last commit was written.
    opened_at: Option<Duration>,
    batch: Duration,
    batch_end: Duration,
    longest_stall: Duration,
    shuffles: Vec<Shuffle>,
    destinations: Destinations,
    pub limits: Limits,
    waker: Waker,
}

/// The transactional id of a worker of the instance with this identity.
pub(super) fn producer_name(config: &Config, instance: &str, worker: usize) -> String {
    format!("{}-{instance}-{worker}", config.application_id)
}

impl Output {
    pub fn new(instance: &Instance, worker: usize) -> Result<Self> {
        let (config, id) = (&instance.config, instance.directory.instance_id());
        let is_transactional = config.guarantee == Guarantee::ExactlyOnce;
        let inputs = instance.layout.subs.iter().flat_map(|sub| &sub.inputs);
        let repartitions = inputs.filter(|input| input.is_repartition);
        Ok(Self {
            producer: instance.log.producer(&producer_name(config, id, worker))?,
            predecessor: None,
            clock: instance.clock.clone(),
            is_transactional,
            is_initialized: !is_transactional,
            opened_at: None,
            batch: config.commit_interval.clamp(Duration::from_millis(1), LONGEST_BATCH),
            batch_end: Duration::ZERO,
            longest_stall: LONGEST_STALL.min(config.transaction_timeout / 4),
            shuffles: repartitions.map(|it| Shuffle::new(&it.name, it.info.partitions)).collect(),
            destinations: Destinations::new(instance),
            limits: Limits::new(instance),
            waker: instance.bells[worker].waker(),
        })
    }

    /// Starts afresh after a failure.
    pub fn renew(&mut self, instance: &Instance, worker: usize) -> Result<()> {
        let old = std::mem::replace(self, Self::new(instance, worker)?);
        self.predecessor = old.predecessor.or(Some(old.producer));
        // One with no commit to finish goes at once, or it would go on sending what it has queued.
        self.is_predecessor_done();
        Ok(())
    }

    /// Settles the previous producer's transaction. Returns `false` if it needs to be called again.
    pub fn initialize(&mut self) -> Result<bool> {
        self.is_initialized =
            self.is_initialized || (self.is_predecessor_done() && self.producer.initialize()?);
        Ok(self.is_initialized)
    }

    fn is_predecessor_done(&mut self) -> bool {
        self.predecessor.take_if(|it| it.settle());
        self.predecessor.is_none()
    }

    pub fn is_initialized(&self) -> bool {
        self.is_initialized
    }

    /// For how long something has been written and not committed.
    pub fn open_for(&self) -> Option<Duration> {
        self.opened_at.map(|at| self.clock.uptime() - at)
    }

    pub fn is_transactional(&self) -> bool {
        self.is_transactional
    }

    pub fn begin_batch(&mut self) {
        self.batch_end = self.clock.rough_uptime() + self.batch;
    }

    /// Notes how far the tasks have come, for the packs that are sent from now on. Without a
    /// transaction, records that a crash repeats would be behind that time.
    pub fn note_time(&mut self, tasks: &Tasks) {
        for shuffle in self.shuffles.iter_mut().filter(|_| self.is_transactional) {
            let passed = tasks.running().filter_map(|running| running.passed(&shuffle.topic));
            shuffle.tidings = Tidings::header(passed);
        }
    }

    /// For the end of a batch.
    pub fn serve(&mut self) -> Result<()> {
        // Without a transaction, readers need not wait for the commit.
        if !self.is_transactional {
            self.send_packs()?;
        }
        self.producer.serve()
    }

    /// Waits for every delivery.
    pub fn flush(&mut self) -> Result<()> {
        self.send_packs()?;
        self.producer.flush()
    }

    fn send_packs(&mut self) -> Result<()> {
        self.shuffles.iter_mut().try_for_each(|shuffle| shuffle.send_all(&mut *self.producer))
    }

    /// Commits the offsets with what has been flushed. The group refuses a worker that has lost its
    /// tasks. Returns `false` if it has to be tried again, which only happens without a transaction.
    pub fn commit(&mut self, commits: &Commits, group: &mut dyn Group) -> Result<bool> {
        if self.is_transactional {
            self.begin()?;
            self.producer.send_offsets(commits, group.ticket()?)?;
            steps::reached("offsets-sent");
            self.producer.commit()?;
        } else if !group.commit(commits)? {
            return Ok(false);
        }
        self.opened_at = None;
        // Tasks come and go between commits.
        self.shuffles.iter_mut().for_each(|shuffle| shuffle.tidings = None);
        Ok(true)
    }

    /// For a worker that stops. Readers would otherwise wait for the transaction to time out.
    pub fn abort(&mut self) {
        if self.is_transactional && self.opened_at.take().is_some() {
            self.producer.abort().unwrap_or_else(|error| tracing::warn!("{error}"));
        }
    }

    /// At the first write, so that no transaction is open while idle.
    fn begin(&mut self) -> Result<()> {
        if self.opened_at.is_none() {
            self.opened_at = Some(self.clock.uptime());
            if self.is_transactional {
                self.producer.begin()?;
            }
        }
        Ok(())
    }
}

impl Collector for Output {
    fn collect(&mut self, record: RecordView<'_>) -> Result<()> {
        self.begin()?;
        match self.shuffles.iter_mut().find(|shuffle| shuffle.topic == record.topic) {
            Some(shuffle) => shuffle.add(&record, &mut *self.producer),
            None => self.producer.send(record),
        }
    }

    fn partitions(&mut self, topic: &str) -> Result<i32> {
        self.destinations.partitions(topic)
    }

    fn waker(&self) -> Waker {
        self.waker.clone()
    }

    fn admit(&mut self, record: &RecordView<'_>) -> Result<Result<(), Error>> {
        self.limits.admit(record, &mut *self.producer)
    }

    fn may_wait(&self, _: Duration, pause: Duration) -> bool {
        self.clock.rough_uptime() + pause <= self.batch_end + self.longest_stall
    }

    fn is_overdue(&self) -> bool {
        self.clock.rough_uptime() >= self.batch_end
    }
}
