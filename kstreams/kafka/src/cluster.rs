//! Questions for the cluster, and topic creation.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rdkafka::admin::AdminOptions;
use rdkafka::consumer::Consumer as _;
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::{Offset, TopicPartitionList};

use super::creation::settle;
use super::native::{Admin, Consumer, Polled};
use super::{Connection, failure};
use kstreams_core::runtime::Shared;
use kstreams_core::runtime::{Commit, Commits, Offsets, Partition, TopicInfo, TopicSpec};
use kstreams_core::{Error, Result};

pub(super) const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
const ADMIN_TIMEOUT: Duration = Duration::from_secs(15);

/// Creates those of `topics` that do not exist, and leaves the others as they are.
pub fn create_topics(connection: &Connection, topics: &[TopicSpec]) -> Result<()> {
    let (cluster, mut missing) = (Cluster::new(connection)?, Vec::new());
    for topic in topics {
        missing.extend(cluster.describe(&topic.name)?.is_none().then(|| topic.clone()));
    }
    if missing.is_empty() { Ok(()) } else { cluster.create(&missing).map(drop) }
}

pub(super) struct Cluster {
    connection: Connection,
    /// The group whose offsets it can be asked for.
    group: Option<String>,
    client: Shared<Arc<Consumer>>,
    has_answered: AtomicBool,
}

impl Cluster {
    pub fn new(connection: &Connection) -> Result<Self> {
        Self::watching(connection, None)
    }

    pub fn watching(connection: &Connection, group: Option<&str>) -> Result<Self> {
        Ok(Self {
            connection: connection.clone(),
            group: group.map(str::to_owned),
            client: Shared::new(connect(connection, group)?),
            has_answered: false.into(),
        })
    }

    pub fn describe(&self, topic: &str) -> Result<Option<TopicInfo>> {
        Ok(self.ask(|client| client.describe(&[topic], REQUEST_TIMEOUT))?.remove(topic))
    }

    /// The topics whose names are wanted, among those that the client may see.
    pub fn topics(&self, is_wanted: &dyn Fn(&str) -> bool) -> Result<BTreeMap<String, TopicInfo>> {
        self.ask(|client| {
            let all = client.client().fetch_metadata(None, REQUEST_TIMEOUT);
            let all = all.map_err(failure::to("list the topics"))?;
            let names = all.topics().iter().map(|topic| topic.name());
            client.describe(&Vec::from_iter(names.filter(|it| is_wanted(it))), REQUEST_TIMEOUT)
        })
    }

    pub fn settings(&self, topic: &str) -> Result<BTreeMap<String, String>> {
        self.ask(|client| client.settings(topic, REQUEST_TIMEOUT))
    }

    pub fn commits(&self, partitions: &[Partition]) -> Result<Commits> {
        self.ask(|client| fetch_commits(client, partitions))
    }

    /// The first offset of each partition.
    pub fn starts(&self, partitions: &[Partition]) -> Result<Offsets> {
        self.list_offsets(partitions, Offset::Beginning)
    }

    /// The high watermark of each partition.
    pub fn ends(&self, partitions: &[Partition]) -> Result<Offsets> {
        self.list_offsets(partitions, Offset::End)
    }

    /// In each partition, the first offset dated `timestamp` or later, or `i64::MAX` if none is.
    pub fn first_since(&self, partitions: &[Partition], timestamp: i64) -> Result<Offsets> {
        self.list_offsets(partitions, Offset::Offset(timestamp.max(0)))
    }

    /// Deletes the records before these offsets.
    pub fn purge(&self, offsets: &Offsets) -> Result<()> {
        let offsets = positions_list(offsets)?;
        // A refusal may last for months, and is no reason for a new client.
        self.ask(|client| match client.purge(&offsets, ADMIN_TIMEOUT) {
            refusal @ Err(Error::Refused { .. }) => Ok(refusal),
            other => other.map(Ok),
        })?
    }

    pub fn admin(&self) -> Result<Admin> {
        Admin::new(&self.connection.client_config())
    }

