//! Hands each deposit to the brokers that want it. Only TIMs and MAPs wait for a broker.

mod passage;
mod share;

use std::num::{NonZeroU32, NonZeroU64};
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use kstreams::now_millis;
use rtd_inbox::Receipt;
use rtd_mqtt::{Link, PrioritySettings, Publisher, PublisherOptions, QoS, QueueLimits};
use rtd_service::{Health, Monitor, Shutdown};

use crate::deposit::{Deposit, Outcome, Refusal};
use crate::kind::Source;
use crate::lanes;
use crate::meters::Meters;
use crate::routing::Rules;
use passage::{Leg, Parcel, Passage};
use share::Place;
pub use share::Share;

/// Keeps positions flowing while TIMs with long paths use up a small allowance.
const RELIEF: Option<NonZeroU64> = NonZeroU64::new(10);

/// One broker, apart from its address.
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    /// In upper case.
    pub name: &'static str,
    pub rules: Rules,
    pub qos: QoS,
    pub in_flight: u16,
    pub rate: Option<NonZeroU32>,
    /// Failures in a row that open the circuit breaker, if there is one.
    pub breaker_threshold: Option<u32>,
}

struct Gate {
    target: Target,
    label: String,
    failures: AtomicU32,
    /// Messages that a stop has ended.
    cut_short: AtomicU64,
}

struct Broker {
    gate: Arc<Gate>,
    publisher: Arc<Publisher<Parcel>>,
}

impl Broker {
    /// The breaker closes as soon as the connection is back.
    fn is_circuit_open(&self) -> bool {
        let Gate { target, failures, .. } = &*self.gate;
        if target.breaker_threshold.is_none_or(|limit| failures.load(Ordering::Relaxed) < limit) {
            return false;
        }
        let is_open = self.publisher.problem().is_some();
        if !is_open {
            failures.store(0, Ordering::Relaxed);
        }
        is_open
    }
}

pub struct Dispatcher {
    brokers: Vec<Broker>,
    meters: Arc<Meters>,
    priorities: rtd_mqtt::Rules,
    marks_packets: bool,
}

impl Dispatcher {
    pub fn new(meters: Arc<Meters>, settings: &PrioritySettings) -> anyhow::Result<Self> {
        let priorities = settings.rules(rtd_model::urgency_tiers())?;
        Ok(Self { brokers: Vec::new(), meters, priorities, marks_packets: settings.mqtt_dscp })
    }

    /// Starts connecting to a broker.
    pub fn add(
        &mut self,
        target: Target,
        link: impl Link,
        monitor: &Monitor,
    ) -> anyhow::Result<()> {
        // A second's worth for each type, within bounds.
        let per_lane = target.rate.map_or(u32::MAX, u32::from).clamp(1000, 10_000) as usize;
        let options = PublisherOptions {
            name: target.name.into(),
            qos: target.qos,
            in_flight: target.in_flight,
            rate: target.rate,
            queue: QueueLimits { total: 4 * per_lane, per_lane, relief: RELIEF },
            marks_packets: self.marks_packets,
        };
        let publisher = Arc::new(Publisher::start(options, link)?);
        let label = target.name.to_lowercase();
        let watched = Arc::clone(&publisher);
        monitor.add_check(&format!("broker-{label}"), move || match watched.problem() {
            Some(problem) => Health::failing(problem),
            None => Health::ok(format!("connected, {} waiting", watched.queued())),
        });
        self.meters.add_broker(&label, &target.rules.sources);
        let gate = Arc::new(Gate { target, label, failures: 0.into(), cut_short: 0.into() });
        self.brokers.push(Broker { gate, publisher });
        Ok(())
    }

    /// Whether a bus record can be dispatched without any being dropped.
    pub fn has_room_for_bus(&self, source: Source) -> bool {
        self.brokers_for(source).all(|broker| broker.publisher.has_room_in_every_lane())
    }

