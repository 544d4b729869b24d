//! The settings of a running topology.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::state::Engine;
use crate::{Error, Result};

const MIB: usize = 1 << 20;
pub(crate) const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
const FIXED_TOPIC_SETTINGS: [&str; 5] = [
    "cleanup.policy",
    "retention.ms",
    "retention.bytes",
    "delete.retention.ms",
    "message.timestamp.type",
];

/// What a crash may do to the output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guarantee {
    /// Output, state and input offsets commit together in a Kafka transaction.
    ExactlyOnce,
    /// Nothing is lost, but records since the last commit may be processed again.
    AtLeastOnce,
}

/// Settings for the Kafka runtime and the embedded runner.
///
/// ```
/// let mut config = kstreams::Config::new("word-count", "/var/lib/word-count");
/// config.threads = 2;
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// The consumer group, and the prefix of internal topics.
    pub application_id: String,
    /// Holds a folder for each application. Two running instances cannot share one.
    pub state_dir: PathBuf,
    /// Default: exactly once.
    pub guarantee: Guarantee,
    /// Worker threads. Default: 1.
    pub threads: usize,
    /// The longest that output waits to become visible. While there is a backlog, slow commits are
    /// spaced out, by up to a second. Default: 100 ms.
    pub commit_interval: Duration,
    /// How often cached state is saved locally, which bounds the changelog tail that a crash
    /// replays. Default: 10 s.
    pub checkpoint_interval: Duration,
    /// The write-back caches of all stores together. Default: 32 MiB.
    pub cache_bytes: usize,
    /// Keeps the persistent stores. Default: the engine that wrote the state folder, and for a new
    /// one the first of [`engines`](crate::state::engines).
    pub engine: Option<Arc<dyn Engine>>,
    /// The engine's own caches and write buffers, for all stores together. Default: 32 MiB.
    pub rocksdb_bytes: usize,
    /// Partitions of the topics that have to be created, unless their input decides. Default: 6.
    pub partitions: i32,
    /// Of every topic that has to be created. Default: the broker's.
    pub replication_factor: Option<i32>,
    /// Topic settings, such as `min.insync.replicas`, for the internal topics that have to be
    /// created. Those that decide which records are kept cannot be set. Default: none.
    pub internal_topic_config: BTreeMap<String, String>,
    /// How often to look for new topics that match a pattern. Default: 10 s.
    pub pattern_interval: Duration,
    /// How long the group waits for a silent instance. Default: 10 s.
    pub session_timeout: Duration,
    /// How long Kafka leaves a transaction open, which also bounds the time that processing one
    /// record may take. It should outlast a broker's restart, or Kafka may abort a commit that it
    /// has begun. Default: 60 s.
    pub transaction_timeout: Duration,
    /// An instance that crashes, and restarts with its state folder within the session timeout, goes
    /// on with its tasks at once. Without this it waits out that timeout. Default: on.
    pub static_membership: bool,
    /// How many other instances keep a copy of each task's state up to date, so that they can take
    /// over at once. An instance that runs alone keeps none. Default: 1.
    pub standbys: usize,
    /// Where this instance answers queries, in any form that you like, such as
    /// `http://10.0.0.7:8080`. The other instances name it for the keys that it has. Default: none.
    pub advertised_address: Option<String>,
    /// A record dated further ahead of the wall clock is dead-lettered, since it would move stream
    /// time for its whole partition. A clock that is set back while the instance runs refuses no
    /// more than before. Default: 10 minutes.
    pub max_clock_skew: Duration,
    /// How long a source partition with no new input and no backlog holds back the windows that it
    /// shares with others. After that it is carried along with them, and what it still sends for a
    /// closed window is late. With `None`, windows behind a repartition wait for it for ever.
    /// Default: 60 s.
    pub idle_timeout: Option<Duration>,
    /// The job stops rather than commit this many undecodable or misdated records in a row from one
    /// topic, unless a good one follows at once. `None` never stops. Default: 100.
    pub max_refused_in_a_row: Option<u64>,
    /// Whether to go on when input was deleted before it was read, and count it in
    /// [`Metrics::lost_input`](crate::Metrics::lost_input). Default: off, so the job stops.
    pub skip_lost_input: bool,
    /// How long the local state of a task that has moved away is kept, in case it comes back.
    /// Default: 60 s.
    pub state_cleanup_delay: Duration,
    pub(crate) listeners: crate::listeners::Listeners,
}

