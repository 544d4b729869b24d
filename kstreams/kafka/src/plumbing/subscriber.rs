//! A member of a consumer group that reads the committed records of its topics, at least once.
//!
//! Only offsets that the caller has stored are committed. librdkafka commits them at intervals,
//! before it gives up a partition, and on closing.

use std::sync::Arc;
use std::time::Duration;

use rdkafka::TopicPartitionList;
use rdkafka::consumer::{Consumer as _, RebalanceProtocol};
use rdkafka::error::RDKafkaErrorCode as Code;

use super::offsets::GroupOffsets;
use crate::cluster::{partition_list, positions_list};
use crate::connection::Connection;
use crate::failure;
use crate::native::{Consumer, Polled};
use crate::reader::Start;
use kstreams_core::runtime::{Bell, Offsets, Partition};
use kstreams_core::{RawRecord, Result};

/// The connection's properties override these.
const TUNING: &[(&str, &str)] =
    &[("auto.commit.interval.ms", "500"), ("topic.metadata.refresh.interval.ms", "10000")];
/// With `group.protocol=consumer` these are the broker's to choose, and librdkafka refuses them.
const CLASSIC_TUNING: &[(&str, &str)] = &[
    ("partition.assignment.strategy", "cooperative-sticky"),
    // A killed instance holds its partitions for this long.
    ("session.timeout.ms", "10000"),
    ("heartbeat.interval.ms", "1000"),
];

/// What a [`Subscriber`] is told.
#[derive(Debug)]
pub enum Event {
    /// The next record of its partition.
    Record(RawRecord),
    /// Everything before `offset` has been delivered, markers and aborted records aside.
    End {
        /// The partition.
        partition: Partition,
        /// Its end.
        offset: i64,
    },
    /// These partitions are added.
    Assigned(Vec<Partition>),
    /// These partitions go once the event is handled, so this is the last chance to store offsets.
    Revoked(Vec<Partition>),
    /// Why a broker or the topic is out of reach. The client goes on trying.
    Unreachable(String),
    /// What else stands in the way, such as a login. The client repeats it for as long as it lasts.
    Refused(String),
}

/// It leaves the group when it and its [`offsets`](Self::offsets) have been dropped.
pub struct Subscriber {
    consumer: Arc<Consumer>,
}

impl Subscriber {
    /// Joins in the background. `start` applies where the group has no offset. A ring of `bell` ends
    /// the wait of a poll.
    pub fn join(
        connection: &Connection,
        topics: &[String],
        group: &str,
        start: Start,
        bell: &Bell,
    ) -> Result<Self> {
        let mut config = connection.consumer_config();
        let is_classic =
            config.get("group.protocol").is_none_or(|it| it.eq_ignore_ascii_case("classic"));
        for &(name, value) in TUNING.iter().chain(if is_classic { CLASSIC_TUNING } else { &[] }) {
            if config.get(name).is_none() {
                config.set(name, value);
            }
        }
        let reset = if start == Start::End { "latest" } else { "earliest" };
        config.set("group.id", group).set("auto.offset.reset", reset);
        config.set("isolation.level", "read_committed").set("enable.partition.eof", "true");
        config.set("enable.auto.commit", "true").set("enable.auto.offset.store", "false");
        // The members of one process would fence each other.
        config.remove("group.instance.id");
        let consumer = Arc::new(Consumer::new(&config)?.ringing(bell));
        let topics = Vec::from_iter(topics.iter().map(String::as_str));
        let subscribed = consumer.client().subscribe(&topics);
        subscribed.map_err(failure::to(format_args!("subscribe to {}", topics.join(", "))))?;
        Ok(Self { consumer })
    }

    /// Asks through the subscriber's own client, from any thread.
    pub fn offsets(&self) -> GroupOffsets {
        GroupOffsets { consumer: self.consumer.clone() }
    }

    /// Hands over the events that are there within `wait`, for as long as `take` returns true. A
    /// member that stops calling this is put out of the group. An error is the end of the client.
    pub fn poll(&self, mut wait: Duration, mut take: impl FnMut(Event) -> bool) -> Result<()> {
        while let Some(polled) = self.consumer.poll(std::mem::take(&mut wait)) {
            let wants_more = match polled {
                Polled::Record(record) => take(Event::Record(record.view().to_raw())),
                Polled::End { topic, partition, offset } => {
                    take(Event::End { partition: (topic, partition), offset })
                }
                Polled::Assigned(partitions) => {
                    self.accept(&partition_list(&partitions)?);
                    take(Event::Assigned(partitions))
                }
                Polled::Revoked(partitions) => {
                    let wants_more = take(Event::Revoked(partitions.clone()));
                    self.release(&partition_list(&partitions)?);
                    wants_more
                }
                // It follows the failure of each broker, which says more.
                Polled::Disconnected(Code::AllBrokersDown, _) => true,
                Polled::Disconnected(Code::Authentication | Code::SSL, cause) => {
                    take(Event::Refused(cause))
                }
                Polled::Disconnected(_, cause) => take(Event::Unreachable(cause)),
                Polled::Failed(_, error) if self.has_failed_for_good() => return Err(error),
                Polled::Failed(Code::UnknownTopicOrPartition, error) => {
                    take(Event::Unreachable(error.to_string()))
                }
                Polled::Failed(_, error) => take(Event::Refused(error.to_string())),
            };
            if !wants_more {
                break;
            }
        }
        Ok(())
    }

    /// Pauses or resumes the partitions that it has now. Pausing throws away what was fetched.
    pub fn set_paused(&self, is_paused: bool) -> Result<()> {
        let client = self.consumer.client();
        let change = |all| if is_paused { client.pause(&all) } else { client.resume(&all) };
        client.assignment().and_then(change).map_err(failure::to("pause or resume"))
    }

    /// Says where the next owner of each partition is to start.
    pub fn store(&self, positions: &Offsets) {
        if let Ok(offsets) = positions_list(positions) {
            // It fails only for partitions that are gone, and their next owner repeats the records.
            let _ = self.consumer.client().store_offsets(&offsets);
        }
    }

    /// The client logs a failure itself, here and in `release`.
    fn accept(&self, partitions: &TopicPartitionList) {
        let client = self.consumer.client();
        let _ = match client.rebalance_protocol() {
            RebalanceProtocol::Cooperative => client.incremental_assign(partitions),
            _ => client.assign(partitions),
        };
    }

    fn release(&self, partitions: &TopicPartitionList) {
        let client = self.consumer.client();
        // A pause would outlive the assignment, and still hold if the partition came back.
        let _ = client.resume(partitions);
        let _ = match client.rebalance_protocol() {
            RebalanceProtocol::Cooperative => client.incremental_unassign(partitions),
            _ => client.unassign(),
        };
    }

    fn has_failed_for_good(&self) -> bool {
        self.consumer.client().client().fatal_error().is_some()
    }
}