    /// Creates the topics, unless someone else just has, and describes them.
    pub fn create(&self, topics: &[TopicSpec]) -> Result<Vec<TopicInfo>> {
        let mut pending = topics.to_vec();
        while !pending.is_empty() {
            let creations = self.ask(|client| client.create(&pending, ADMIN_TIMEOUT))?;
            let settled = creations.iter().filter_map(|creation| {
                settle(pending.iter().find(|spec| spec.name == creation.topic)?, creation)
                    .transpose()
            });
            pending = settled.collect::<Result<_>>()?;
        }
        self.await_topics(&Vec::from_iter(topics.iter().map(|topic| &topic.name[..])))
    }

    /// Brokers learn of a new topic shortly after the controller has created it, and its leaders
    /// take a moment more. Leaders that are slower than that are left to the callers' retries.
    fn await_topics(&self, names: &[&str]) -> Result<Vec<TopicInfo>> {
        let started = Instant::now();
        loop {
            let found = self.ask(|client| client.describe(names, REQUEST_TIMEOUT))?;
            let is_ready = || {
                let partitions = found.iter().flat_map(|(name, info)| {
                    (0..info.partitions).map(move |number| (name.clone(), number))
                });
                found.len() == names.len() && self.ends(&Vec::from_iter(partitions)).is_ok()
            };
            if is_ready() || started.elapsed() > REQUEST_TIMEOUT {
                let info = |name: &&str| found.get(*name).copied().ok_or_else(|| missing(name));
                return names.iter().map(info).collect();
            }
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    fn list_offsets(&self, partitions: &[Partition], which: Offset) -> Result<Offsets> {
        if partitions.is_empty() {
            return Ok(Offsets::new());
        }
        let reply = self.ask(|client| request_offsets(client, partitions, which))?;
        read_offsets(&reply, which)
    }

    /// A request only ever times out. The reason arrives as an event.
    fn ask<T>(&self, request: impl FnOnce(&Consumer) -> Result<T>) -> Result<T> {
        let client = self.client.lock().clone();
        let answer = request(&client);
        let disconnect = take_disconnect(&client);
        let has_answered = self.has_answered.fetch_or(answer.is_ok(), Ordering::Relaxed);
        answer.map_err(|error| {
            // A client that reads no topic would go on asking a lost broker for minutes.
            if let Ok(fresh) = connect(&self.connection, self.group.as_deref()) {
                *self.client.lock() = fresh;
            }
            match (error, disconnect) {
                // Credentials that have worked before are worth trying again.
                (Error::Kafka { .. }, Some((Code::Authentication, cause))) if !has_answered => {
                    Error::Refused { action: "accept the credentials".into(), cause }
                }
                (Error::Kafka { action, .. }, Some((_, cause))) => Error::Kafka { action, cause },
                (error, _) => error,
            }
        })
    }
}

fn connect(connection: &Connection, group: Option<&str>) -> Result<Arc<Consumer>> {
    let mut config = connection.client_config();
    // End offsets must include open transactions, which can hide committed records after them. And
    // the group's offsets then come without waiting for one.
    config.remove("group.id").set("isolation.level", "read_uncommitted");
    if let Some(group) = group {
        config.set("group.id", group).set("enable.auto.commit", "false");
    }
    Consumer::new(&config).map(Arc::new)
}

/// Where the first open transaction of each partition begins, or else where the partition ends.
pub(super) fn stable_ends(connection: &Connection, partitions: &[Partition]) -> Result<Offsets> {
    let mut config = connection.client_config();
    config.remove("group.id").set("isolation.level", "read_committed");
    read_offsets(&request_offsets(&Consumer::new(&config)?, partitions, Offset::End)?, Offset::End)
}

/// The end of a partition depends on the consumer's isolation level.
pub(super) fn request_offsets(
    consumer: &Consumer,
    partitions: &[Partition],
    which: Offset,
) -> Result<TopicPartitionList> {
    // A topic that another process has just created is listed a moment before it has leaders.
    const LEADER_WAIT: Duration = Duration::from_secs(2);
    let request = offset_list(partitions.iter().map(|(topic, number)| (topic, *number, which)))?;
    let started = Instant::now();
    loop {
        let reply = consumer.client().offsets_for_times(request.clone(), REQUEST_TIMEOUT);
        let code = reply.as_ref().err().and_then(|error| error.rdkafka_error_code());
        if code != Some(Code::NotLeaderForPartition) || started.elapsed() > LEADER_WAIT {
            return reply.map_err(failure::to("list offsets"));
        }
        std::thread::sleep(Duration::from_millis(50));
    }
}

pub(super) fn read_offsets(reply: &TopicPartitionList, which: Offset) -> Result<Offsets> {
    let offset = |element: &rdkafka::topic_partition_list::TopicPartitionListElem<'_>| {
        let (topic, partition) = (element.topic(), element.partition());
        let action = format!("list the offsets of {topic}-{partition}");
        element.error().map_err(failure::to(&action))?;
        match element.offset() {
            Offset::Offset(offset) => Ok(((topic.to_owned(), partition), offset)),
            Offset::End if matches!(which, Offset::Offset(_)) => {
                Ok(((topic.to_owned(), partition), i64::MAX))
            }
            _ => Err(Error::Kafka { action, cause: "the broker gave none".into() }),
        }
    };
    reply.elements().iter().map(offset).collect()
}

/// The offsets of the consumer's group.
pub(super) fn fetch_commits(consumer: &Consumer, partitions: &[Partition]) -> Result<Commits> {
    let mut commits = Commits::new();
    if partitions.is_empty() {
        return Ok(commits);
    }
    let reply = consumer.client().committed_offsets(partition_list(partitions)?, REQUEST_TIMEOUT);
    for element in reply.map_err(failure::to("fetch the committed offsets"))?.elements() {
        let (topic, partition) = (element.topic(), element.partition());
        let action = format!("fetch the offset of {topic}-{partition}");
        element.error().map_err(failure::to(action))?;
        if let Offset::Offset(offset) = element.offset() {
            let metadata = element.metadata().to_owned();
            commits.insert((topic.to_owned(), partition), Commit { offset, metadata });
        }
    }
    Ok(commits)
}

pub(super) fn commit_list(commits: &Commits) -> Result<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for ((topic, partition), Commit { offset, metadata }) in commits {
        let mut element = list.add_partition(topic, *partition);
        element.set_offset(Offset::Offset(*offset)).map_err(failure::to("list offsets"))?;
        element.set_metadata(metadata);
    }
    Ok(list)
}

