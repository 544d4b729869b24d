//! The thread that moves one topic's records into an inbox, and stores the offsets that are safe.
//!
//! Each topic has a group member of its own, because rdkafka does not say which topic an
//! end-of-partition event is for. librdkafka commits the stored offsets: at intervals, before it
//! gives up a partition, and on closing.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use kstreams::RawRecord;
use kstreams::kafka::{Connection, Start};
use parking_lot::{Mutex, MutexGuard};
use rdkafka::config::ClientConfig;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, Rebalance};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::message::{BorrowedMessage, Headers, Message};
use rdkafka::{ClientContext, Offset, TopicPartitionList};

use super::ledger::Ledger;
use super::queue::{self, Queue};
use super::{Delivery, Subscription, probe};
use crate::Shutdown;

/// How long the thread waits for anything before it looks at everything else.
const TURN: Duration = Duration::from_millis(100);

/// Pausing throws away what was fetched, so a stage that is merely busy gets this long.
const PATIENCE: Duration = Duration::from_secs(1);

/// `KAFKA_PROPERTIES` overrides these.
const TUNING: [(&str, &str); 11] = [
    ("partition.assignment.strategy", "cooperative-sticky"),
    // A killed instance holds its partitions for this long.
    ("session.timeout.ms", "10000"),
    ("heartbeat.interval.ms", "1000"),
    ("auto.commit.interval.ms", "500"),
    ("topic.metadata.refresh.interval.ms", "10000"),
    ("fetch.queue.backoff.ms", "10"),
    ("fetch.wait.max.ms", "100"),
    ("queued.min.messages", "10000"),
    ("queued.max.messages.kbytes", "4096"),
    ("max.partition.fetch.bytes", "262144"),
    ("fetch.max.bytes", "1048576"),
];

pub(super) type Client = BaseConsumer<Callbacks>;

/// One topic's member of the group.
pub(super) struct Member {
    pub topic: String,
    state: Mutex<State>,
}

#[derive(Default)]
pub(super) struct State {
    pub ledgers: BTreeMap<i32, Arc<Ledger>>,
    /// Partitions whose end has not been reached yet.
    behind: BTreeSet<i32>,
    pub has_joined: bool,
    /// Partitions of the first assignment where the client does not know yet where to start. Until
    /// it does, a reader from the end would miss what is written.
    unplaced: BTreeSet<i32>,
    pub is_finishing: bool,
    pub is_finished: bool,
    /// How many records the stage has taken when it has caught up.
    pub caught_up_at: Option<u64>,
    pub lag: u64,
    /// Why the last probe failed.
    pub outage: Option<String>,
    /// The client's last complaint, which knows the cause where a probe only times out.
    complaint: Option<(Instant, String)>,
    /// Trouble that a probe does not see. The client repeats it for as long as it lasts.
    refusal: Option<(Instant, String)>,
}

impl Member {
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub fn problem(&self) -> Option<String> {
        let state = self.state();
        let recent = |event: &Option<(Instant, String)>| {
            event.clone().filter(|(at, _)| at.elapsed().as_secs() < 15).map(|(_, text)| text)
        };
        let problem = match (&state.outage, recent(&state.complaint)) {
            (Some(outage), Some(cause)) => Some(format!("{outage} ({cause})")),
            (Some(outage), None) => Some(outage.clone()),
            (None, _) => recent(&state.refusal),
        };
        let is_joining = !state.has_joined || !state.unplaced.is_empty();
        let problem = problem.or(is_joining.then(|| "joining the group".into()))?;
        Some(format!("reading {}: {problem}", self.topic))
    }

    fn store_offsets(&self, client: &Client) {
        let mut offsets = TopicPartitionList::new();
        for (&partition, ledger) in &self.state().ledgers {
            if let Some(offset) = ledger.resume_offset() {
                let _ =
                    offsets.add_partition_offset(&self.topic, partition, Offset::Offset(offset));
            }
        }
        // It fails only for partitions that are gone, and their next owner repeats the records.
        let _ = client.store_offsets(&offsets);
    }
}

pub(super) struct Callbacks(Arc<Member>);

impl ClientContext for Callbacks {
    fn error(&self, error: KafkaError, reason: &str) {
        if !matches!(
            error.rdkafka_error_code(),
            None | Some(Code::AllBrokersDown | Code::PartitionEOF)
        ) {
            self.0.state().complaint = Some((Instant::now(), reason.to_owned()));
        }
    }
}

impl ConsumerContext for Callbacks {
    fn pre_rebalance(&self, client: &Client, rebalance: &Rebalance<'_>) {
        match rebalance {
            Rebalance::Assign(partitions) => {
                let mut state = self.0.state();
                if !std::mem::replace(&mut state.has_joined, true) {
                    state.unplaced =
                        partitions.elements().iter().map(|it| it.partition()).collect();
                }
                for element in partitions.elements() {
                    state.ledgers.insert(element.partition(), Arc::default());
                    state.behind.insert(element.partition());
                }
            }
            Rebalance::Revoke(partitions) => {
                self.0.store_offsets(client);
                // A pause would outlive the assignment, and still hold if the partition came back.
                let _ = client.resume(partitions);
                let mut state = self.0.state();
                for element in partitions.elements() {
                    state.ledgers.remove(&element.partition()).inspect(|ledger| ledger.revoke());
                    state.behind.remove(&element.partition());
                    state.unplaced.remove(&element.partition());
                }
            }
            Rebalance::Error(_) => {}
        }
    }

    fn commit_callback(&self, result: KafkaResult<()>, _: &TopicPartitionList) {
        match result {
            Ok(()) | Err(KafkaError::ConsumerCommit(Code::NoOffset)) => {}
            Err(error) => tracing::debug!("offsets of {} are not committed: {error}", self.0.topic),
        }
    }
}

pub(super) fn join(
    connection: &Connection,
    subscription: &Subscription,
    topic: &str,
    queue: &Arc<Queue>,
) -> anyhow::Result<Arc<Member>> {
    let member = Arc::new(Member { topic: topic.to_owned(), state: Mutex::default() });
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
    let mut config = connection.client_config();
    for (name, value) in TUNING {
        if config.get(name).is_none() {
            config.set(name, value);
        }
    }
    let reset = if subscription.start == Start::End { "latest" } else { "earliest" };
    config.set("group.id", &subscription.group).set("auto.offset.reset", reset);
    config.set("isolation.level", "read_committed").set("enable.partition.eof", "true");
    config.set("enable.auto.commit", subscription.commits.to_string());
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
                        bytes += queue::size(&record);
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
        let mut state = self.member.state();
        if state.caught_up_at.is_none() && state.has_joined && state.behind.is_empty() {
            let (taken, waiting) = self.queue.counts();
            state.caught_up_at = Some(taken + waiting);
        }
        Ok(())
    }

    /// Moves past trailing transaction markers and aborted records, which would show as lag.
    fn reach_end(&self, partition: i32) -> KafkaResult<()> {
        let positions = self.client.position()?;
        let position =
            positions.find_partition(&self.member.topic, partition).map(|at| at.offset());
        let mut state = self.member.state();
        state.behind.remove(&partition);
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
