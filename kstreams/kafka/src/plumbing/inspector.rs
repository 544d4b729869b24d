//! Questions about a cluster that change nothing in it.

use std::collections::BTreeSet;
use std::time::Duration;

use rdkafka::admin::{NewTopic, TopicReplication};
use rdkafka::error::RDKafkaErrorCode as Code;

use super::GroupOffsets;
use crate::cluster::{Cluster, REQUEST_TIMEOUT, admin_options};
use crate::native::{Consumer, Polled};
use crate::{Connection, failure};
use kstreams_core::Result;
use kstreams_core::runtime::TopicSpec;

/// A topic, as this account sees it.
pub struct TopicFacts {
    /// How many it has.
    pub partitions: i32,
    /// What the account may do, such as `READ`. `None` if the broker does not tell.
    pub rights: Option<BTreeSet<String>>,
    /// `None` if the account may not see the topic's settings.
    pub cleanup_policy: Option<String>,
}

/// Each call asks the cluster, and waits a few seconds at most.
pub struct Inspector {
    cluster: Cluster,
    client: Consumer,
}

impl Inspector {
    /// Nothing is asked yet.
    pub fn new(connection: &Connection) -> Result<Self> {
        let client = Consumer::new(connection.client_config().remove("group.id"))?;
        Ok(Self { cluster: Cluster::new(connection)?, client })
    }

    /// `None` if the topic does not exist.
    pub fn topic(&self, name: &str) -> Result<Option<TopicFacts>> {
        let Some(info) = self.cluster.describe(name)? else { return Ok(None) };
        let settings = self.cluster.settings(name).ok();
        Ok(Some(TopicFacts {
            partitions: info.partitions,
            rights: self.client.rights(name, REQUEST_TIMEOUT)?,
            cleanup_policy: settings.and_then(|mut all| all.remove("cleanup.policy")),
        }))
    }

    /// Asks for the offset of `group` in `topic`, which takes the right to see the group.
    pub fn try_group(connection: &Connection, group: &str, topic: &str) -> Result<()> {
        let offsets = GroupOffsets::open(connection, group)?;
        offsets.committed(&[(topic.to_owned(), 0)]).map(drop).map_err(|error| {
            // The request only times out. The refusal arrives as an event.
            let mut events = std::iter::from_fn(|| offsets.consumer.poll(Duration::ZERO));
            let refusal = events.find_map(|event| match event {
                Polled::Failed(Code::GroupAuthorizationFailed, refusal) => Some(refusal),
                _ => None,
            });
            refusal.unwrap_or(error)
        })
    }

    /// Fails as creating a topic with this name, size and replication would.
    pub fn rehearse_creation(&self, topic: &TopicSpec) -> Result<()> {
        let replication = TopicReplication::Fixed(topic.replication_factor.unwrap_or(-1));
        let request = NewTopic::new(&topic.name, topic.partitions, replication);
        let (admin, options) = (self.cluster.admin()?, admin_options().validate_only(true));
        let action = format!("create {}", topic.name);
        let results = futures_executor::block_on(admin.create_topics([&request], &options));
        let refusal = results.map_err(failure::to(&action))?.into_iter().find_map(|it| it.err());
        refusal.map_or(Ok(()), |(_, code)| Err(failure::from_code(action, code, code)))
    }
}
