//! The thread that moves one topic's records into an inbox, and pauses while that is full.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use kstreams::RawRecord;
use kstreams::kafka::{Connection, Start};
use rdkafka::Offset;
use rdkafka::config::ClientConfig;
use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::message::{BorrowedMessage, Headers, Message};
use rtd_service::Shutdown;

use crate::delivery::Delivery;
use crate::member::{Callbacks, Client, Member};
use crate::probe;
use crate::queue::{self, Queue};
use crate::subscription::Subscription;

/// How long the thread waits for anything before it looks at everything else.
const TURN: Duration = Duration::from_millis(100);

/// Pausing throws away what was fetched, so a stage that is merely busy gets this long.
const PATIENCE: Duration = Duration::from_secs(1);

/// `KAFKA_PROPERTIES` overrides these.
const TUNING: [(&str, &str); 5] = [
    ("partition.assignment.strategy", "cooperative-sticky"),
    // A killed instance holds its partitions for this long.
    ("session.timeout.ms", "10000"),
    ("heartbeat.interval.ms", "1000"),
    ("auto.commit.interval.ms", "500"),
    ("topic.metadata.refresh.interval.ms", "10000"),
];

pub(crate) fn join(
    connection: &Connection,
    subscription: &Subscription,
    topic: &str,
    queue: &Arc<Queue>,
) -> anyhow::Result<Arc<Member>> {
    let member = Arc::new(Member::new(topic));
    let client: Client = config(connection, subscription)
        .create_with_context(Callbacks(member.clone()))
        .map_err(|error| match error {
            // The error's own text would show the value, which may be a password.
            KafkaError::ClientConfig(_, _, name, _) => anyhow::anyhow!("{name} is refused"),
            error => error.into(),
        })
        .context("cannot create a Kafka consumer")?;
    client.subscribe(&[topic]).with_context(|| format!("cannot subscribe to {topic}"))?;

    let (writer, shared, start) = (queue.writer(), member.clone(), subscription.start);
    let body = move || {
        let (client, stop_probing) = (Arc::new(client), Shutdown::new());
        let (probed, member, stop) = (client.clone(), shared.clone(), stop_probing.clone());
        std::thread::spawn(move || probe::repeat(&probed, &member, start, &stop));
        if let Err(error) = (Pump { client: &client, member: &shared, queue: &writer }).run() {
            writer.fail(format!("cannot read {}: {error}", shared.topic));
        }
        stop_probing.request();
        shared.store_offsets(&client);
        if client.close_queue().is_ok() {
            while !client.closed() {
                client.poll(TURN / 10);
            }
        }
    };
    std::thread::Builder::new().name("inbox".into()).spawn(body)?;
    Ok(member)
}

fn config(connection: &Connection, subscription: &Subscription) -> ClientConfig {
    let mut config = connection.consumer_config();
    for (name, value) in TUNING {
        if config.get(name).is_none() {
            config.set(name, value);
        }
    }
    let reset = if subscription.start == Start::End { "latest" } else { "earliest" };
    config.set("group.id", &subscription.group).set("auto.offset.reset", reset);
    config.set("isolation.level", "read_committed").set("enable.partition.eof", "true");
    config.set("enable.auto.commit", "true");
    config.set("enable.auto.offset.store", "false");
    // The members of one process would fence each other.
    config.remove("group.instance.id");
    config
}

struct Pump<'a> {
    client: &'a Client,
    member: &'a Member,
    queue: &'a Queue,
}

impl Pump<'_> {
    /// Polls without fail, since a member that stops polling is put out of the group.
    fn run(&self) -> KafkaResult<()> {
        let (mut last_room, mut last_store) = (Instant::now(), Instant::now());
        let mut is_paused = false;
        while !self.queue.is_closed() && !self.member.state().is_finished {
            if self.queue.wait_for_room(TURN) {
                if std::mem::take(&mut is_paused) {
                    self.client.resume(&self.client.assignment()?)?;
                }
                self.transfer(TURN)?;
                last_room = Instant::now();
            } else if last_room.elapsed() >= PATIENCE {
                // On every turn, because a rebalance may have brought more partitions.
                self.client.pause(&self.client.assignment()?)?;
                is_paused = true;
                self.transfer(Duration::ZERO)?;
            }
            if last_store.elapsed() >= TURN {
                self.member.store_offsets(self.client);
                last_store = Instant::now();
            }
        }
        Ok(())
    }

    /// Queues the records that are there within `wait`, up to one batch.
    fn transfer(&self, mut wait: Duration) -> KafkaResult<()> {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        while batch.len() < queue::BATCH && bytes < queue::MAX_BYTES {
            match self.client.poll(std::mem::take(&mut wait)) {
                Some(Ok(message)) => {
                    let mut state = self.member.state();
                    state.unplaced.remove(&message.partition());
                    if let Some(ledger) = state.ledgers.get(&message.partition()) {
                        let (record, receipt) = (copy(&message), ledger.issue(message.offset()));
                        bytes += record.size();
                        batch.push(Delivery { record, receipt });
                    }
                }
                Some(Err(KafkaError::PartitionEOF(partition))) => self.reach_end(partition)?,
                Some(Err(error @ KafkaError::MessageConsumptionFatal(_))) => return Err(error),
                Some(Err(error)) => {
                    self.note(&error);
                    break;
                }
                None => break,
            }
        }
        if !batch.is_empty() {
            self.queue.push(batch);
        }
        Ok(())
    }

    /// Moves past trailing transaction markers and aborted records, which would show as lag.
    fn reach_end(&self, partition: i32) -> KafkaResult<()> {
        let positions = self.client.position()?;
        let position =
            positions.find_partition(&self.member.topic, partition).map(|at| at.offset());
        let mut state = self.member.state();
        state.unplaced.remove(&partition);
        if let (Some(ledger), Some(Offset::Offset(next))) =
            (state.ledgers.get(&partition), position)
        {
            ledger.pass(next);
        }
        Ok(())
    }

    fn note(&self, error: &KafkaError) {
        let is_for_the_probe = matches!(
            error.rdkafka_error_code(),
            Some(
                Code::AllBrokersDown
                    | Code::BrokerTransportFailure
                    | Code::Resolve
                    | Code::OperationTimedOut
                    | Code::UnknownTopicOrPartition
            )
        );
        if !is_for_the_probe {
            self.member.state().refusal = Some((Instant::now(), error.to_string()));
        }
    }
}

fn copy(message: &BorrowedMessage<'_>) -> RawRecord {
    // rdkafka panics at a header whose name is not UTF-8, which must not block the partition.
    let headers = message.headers().into_iter().flat_map(|all| {
        (0..all.count()).filter_map(|n| catch_unwind(AssertUnwindSafe(|| all.get(n))).ok())
    });
    RawRecord {
        topic: message.topic().to_owned(),
        partition: message.partition(),
        offset: message.offset(),
        key: message.key().map(<[u8]>::to_vec),
        value: message.payload().map(<[u8]>::to_vec),
        timestamp: message.timestamp().to_millis().unwrap_or(-1),
        headers: headers.map(|it| (it.key.to_owned(), it.value.map(<[u8]>::to_vec))).collect(),
    }
}
