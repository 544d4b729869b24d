//! Questions for the cluster, and topic creation.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::Consumer as _;
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::{Offset, TopicPartitionList};

use super::native::{Consumer, Polled, TopicInfo};
use super::{Connection, failure};
use crate::metrics::Shared;
use crate::{Error, Result};

pub(super) const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);

/// A topic and a partition number.
pub(super) type Partition = (String, i32);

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

/// Creates those of `topics` that do not exist, and leaves the others as they are.
pub fn create_topics(connection: &Connection, topics: &[TopicSpec]) -> Result<()> {
    Cluster::new(connection)?.ensure(topics).map(drop)
}

pub(super) struct Cluster {
    connection: Connection,
    client: Shared<Arc<Consumer>>,
}

impl Cluster {
    pub fn new(connection: &Connection) -> Result<Self> {
        Ok(Self { connection: connection.clone(), client: Shared::new(connect(connection)?) })
    }

    pub fn describe(&self, topic: &str) -> Result<Option<TopicInfo>> {
        self.ask(|client| client.describe(topic, REQUEST_TIMEOUT)).map_err(|(error, _)| error)
    }

    /// As `describe`, but refused credentials are final. Later on they are retried, since they have
    /// worked before.
    pub fn describe_at_start(&self, topic: &str) -> Result<Option<TopicInfo>> {
        self.ask(|client| client.describe(topic, REQUEST_TIMEOUT)).map_err(
            |failure| match failure {
                (Error::Kafka { cause, .. }, Some(Code::Authentication)) => {
                    Error::Refused { action: "accept the credentials".into(), cause }
                }
                (error, _) => error,
            },
        )
    }

    /// Creates the missing topics, and describes them all.
    pub fn ensure(&self, topics: &[TopicSpec]) -> Result<Vec<TopicInfo>> {
        let mut missing = Vec::new();
        for topic in topics {
            if self.describe_at_start(&topic.name)?.is_none() {
                missing.push(topic);
            }
        }
        if !missing.is_empty() {
            self.create(&missing)?;
        }
        topics.iter().map(|topic| self.await_topic(&topic.name)).collect()
    }

    /// The first offset of each partition.
    pub fn starts(&self, partitions: &[Partition]) -> Result<HashMap<Partition, i64>> {
        self.list_offsets(partitions, Offset::Beginning)
    }

    /// The high watermark of each partition.
    pub fn ends(&self, partitions: &[Partition]) -> Result<HashMap<Partition, i64>> {
        self.list_offsets(partitions, Offset::End)
    }

    /// In each partition, the first offset dated `timestamp` or later, or `i64::MAX` if none is.
    pub fn first_since(
        &self,
        partitions: &[Partition],
        timestamp: i64,
    ) -> Result<HashMap<Partition, i64>> {
        self.list_offsets(partitions, Offset::Offset(timestamp.max(0)))
    }

    pub fn admin(&self) -> Result<AdminClient<DefaultClientContext>> {
        self.connection.client_config().create().map_err(failure::to("create an admin client"))
    }

    fn create(&self, topics: &[&TopicSpec]) -> Result<()> {
        let requests: Vec<_> = topics.iter().map(|topic| request(topic)).collect();
        let (admin, options) = (self.admin()?, admin_options());
        let results = futures_executor::block_on(admin.create_topics(&requests, &options));
        for result in results.map_err(failure::to("create topics"))? {
            match result {
                Ok(topic) => tracing::info!("created topic {topic}"),
                Err((_, Code::TopicAlreadyExists)) => {}
                Err((topic, code)) => {
                    return Err(failure::from_code(format_args!("create {topic}"), code, code));
                }
            }
        }
        Ok(())
    }

    /// Brokers learn of a new topic shortly after the controller has created it.
    fn await_topic(&self, topic: &str) -> Result<TopicInfo> {
        let started = Instant::now();
        while started.elapsed() < REQUEST_TIMEOUT {
            if let Some(info) = self.describe(topic)? {
                return Ok(info);
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        Err(missing(topic))
    }

    fn list_offsets(
        &self,
        partitions: &[Partition],
        which: Offset,
    ) -> Result<HashMap<Partition, i64>> {
        if partitions.is_empty() {
            return Ok(HashMap::new());
        }
        let request =
            offset_list(partitions.iter().map(|(topic, number)| (topic, *number, which)))?;
        let reply = self.ask(|client| {
            let reply = client.client().offsets_for_times(request, REQUEST_TIMEOUT);
            reply.map_err(failure::to("list offsets"))
        });
        let reply = reply.map_err(|(error, _)| error)?;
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

    /// A request only ever times out. The reason arrives as an event, whose code is returned too.
    fn ask<T>(
        &self,
        request: impl FnOnce(&Consumer) -> Result<T>,
    ) -> Result<T, (Error, Option<Code>)> {
        let client = self.client.lock().clone();
        let answer = request(&client);
        let (code, reason) = take_disconnect(&client).unzip();
        answer.map_err(|mut error| {
            if let (Error::Kafka { cause, .. }, Some(reason)) = (&mut error, reason) {
                *cause = reason;
            }
            // A client that reads no topic would go on asking a lost broker for minutes.
            if let Ok(fresh) = connect(&self.connection) {
                *self.client.lock() = fresh;
            }
            (error, code)
        })
    }
}

fn connect(connection: &Connection) -> Result<Arc<Consumer>> {
    let mut config = connection.client_config();
    // End offsets must include open transactions, which can hide committed records after them.
    config.remove("group.id").set("isolation.level", "read_uncommitted");
    Consumer::new(&config).map(Arc::new)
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
    let timeout = Some(REQUEST_TIMEOUT * 3);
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

fn request(topic: &TopicSpec) -> NewTopic<'_> {
    let replication = TopicReplication::Fixed(topic.replication_factor.unwrap_or(-1));
    let request = NewTopic::new(&topic.name, topic.partitions, replication);
    topic.config.iter().fold(request, |request, (name, value)| request.set(name, value))
}
