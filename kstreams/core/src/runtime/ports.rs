//! All that the runtime needs from outside: a clock, a log and a group.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::Result;
use crate::bell::Bell;
pub use crate::record::RecordView;

/// A topic and a partition number.
pub type Partition = (String, i32);
pub type Offsets = BTreeMap<Partition, i64>;
pub type Commits = BTreeMap<Partition, Commit>;
/// Proof that a worker is a member of the group's current generation.
pub type Ticket = Box<dyn Any + Send>;

/// What a group keeps for one partition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Commit {
    pub offset: i64,
    pub metadata: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TopicInfo {
    /// Tells a recreated topic from the original. Zero on brokers before 2.8.
    pub id: u128,
    pub partitions: i32,
}

/// A topic to create if it is missing.
#[derive(Clone, Debug)]
pub struct TopicSpec {
    /// The topic's name.
    pub name: String,
    /// The number of partitions.
    pub partitions: i32,
    /// `None` takes the broker's default.
    pub replication_factor: Option<i32>,
    /// Topic settings, such as `cleanup.policy`.
    pub config: Vec<(String, String)>,
}

impl TopicSpec {
    /// A topic with the broker's default replication and settings.
    pub fn new(name: impl Into<String>, partitions: i32) -> Self {
        Self { name: name.into(), partitions, replication_factor: None, config: Vec::new() }
    }

    /// Adds a topic setting.
    #[must_use]
    pub fn set(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.config.push((name.into(), value.into()));
        self
    }
}

pub trait Clock: Send + Sync {
    /// Epoch milliseconds.
    fn wall(&self) -> i64;

    /// Time that never jumps, since any fixed moment.
    fn uptime(&self) -> Duration;

    /// As `uptime` from a moment of its own, in steps of a few milliseconds. It is cheap enough to
    /// read after every record.
    fn rough_uptime(&self) -> Duration {
        self.uptime()
    }

    /// Until the bell rings, or for `timeout`.
    fn wait(&self, bell: &Bell, timeout: Duration) {
        bell.wait(timeout);
    }
}

/// The cluster, as one instance of one application sees it.
pub trait Log: Send + Sync {
    /// `None` if the topic does not exist.
    fn describe(&self, topic: &str) -> Result<Option<TopicInfo>>;

    /// The topics whose names are wanted.
    fn topics(&self, is_wanted: &dyn Fn(&str) -> bool) -> Result<BTreeMap<String, TopicInfo>>;

    fn settings(&self, topic: &str) -> Result<BTreeMap<String, String>>;

    /// Creates the topics, unless someone else just has, and describes them.
    fn create(&self, topics: &[TopicSpec]) -> Result<Vec<TopicInfo>>;

    fn starts(&self, partitions: &[Partition]) -> Result<Offsets>;

    /// With open transactions, which can hide committed records after them.
    fn ends(&self, partitions: &[Partition]) -> Result<Offsets>;

    /// Where the first open transaction begins, or else the end.
    fn stable_ends(&self, partitions: &[Partition]) -> Result<Offsets>;

    /// In each partition, the first offset dated `timestamp` or later, or `i64::MAX` if none is.
    fn first_since(&self, partitions: &[Partition], timestamp: i64) -> Result<Offsets>;

    /// The group's offsets, without waiting for a commit that is under way.
    fn commits(&self, partitions: &[Partition]) -> Result<Commits>;

    /// Deletes the records before these offsets.
    fn purge(&self, offsets: &Offsets) -> Result<()>;

    /// One that `is_brief` reads up to a known end, and so does not wait long for more.
    /// It rings `bell` when something arrives, and waits on it.
    fn fetcher(&self, is_brief: bool, bell: &Bell) -> Result<Box<dyn Fetcher>>;

    /// A fetcher that mostly waits at the end of its partitions, and costs little there.
    fn follower(&self, bell: &Bell) -> Result<Box<dyn Fetcher>>;

    /// A producer that fences any earlier one of this name.
    fn producer(&self, name: &str) -> Result<Box<dyn Producer>>;

    /// Joins the group, with the board's `topic` as its subscription. A member with a `name` takes the
    /// place of an earlier one of that name. It rings `bell` when there is something to poll.
    fn join(&self, name: Option<String>, topic: String, bell: &Bell)
    -> Result<Box<dyn Membership>>;

    /// Runs questions that may take long, without holding up the caller.
    fn aside(&self, job: Box<dyn FnOnce() + Send>) -> Result<()>;
}