    /// The names of the brokers that want `source`.
    pub fn names(&self, source: Source) -> Vec<&'static str> {
        self.brokers_for(source).map(|broker| broker.gate.target.name).collect()
    }

    /// The number of messages that a stop has ended.
    pub fn cut_short(&self) -> u64 {
        self.brokers.iter().map(|broker| broker.gate.cut_short.load(Ordering::Relaxed)).sum()
    }

    pub fn is_idle(&self) -> bool {
        self.brokers.iter().all(|broker| broker.publisher.queued() == 0)
    }

    /// Publishes confirmed by the broker of this name so far.
    pub fn published(&self, name: &str) -> u64 {
        let named = self.brokers.iter().filter(|broker| broker.gate.target.name == name);
        named.map(|broker| broker.publisher.published()).sum()
    }

    /// Gives a message to every broker that wants it, without waiting.
    pub fn dispatch(&self, source: Source, read: Result<Deposit, Refusal>, receipt: Receipt) {
        self.send(&Vec::from_iter(self.brokers_for(source)), source, read, receipt, None, true);
    }

    /// Gives a message to the brokers of `share`. If a stop comes while it waits for room, the
    /// record is left for the next start.
    pub fn dispatch_share(
        &self,
        share: &Share,
        source: Source,
        read: Result<Deposit, Refusal>,
        receipt: Receipt,
        stop: &Shutdown,
    ) {
        let Share::LongLived { broker, counts, window } = share else {
            return self.dispatch(source, read, receipt);
        };
        if let Some(place) = window.enter(stop) {
            let own = self.brokers_for(source).filter(|it| it.gate.target.name == *broker);
            self.send(&Vec::from_iter(own), source, read, receipt, Some(place), *counts);
        }
    }

    fn send(
        &self,
        brokers: &[&Broker],
        source: Source,
        read: Result<Deposit, Refusal>,
        receipt: Receipt,
        place: Option<Place>,
        counts: bool,
    ) {
        let (now, instant) = (now_millis(), Instant::now());
        let legs = brokers.iter().map(|broker| {
            let deposit = read.as_ref().map_err(Refusal::outcome);
            let route = deposit.and_then(|it| broker.gate.target.rules.route(source, it, now));
            let route = route.and_then(|route| match route.time_left {
                Some(_) if broker.is_circuit_open() => Err(Outcome::CircuitOpen),
                _ => Ok(route),
            });
            Leg {
                gate: Arc::clone(&broker.gate),
                route,
                outcome: OnceLock::new(),
                parcels_left: AtomicUsize::new(1),
            }
        });
        let legs: Vec<_> = legs.collect();
        let message_type = match (source, &read) {
            (Source::Geohash, Ok(deposit)) => deposit.kind.name,
            _ => source.name(),
        };
        let is_cut = legs.iter().any(|leg| leg.route.as_ref().is_ok_and(|route| route.is_cut));
        self.meters.received(message_type, counts, is_cut);

        let (meters, receipt) = (Arc::clone(&self.meters), Some(receipt));
        let passage =
            Arc::new(Passage { source, message_type, read, legs, instant, receipt, place, meters });
        for (index, broker) in brokers.iter().enumerate() {
            let leg = &passage.legs[index];
            match (&leg.route, &passage.read) {
                (Err(outcome), _) => passage.end_leg(index, *outcome),
                (_, Err(refusal)) => passage.end_leg(index, refusal.outcome()),
                (Ok(_), Ok(deposit)) => {
                    let topics = (0..leg.topic_count()).map(|index| leg.topic(deposit, index));
                    let parts = lanes::split(&self.priorities, source, deposit.kind, topics);
                    leg.parcels_left.store(parts.len(), Ordering::Relaxed);
                    for part in parts {
                        broker.publisher.send(Parcel {
                            passage: Arc::clone(&passage),
                            index,
                            part,
                        });
                    }
                }
            }
        }
    }

    /// Gives the connected brokers up to `grace` to take what waits, and ends the rest.
    pub fn stop(&self, grace: Duration) {
        self.brokers.iter().for_each(|broker| broker.publisher.stop(grace));
        self.brokers.iter().for_each(|broker| broker.publisher.join());
    }

    fn brokers_for(&self, source: Source) -> impl Iterator<Item = &Broker> {
        self.brokers.iter().filter(move |broker| broker.gate.target.rules.sources.contains(&source))
    }
}
