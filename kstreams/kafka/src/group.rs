//! A worker's membership of the consumer group. This consumer reads nothing, so a rebalance stops no
//! fetching, and the cooperative assignor moves only the tasks that it has to.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::consumer::{CommitMode, Consumer as _};
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::{ClientConfig, TopicPartitionList};

use super::cluster::{REQUEST_TIMEOUT, commit_list, fetch_commits};
use super::native::{Consumer, Polled};
use super::reader::committed_consumer;
use super::{Connection, failure};
use kstreams_core::runtime::{Bell, Commits, Group, Partition, Rebalance, Ticket};
use kstreams_core::{Config, Error, Result};

pub(super) struct KafkaGroup {
    settings: ClientConfig,
    topic: Option<String>,
    consumer: Arc<Consumer>,
    bell: Bell,
    owned: BTreeSet<Partition>,
    /// The id under which it was given `owned`.
    member_id: Option<String>,
    owes_assignment: bool,
    owes_release: bool,
}

impl KafkaGroup {
    pub fn join(
        connection: &Connection,
        config: &Config,
        name: Option<String>,
        topic: Option<String>,
        bell: &Bell,
    ) -> Result<Self> {
        let mut settings = connection.consumer_config();
        settings.set("group.id", &config.application_id).set("group.protocol", "classic");
        settings.set("partition.assignment.strategy", "cooperative-sticky");
        settings.set("session.timeout.ms", config.session_timeout.as_millis().to_string());
        // Heartbeats bring the news of a rebalance.
        let heartbeat = (config.session_timeout / 3).min(Duration::from_secs(1));
        settings.set("heartbeat.interval.ms", heartbeat.as_millis().to_string());
        match name {
            Some(name) => settings.set("group.instance.id", name),
            None => settings.remove("group.instance.id"),
        };
        Self::subscribe(settings, topic, bell)
    }

    fn subscribe(settings: ClientConfig, topic: Option<String>, bell: &Bell) -> Result<Self> {
        let consumer = Arc::new(committed_consumer(settings.clone())?.ringing(bell));
        if let Some(topic) = &topic {
            consumer.client().subscribe(&[topic]).map_err(failure::to("subscribe"))?;
        }
        // A topology of global tables alone has nothing to share out.
        let (owned, owes_assignment) = (BTreeSet::new(), topic.is_none());
        Ok(Self {
            settings,
            topic,
            consumer,
            bell: bell.clone(),
            owned,
            member_id: None,
            owes_assignment,
            owes_release: false,
        })
    }

    /// After an outage longer than its session, librdkafka can send a heartbeat without its member
    /// id. The broker takes that for a second member of the same name, and the client gives up.
    fn is_fenced(&self) -> bool {
        matches!(self.consumer.client().client().fatal_error(), Some((Code::FencedInstanceId, _)))
    }

    /// Whether it has been in the group ever since it was given its partitions. A static member can
    /// be dropped and taken back under a new id, without the client calling anything lost.
    fn is_continuous(&self) -> bool {
        !self.consumer.client().assignment_lost()
            && self.member_id.is_some()
            && self.consumer.member_id() == self.member_id
    }
}

