//! One deposit on its way to the brokers, and the account of how it ended.
//!
//! A [`Passage`] has one leg for each broker that wants it, and each leg ends once. When the last
//! has ended, the passage is dropped, which reports the whole and settles its Kafka record.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use bytes::Bytes;
use kstreams::now_millis;
use rtd_inbox::Receipt;
use rtd_mqtt::{Lane, Message};

use super::{Gate, Place};
use crate::deposit::{Deposit, Outcome, Reach, Refusal};
use crate::kind::Source;
use crate::lanes::Part;
use crate::meters::{Channel, Meters};
use crate::records::Report;
use crate::routing::Route;

/// How often a TIM or MAP may be alone on a connection that breaks. It could be the cause.
const RETRIES: u32 = 5;

pub(super) struct Passage {
    pub source: Source,
    pub message_type: &'static str,
    pub read: Result<Deposit, Refusal>,
    pub legs: Vec<Leg>,
    /// When the routes were worked out.
    pub instant: Instant,
    pub receipt: Option<Receipt>,
    /// Held by a TIM or MAP, whose reader waits while too many are on their way.
    pub place: Option<Place>,
    pub meters: Arc<Meters>,
}

pub(super) struct Leg {
    pub gate: Arc<Gate>,
    pub route: Result<Route, Outcome>,
    /// The first failure of any parcel, or else success.
    pub outcome: OnceLock<Outcome>,
    pub parcels_left: AtomicUsize,
}

impl Leg {
    fn outcome(&self) -> Outcome {
        self.outcome.get().copied().unwrap_or(Outcome::Stopped)
    }

    pub fn topic_count(&self) -> usize {
        self.route.as_ref().map_or(0, |route| route.cells.len().max(1))
    }

    pub fn topic(&self, deposit: &Deposit, index: usize) -> String {
        match (&deposit.reach, &self.route) {
            (Reach::Topic(topic), _) => topic.clone(),
            (_, Ok(route)) => self.gate.target.rules.topic(deposit.kind, route.cells[index]),
            (_, Err(_)) => unreachable!("a leg without a route has no topics"),
        }
    }
}

impl Passage {
    /// Called for each of a leg's parcels, or once if it has none.
    pub fn end_leg(&self, index: usize, outcome: Outcome) {
        let Leg { gate, outcome: slot, parcels_left, .. } = &self.legs[index];
        if outcome != Outcome::Success {
            slot.get_or_init(|| outcome);
        }
        if parcels_left.fetch_sub(1, Ordering::AcqRel) > 1 {
            return;
        }
        let outcome = *slot.get_or_init(|| outcome);
        match outcome {
            Outcome::Success => gate.failures.store(0, Ordering::Relaxed),
            Outcome::Offline => drop(gate.failures.fetch_add(1, Ordering::Relaxed)),
            Outcome::Stopped => drop(gate.cut_short.fetch_add(1, Ordering::Relaxed)),
            _ => {}
        }
        self.meters.leg_ended(&gate.label, self.message_type, outcome);
    }

    fn report(&self) {
        let tried = || self.legs.iter().filter(|leg| !leg.outcome().is_skip());
        if self.legs.iter().any(|leg| leg.outcome() == Outcome::Stale) {
            self.meters.stale(self.message_type);
        }
        if tried().next().is_none() {
            return;
        }
        let failures: Vec<_> = (tried().filter(|leg| leg.outcome() != Outcome::Success))
            .map(|leg| format!("{}: {}", leg.gate.target.name, leg.outcome().name()))
            .collect();
        let error = match &self.read {
            Err(refusal) => Some(refusal.to_string()),
            Ok(_) => (!failures.is_empty()).then(|| failures.join(", ")),
        };
        let deposit = self.read.as_ref().ok();
        let received_at = deposit.map(|deposit| deposit.received_at);
        self.meters.concluded(Channel::Mqtt, self.message_type, received_at, error, |report| {
            let mut topics = Vec::new();
            for (leg, deposit) in tried().filter_map(|leg| Some((leg, deposit?))) {
                let sent = if leg.outcome() == Outcome::Success { leg.topic_count() } else { 0 };
                topics.extend((0..sent).map(|index| leg.topic(deposit, index)));
            }
            topics.sort_unstable();
            topics.dedup();
            let asn1 = deposit.filter(|_| self.source != Source::BusJson);
            Report {
                topics: Some(topics),
                mqtt_broker_targets: Some(tried().map(|leg| leg.gate.target.name).collect()),
                asn1_hex: asn1.map(|deposit| hex::encode_upper(&deposit.payload)),
                ..report
            }
        });
    }
}

impl Drop for Passage {
    fn drop(&mut self) {
        self.report();
        // What a stop cut short is read again after the restart, unless it is stale by then.
        let is_owed = self.legs.iter().any(|leg| {
            leg.outcome() == Outcome::Stopped
                && leg.route.as_ref().is_ok_and(|route| route.time_left.is_none())
        });
        if let Some(receipt) = self.receipt.take().filter(|_| !is_owed) {
            receipt.settle();
        }
    }
}

/// Those of a leg's topics that share a priority, in its broker's queue.
pub(super) struct Parcel {
    pub passage: Arc<Passage>,
    pub index: usize,
    pub part: Part,
}

impl Parcel {
    fn leg(&self) -> &Leg {
        &self.passage.legs[self.index]
    }

    fn deposit(&self) -> &Deposit {
        self.passage.read.as_ref().expect("only a deposit gets a route")
    }
}

impl Message for Parcel {
    fn lane(&self) -> Lane {
        self.part.lane
    }

    fn topic_count(&self) -> usize {
        self.part.topics.len()
    }

    fn topic(&self, index: usize) -> String {
        self.leg().topic(self.deposit(), self.part.topics[index])
    }

    fn payload(&self) -> Bytes {
        self.leg().gate.target.rules.payload(self.deposit(), now_millis())
    }

    fn deadline(&self) -> Option<Instant> {
        self.passage.instant.checked_add(self.leg().route.as_ref().ok()?.time_left?)
    }

    fn retries(&self) -> u32 {
        match self.passage.source {
            Source::BusJson => u32::MAX,
            _ if self.is_kept() => RETRIES,
            _ => 0,
        }
    }

    fn is_kept(&self) -> bool {
        self.passage.place.is_some()
    }

    fn finish(self, outcome: rtd_mqtt::Outcome) {
        self.passage.end_leg(self.index, outcome.into());
    }
}
