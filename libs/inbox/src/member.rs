//! One topic's member of the group: its partitions, the offsets that are safe, and its trouble.
//!
//! Each topic has a member of its own, because rdkafka does not say which topic an end-of-partition
//! event is for. librdkafka commits the stored offsets: at intervals, before it gives up a
//! partition, and on closing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use parking_lot::{Mutex, MutexGuard};
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, Rebalance};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{ClientContext, Offset, TopicPartitionList};

use crate::ledger::Ledger;

pub(crate) type Client = BaseConsumer<Callbacks>;

pub(crate) struct Member {
    pub topic: String,
    state: Mutex<State>,
}

#[derive(Default)]
pub(crate) struct State {
    pub ledgers: BTreeMap<i32, Arc<Ledger>>,
    pub has_joined: bool,
    /// Partitions of the first assignment where the client does not know yet where to start. Until
    /// it does, a reader from the end would miss what is written.
    pub unplaced: BTreeSet<i32>,
    pub is_finishing: bool,
    pub is_finished: bool,
    pub lag: u64,
    /// Why the last probe failed.
    pub outage: Option<String>,
    /// The client's last complaint, which knows the cause where a probe only times out.
    complaint: Option<(Instant, String)>,
    /// Trouble that a probe does not see. The client repeats it for as long as it lasts.
    pub refusal: Option<(Instant, String)>,
}

impl Member {
    pub fn new(topic: &str) -> Self {
        Self { topic: topic.to_owned(), state: Mutex::default() }
    }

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

    pub fn store_offsets(&self, client: &Client) {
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

pub(crate) struct Callbacks(pub Arc<Member>);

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
                }
            }
            Rebalance::Revoke(partitions) => {
                self.0.store_offsets(client);
                // A pause would outlive the assignment, and still hold if the partition came back.
                let _ = client.resume(partitions);
                let mut state = self.0.state();
                for element in partitions.elements() {
                    state.ledgers.remove(&element.partition()).inspect(|ledger| ledger.revoke());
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