impl Group for KafkaGroup {
    fn poll(&mut self, wait: Duration) -> Result<Option<Rebalance>> {
        if std::mem::take(&mut self.owes_assignment) {
            return Ok(Some(Rebalance::Assigned(self.owned.iter().cloned().collect())));
        }
        let consumer = self.consumer.clone();
        match consumer.poll(wait) {
            Some(Polled::Assigned(partitions)) => {
                let has_lapsed =
                    self.member_id.is_some() && !self.owned.is_empty() && !self.is_continuous();
                // Before the answer, after which the client may move on.
                (self.member_id, self.owes_assignment) = (consumer.member_id(), true);
                self.owned.extend(partitions);
                let accepted = consumer.client().incremental_assign(&TopicPartitionList::new());
                accepted.map_err(failure::to("accept partitions"))?;
                if has_lapsed { Ok(Some(Rebalance::Lost)) } else { self.poll(Duration::ZERO) }
            }
            Some(Polled::Revoked(partitions)) => {
                self.owned.retain(|partition| !partitions.contains(partition));
                self.owes_release = true;
                if self.is_continuous() {
                    return Ok(Some(Rebalance::Revoked(partitions)));
                }
                self.member_id = None;
                Ok(Some(Rebalance::Lost))
            }
            Some(Polled::Failed(_, error)) if self.is_fenced() => {
                tracing::warn!("{error}; joining the group again");
                *self = Self::subscribe(self.settings.clone(), self.topic.clone(), &self.bell)?;
                Ok(Some(Rebalance::Lost))
            }
            Some(Polled::Failed(_, error)) => Err(error),
            _ => Ok(None),
        }
    }

    fn release(&mut self) -> Result<()> {
        if !std::mem::take(&mut self.owes_release) {
            return Ok(());
        }
        let released = self.consumer.client().incremental_unassign(&TopicPartitionList::new());
        released.map_err(failure::to("give up partitions"))
    }

    /// It is read afresh, so that a rebalance does not void the transaction of the tasks that stay.
    /// But brokers accept the commits of a consumer that has left unchecked, so it must have been a
    /// member both before and after.
    fn ticket(&self) -> Result<Ticket> {
        let metadata = self.is_continuous().then(|| self.consumer.client().group_metadata());
        match metadata.flatten().filter(|_| self.is_continuous()) {
            Some(metadata) => Ok(Box::new(metadata)),
            None => Err(Error::Kafka {
                action: "commit".into(),
                cause: "the group has moved on without this member".into(),
            }),
        }
    }

    fn commit(&mut self, commits: &Commits) -> Result<bool> {
        self.ticket()?;
        match self.consumer.client().commit(&commit_list(commits)?, CommitMode::Sync) {
            Err(error) if error.rdkafka_error_code() == Some(Code::RebalanceInProgress) => {
                Ok(false)
            }
            result => result.map(|()| true).map_err(failure::to("commit offsets")),
        }
    }

    fn settled_commits(&self, of: Vec<Partition>) -> Box<dyn FnOnce() -> Result<Commits> + Send> {
        let (consumer, topic) = (self.consumer.clone(), self.topic.clone());
        let group = self.settings.get("group.id").unwrap_or_default().to_owned();
        let mut outsider = self.settings.clone();
        outsider.remove("group.id").remove("group.instance.id");
        Box::new(move || {
            let check = |client: &Consumer| check_members(client, &group, topic.as_deref());
            // After an outage a member can have its coordinator back, and for minutes no broker that
            // answers other questions. A new client has one.
            check(&consumer).or_else(|_| check(&Consumer::new(&outsider)?))?;
            fetch_commits(&consumer, &of)
        })
    }
}

/// A member with another topology may be sharing out another topic, and so have the same tasks.
fn check_members(consumer: &Consumer, group: &str, own: Option<&str>) -> Result<()> {
    let deadline = Instant::now() + REQUEST_TIMEOUT;
    let cause = loop {
        match consumer.assigned_topics(group, REQUEST_TIMEOUT)? {
            Some(topics) => match topics.iter().find(|topic| Some(&topic[..]) != own) {
                Some(other) => {
                    break format!(
                        "a member of {group} that reads {other} runs another topology; stop it"
                    );
                }
                None => return Ok(()),
            },
            None if Instant::now() > deadline => break format!("{group} is still rebalancing"),
            None => std::thread::sleep(Duration::from_millis(50)),
        }
    };
    Err(Error::Kafka { action: "start tasks".into(), cause })
}

impl Drop for KafkaGroup {
    /// The client does not close while it waits for an answer.
    fn drop(&mut self) {
        let _ = self.release();
    }
}