#[derive(Clone, Copy)]
pub enum Fetched<'a> {
    Record(RecordView<'a>),
    /// Everything before `offset` has been delivered. A log can end in markers or aborted records,
    /// which only this passes.
    End {
        topic: &'a str,
        partition: i32,
        offset: i64,
    },
}

impl<'a> Fetched<'a> {
    /// The topic, the partition, and the next offset to read there.
    pub fn progress(&self) -> (&'a str, i32, i64) {
        match *self {
            Self::Record(record) => (record.topic, record.partition, record.offset + 1),
            Self::End { topic, partition, offset } => (topic, partition, offset),
        }
    }
}

/// Reads committed records. An offset that the log no longer holds is an error.
pub trait Fetcher {
    fn start(&mut self, offsets: &Offsets) -> Result<()>;

    /// Passes over those that are not being read.
    fn stop(&mut self, partitions: &[Partition]) -> Result<()>;

    fn set_paused(&mut self, partition: &Partition, is_paused: bool) -> Result<()>;

    /// What has been fetched ahead by now is still to be delivered, even if its partition is paused.
    fn keep_fetched(&mut self) {}

    /// The partition's end as of the last fetch.
    fn known_end(&self, partition: &Partition) -> Option<i64>;

    /// Hands over what has arrived while `take` says to go on, waiting up to `wait` for the first.
    fn fetch(
        &mut self,
        wait: Duration,
        take: &mut dyn FnMut(Fetched<'_>) -> Result<bool>,
    ) -> Result<()>;
}

/// After any error it is dropped, and its successor's `initialize` settles the open transaction.
pub trait Producer {
    /// Fences the previous producer. Returns `false` if it needs to be called again.
    fn initialize(&mut self) -> Result<bool>;

    fn begin(&mut self) -> Result<()>;

    fn send(&mut self, record: RecordView<'_>) -> Result<()>;

    /// Of one record, and of a batch.
    fn max_record_bytes(&self) -> usize {
        usize::MAX
    }

    /// Reports a delivery that has failed so far.
    fn serve(&mut self) -> Result<()>;

    /// Waits for every delivery.
    fn flush(&mut self) -> Result<()>;

    /// The offset after the last record that was delivered to a partition.
    fn delivered(&self, topic: &str, partition: i32) -> Option<i64>;

    /// Adds offsets to the transaction. It fails if the group has moved on since the ticket.
    fn send_offsets(&mut self, commits: &Commits, ticket: Ticket) -> Result<()>;

    fn commit(&mut self) -> Result<()>;

    /// Goes on with a commit that has had no answer, if there is one. Returns `false` if it needs to
    /// be called again.
    fn settle(&mut self) -> bool {
        true
    }

    fn abort(&mut self) -> Result<()>;
}

/// How often a [`Membership`] is asked for its id while anything is going on. Heartbeats bring the
/// news that a member has come or gone.
pub const HEARTBEAT: Duration = Duration::from_millis(230);

/// An instance's place in the group. It joins again by itself, under a new id, if it is left out.
pub trait Membership {
    /// Answers the group, and says whether a rebalance has ended.
    fn poll(&mut self) -> Result<bool>;

    /// `None` while it is not in the group.
    fn id(&self) -> Option<String>;

    /// The ids of all members. `None` during a rebalance, whose outcome the group could yet forget.
    fn roll(&self, timeout: Duration) -> Result<Option<BTreeSet<String>>>;

    /// For a worker, which can commit only for as long as the member has this id.
    fn group(&self, id: &str) -> Box<dyn Group>;

    fn poster(&self) -> Result<Box<dyn Poster>>;

    /// Gives up its place, which a member with a name would keep until its session ends.
    fn leave(&mut self);
}

/// Writes to the first partition of the board's topic, outside any transaction.
pub trait Poster {
    /// Waits for the delivery. After an error the record may still arrive.
    fn post(&mut self, key: &[u8], value: &[u8]) -> Result<()>;
}

pub trait Group: Send {
    /// It fails if the member has lost its id.
    fn ticket(&self) -> Result<Ticket>;

    /// Commits outside a transaction. Returns `false` if a rebalance is in the way for the moment.
    fn commit(&mut self, commits: &Commits) -> Result<bool>;

    /// A call that gives the group's offsets, once any commit that is under way has ended.
    fn settled_commits(&self, of: Vec<Partition>) -> Box<dyn FnOnce() -> Result<Commits> + Send>;
}