pub(super) fn partition_list<'a>(
    partitions: impl IntoIterator<Item = &'a Partition>,
) -> Result<TopicPartitionList> {
    offset_list(partitions.into_iter().map(|(topic, number)| (topic, *number, Offset::Invalid)))
}

pub(super) fn positions_list(offsets: &Offsets) -> Result<TopicPartitionList> {
    offset_list(offsets.iter().map(|((topic, n), offset)| (topic, *n, Offset::Offset(*offset))))
}

/// Empties the client's event queue.
fn take_disconnect(client: &Consumer) -> Option<(Code, String)> {
    let events = std::iter::from_fn(|| client.poll(Duration::ZERO));
    let disconnects = events.filter_map(|event| match event {
        Polled::Disconnected(code, reason) if code != Code::AllBrokersDown => Some((code, reason)),
        _ => None,
    });
    disconnects.last()
}

pub(super) fn admin_options() -> AdminOptions {
    let timeout = Some(ADMIN_TIMEOUT);
    AdminOptions::new().request_timeout(timeout).operation_timeout(timeout)
}

pub(super) fn missing(topic: &str) -> Error {
    Error::Kafka { action: format!("find {topic}"), cause: "the topic does not exist".into() }
}

pub(super) fn offset_list(
    offsets: impl IntoIterator<Item = (impl AsRef<str>, i32, Offset)>,
) -> Result<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for (topic, partition, offset) in offsets {
        list.add_partition_offset(topic.as_ref(), partition, offset)
            .map_err(failure::to("list partitions"))?;
    }
    Ok(list)
}
