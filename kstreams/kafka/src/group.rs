//! An instance's membership of the consumer group. This consumer reads nothing, and what the group
//! assigns to it means nothing. The cooperative protocol lets it commit all through a rebalance.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::consumer::{CommitMode, Consumer as _};
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::producer::Producer as _;
use rdkafka::{ClientConfig, TopicPartitionList};

use super::cluster::{REQUEST_TIMEOUT, commit_list, fetch_commits};
use super::native::{Consumer, Polled, Producer};
use super::reader::committed_consumer;
use super::{Connection, failure};
use kstreams_core::runtime::{
    Bell, Commits, Group, HEARTBEAT, Membership, Partition, Poster, Ticket,
};
use kstreams_core::{Config, Error, RawRecord, Result};

/// librdkafka sends a heartbeat that is due only when something wakes it: by itself once a second,
/// and at each call of `id` or `ticket`. One that a ticket lets out would end a waiting rebalance in
/// the middle of that very commit, and void it. So a heartbeat falls due only this long before the
/// next call of `id`.
const HEARTBEAT_LEAD: Duration = Duration::from_millis(10);
const SHORT_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct KafkaMembership {
    connection: Connection,
    settings: ClientConfig,
    topic: String,
    consumer: Arc<Consumer>,
    /// When that client last had a member id, or was made.
    in_group_at: Instant,
    /// How long it may go without one. A rebalance can wait a whole session for a dead member.
    patience: Duration,
    bell: Bell,
}

/// The right to commit under one member id.
struct KafkaGroup {
    consumer: Arc<Consumer>,
    id: String,
}

struct KafkaPoster {
    producer: Producer,
    topic: String,
}

impl KafkaMembership {
    pub fn join(
        connection: &Connection,
        config: &Config,
        name: Option<String>,
        topic: String,
        bell: &Bell,
    ) -> Result<Self> {
        let mut settings = connection.consumer_config();
        settings.set("group.id", &config.application_id).set("group.protocol", "classic");
        settings.set("partition.assignment.strategy", "cooperative-sticky");
        settings.set("session.timeout.ms", config.session_timeout.as_millis().to_string());
        settings.set("heartbeat.interval.ms", (HEARTBEAT - HEARTBEAT_LEAD).as_millis().to_string());
        match name {
            Some(name) => settings.set("group.instance.id", name),
            None => settings.remove("group.instance.id"),
        };
        let consumer = subscribe(&settings, &topic, bell)?;
        let (connection, bell) = (connection.clone(), bell.clone());
        let (in_group_at, patience) = (Instant::now(), 2 * config.session_timeout);
        Ok(Self { connection, settings, topic, consumer, in_group_at, patience, bell })
    }

    /// With a new client.
    fn join_again(&mut self, cause: impl Display) -> Result<()> {
        tracing::warn!("{cause}; joining the group again");
        self.consumer = subscribe(&self.settings, &self.topic, &self.bell)?;
        self.in_group_at = Instant::now();
        Ok(())
    }

    /// A client that starts while the cluster is coming back can stay outside the group for minutes,
    /// with no error. Replacing it also ends the requests that a long outage has left waiting.
    fn ensure_joining(&mut self) -> Result<()> {
        if self.id().is_some() {
            self.in_group_at = Instant::now();
        } else if self.in_group_at.elapsed() > self.patience {
            self.join_again(format!("no place in the group for {:?}", self.patience))?;
        }
        Ok(())
    }

    /// After an outage longer than its session, librdkafka can send a heartbeat without its member
    /// id. The broker takes that for a second member of the same name, and the client gives up.
    fn is_fenced(&self) -> bool {
        matches!(self.consumer.client().client().fatal_error(), Some((Code::FencedInstanceId, _)))
    }
}

fn subscribe(settings: &ClientConfig, topic: &str, bell: &Bell) -> Result<Arc<Consumer>> {
    let consumer = committed_consumer(settings.clone())?.ringing(bell);
    consumer.client().subscribe(&[topic]).map_err(failure::to("subscribe"))?;
    Ok(Arc::new(consumer))
}