impl Config {
    /// The defaults.
    pub fn new(application_id: impl Into<String>, state_dir: impl Into<PathBuf>) -> Self {
        Self {
            application_id: application_id.into(),
            state_dir: state_dir.into(),
            guarantee: Guarantee::ExactlyOnce,
            threads: 1,
            commit_interval: Duration::from_millis(100),
            checkpoint_interval: Duration::from_secs(10),
            cache_bytes: 32 * MIB,
            engine: None,
            rocksdb_bytes: 32 * MIB,
            partitions: 6,
            replication_factor: None,
            internal_topic_config: BTreeMap::new(),
            pattern_interval: Duration::from_secs(10),
            session_timeout: Duration::from_secs(10),
            transaction_timeout: Duration::from_secs(60),
            static_membership: true,
            standbys: 1,
            advertised_address: None,
            max_clock_skew: Duration::from_secs(600),
            idle_timeout: Some(IDLE_TIMEOUT),
            max_refused_in_a_row: Some(100),
            skip_lost_input: false,
            state_cleanup_delay: Duration::from_secs(60),
            listeners: Default::default(),
        }
    }

    /// How long a worker waits for Kafka to take a record or to answer, before it starts again from
    /// its last commit. It is 10 s, but from a sixth of the transaction timeout to all of it.
    pub fn answer_timeout(&self) -> Duration {
        self.transaction_timeout.min(Duration::from_secs(10)).max(self.transaction_timeout / 6)
    }

    pub(crate) fn validate(&self) -> Result<()> {
        let commit_fits = self.guarantee == Guarantee::AtLeastOnce
            || self.commit_interval <= self.transaction_timeout / 2;
        let fixed = FIXED_TOPIC_SETTINGS
            .into_iter()
            .find(|it| self.internal_topic_config.contains_key(*it));
        let checks = [
            (is_legal_name(&self.application_id), format!("application_id {NAME_RULE}")),
            ((1..=1024).contains(&self.threads), "threads must be from 1 to 1024".into()),
            (self.partitions >= 1, "partitions must be at least 1".into()),
            (
                self.replication_factor.is_none_or(|n| n >= 1),
                "replication_factor must be at least 1".into(),
            ),
            (self.rocksdb_bytes >= MIB, "rocksdb_bytes must be at least 1 MiB".into()),
            (
                self.max_refused_in_a_row != Some(0),
                "max_refused_in_a_row must be at least 1".into(),
            ),
            (
                self.advertised_address.as_ref().is_none_or(|it| (1..=1024).contains(&it.len())),
                "advertised_address must have 1 to 1024 bytes".into(),
            ),
            (
                fixed.is_none(),
                format!(
                    "internal_topic_config cannot set {}, since results depend on it",
                    fixed.unwrap_or_default()
                ),
            ),
            (commit_fits, "commit_interval must be at most half of transaction_timeout".into()),
        ];
        checks
            .into_iter()
            .find(|(holds, _)| !holds)
            .map_or(Ok(()), |(_, rule)| Err(Error::Config(rule)))
    }
}

pub(crate) const NAME_RULE: &str =
    "must be 1 to 249 of the characters a-z, A-Z, 0-9, '.', '_' and '-'";

/// Whether `name` follows Kafka's rule for topic names, which also makes a name safe as a folder.
pub fn is_legal_name(name: &str) -> bool {
    (1..=249).contains(&name.len())
        && !matches!(name, "." | "..")
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}