/// A static member can be dropped and taken back under a new id, without the client calling anything
/// lost. So it is the id that counts.
fn member_id(consumer: &Consumer) -> Option<String> {
    consumer.member_id().filter(|_| !consumer.client().assignment_lost())
}

impl Membership for KafkaMembership {
    fn poll(&mut self) -> Result<bool> {
        self.ensure_joining()?;
        let (consumer, nothing) = (self.consumer.clone(), TopicPartitionList::new());
        let (client, mut has_rebalanced) = (consumer.client(), false);
        while let Some(event) = consumer.poll(Duration::ZERO) {
            match event {
                Polled::Assigned(_) => {
                    has_rebalanced = true;
                    client.incremental_assign(&nothing).map_err(failure::to("join the group"))?;
                }
                Polled::Revoked(_) => {
                    client.incremental_unassign(&nothing).map_err(failure::to("rebalance"))?;
                }
                Polled::Failed(_, error) if self.is_fenced() => {
                    self.join_again(error)?;
                    break;
                }
                Polled::Failed(_, error) => return Err(error),
                _ => {}
            }
        }
        Ok(has_rebalanced)
    }

    fn id(&self) -> Option<String> {
        member_id(&self.consumer)
    }

    fn roll(&self, timeout: Duration) -> Result<Option<BTreeSet<String>>> {
        let group = self.settings.get("group.id").unwrap_or_default();
        // After an outage a member can have its coordinator back, and for minutes no broker that
        // answers other questions. A new client has one.
        self.consumer.members(group, timeout).or_else(|_| {
            let mut outsider = self.settings.clone();
            outsider.remove("group.id").remove("group.instance.id");
            Consumer::new(&outsider)?.members(group, timeout)
        })
    }

    fn group(&self, id: &str) -> Box<dyn Group> {
        Box::new(KafkaGroup { consumer: self.consumer.clone(), id: id.to_owned() })
    }

    /// Posts are numbered, so it need not be idempotent, and does not wait for a producer id.
    fn poster(&self) -> Result<Box<dyn Poster>> {
        let mut settings = self.connection.producer_config();
        settings.set("acks", "all").set("enable.idempotence", "false").remove("transactional.id");
        settings.set("message.timeout.ms", REQUEST_TIMEOUT.as_millis().to_string());
        settings.set("linger.ms", "0").set("delivery.report.only.error", "false");
        let producer = Producer::for_topic(&settings, &self.topic)?;
        // librdkafka would look up the leader only after a second, so a failure only costs time.
        let _ = producer.client().client().fetch_metadata(Some(&self.topic), SHORT_TIMEOUT);
        Ok(Box::new(KafkaPoster { producer, topic: self.topic.clone() }))
    }

    /// librdkafka lets a static member leave by unsubscribing, but not by closing.
    fn leave(&mut self) {
        let started = Instant::now();
        self.consumer.client().unsubscribe();
        while self.poll().is_ok()
            && self.consumer.member_id().is_some()
            && started.elapsed() < SHORT_TIMEOUT
        {
            self.bell.wait(Duration::from_millis(5));
        }
    }
}

impl Poster for KafkaPoster {
    fn post(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        let record = RawRecord::new(&self.topic, key, value, kstreams_core::now_millis());
        self.producer.send(RawRecord { partition: 0, ..record }.view())?;
        self.producer.flush(REQUEST_TIMEOUT)
    }
}

impl Group for KafkaGroup {
    /// It is read afresh, so that a rebalance does not void the transaction. But brokers accept the
    /// commits of a consumer that has left unchecked, so it must have had its id both before and after.
    fn ticket(&self) -> Result<Ticket> {
        let is_member = || member_id(&self.consumer).as_ref() == Some(&self.id);
        let metadata = is_member().then(|| self.consumer.client().group_metadata());
        match metadata.flatten().filter(|_| is_member()) {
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
        let consumer = self.consumer.clone();
        Box::new(move || fetch_commits(&consumer, &of))
    }
}
