//! Sends records and deletion messages through the priority queue.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use bytes::Bytes;
use parking_lot::Mutex;
use prometheus::{IntCounterVec, Opts};
use rtd_inbox::Receipt;
use rtd_mqtt::{
    Endpoint, Lane, Message, Outcome, PrioritySettings, Publisher, PublisherOptions, QoS,
    QueueLimits, Rules,
};
use rtd_service::{Health, Monitor};
use tokio::sync::oneshot;
use uuid::Uuid;

use crate::subject::Subject;

/// Nobody knows a generated name in advance, so a rule can name a subject under this instead.
const SUBJECT_RULES: &str = "rtd-pubsub/";
const QUEUED: usize = 10_000;
/// These can no longer be overtaken, or held back by a STOP.
const IN_FLIGHT: u16 = 32;
const STOP_GRACE: Duration = Duration::from_secs(5);

pub(crate) struct Outlet {
    publisher: Publisher<Parcel>,
    rules: Rules,
    outcomes: IntCounterVec,
}

/// A record's receipt, shared by its copies on each topic. The last one settles it.
#[derive(Clone)]
pub(crate) struct SharedReceipt(Arc<Mutex<Option<Receipt>>>);

impl SharedReceipt {
    pub fn new(receipt: Receipt) -> Self {
        Self(Arc::new(Mutex::new(Some(receipt))))
    }

    pub fn release(self) {
        if let Some(receipt) = Arc::into_inner(self.0).and_then(Mutex::into_inner) {
            receipt.settle();
        }
    }

    /// Leaves the record to be read again after a restart.
    fn withhold(self) {
        drop(self.0.lock().take());
    }
}

struct Parcel {
    topic: Uuid,
    lane: Lane,
    payload: Bytes,
    on_end: Box<dyn FnOnce(Outcome) + Send>,
}

impl Message for Parcel {
    fn lane(&self) -> Lane {
        self.lane
    }

    fn topic_count(&self) -> usize {
        1
    }

    fn topic(&self, _: usize) -> String {
        self.topic.to_string()
    }

    fn payload(&self) -> Bytes {
        self.payload.clone()
    }

    fn deadline(&self) -> Option<Instant> {
        None
    }

    fn retries(&self) -> u32 {
        u32::MAX
    }

    fn finish(self, outcome: Outcome) {
        (self.on_end)(outcome);
    }
}

impl Outlet {
    pub fn start(
        endpoint: Endpoint,
        priorities: &PrioritySettings,
        monitor: &Monitor,
    ) -> Result<Arc<Self>> {
        let options = PublisherOptions {
            name: "pubsub".into(),
            qos: QoS::AtLeastOnce,
            in_flight: IN_FLIGHT,
            rate: None,
            queue: QueueLimits { total: QUEUED, per_lane: QUEUED, relief: None },
            marks_packets: priorities.mqtt_dscp,
        };
        let outcomes = Opts::new("rtd_pubsub_records_total", "Enriched records, by their fate");
        let outlet = Arc::new(Self {
            rules: priorities.rules(rtd_model::urgency_tiers())?,
            publisher: Publisher::start(options, endpoint)?,
            outcomes: monitor.register(IntCounterVec::new(outcomes, &["outcome"])?)?,
        });
        let watched = Arc::clone(&outlet);
        monitor.add_check("pubsub-publisher", move || {
            watched.publisher.problem().map_or_else(|| Health::ok("connected"), Health::failing)
        });
        Ok(outlet)
    }

    pub fn count(&self, outcome: &str) {
        self.outcomes.with_label_values(&[outcome]).inc();
    }

    pub fn lane(&self, topic: Uuid, subject: &Subject) -> Lane {
        lane(&self.rules, topic, subject)
    }

    pub fn has_room(&self, lane: Lane) -> bool {
        self.publisher.has_room(lane)
    }

    pub fn is_connected(&self) -> bool {
        self.publisher.problem().is_none()
    }

    pub fn is_empty(&self) -> bool {
        self.publisher.queued() == 0
    }

    pub fn send_record(&self, topic: Uuid, lane: Lane, payload: Bytes, receipt: SharedReceipt) {
        let outcomes = self.outcomes.clone();
        let on_end = Box::new(move |outcome| {
            let name = if outcome == Outcome::Sent { "sent" } else { "dropped" };
            outcomes.with_label_values(&[name]).inc();
            if outcome == Outcome::Stopped { receipt.withhold() } else { receipt.release() }
        });
        self.publisher.send(Parcel { topic, lane, payload, on_end });
    }

    /// Sends a topic's last message. Returns whether the broker confirmed it.
    pub async fn send_last(&self, topic: Uuid, text: &str) -> bool {
        let lane = self.rules.lane(&topic.to_string());
        // It can be tried again later, and so must not cost a record its place.
        if !self.has_room(lane) {
            return false;
        }
        let (tell, outcome) = oneshot::channel();
        let on_end = Box::new(move |outcome| tell.send(outcome).unwrap_or_default());
        self.publisher.send(Parcel { topic, lane, payload: text.to_owned().into(), on_end });
        outcome.await == Ok(Outcome::Sent)
    }

    pub fn close(&self) {
        self.publisher.stop(STOP_GRACE);
        self.publisher.join();
    }
}

fn lane(rules: &Rules, topic: Uuid, subject: &Subject) -> Lane {
    match rules.winner(&format!("{SUBJECT_RULES}{subject}")) {
        Some(rule) if rule.filter.as_str().starts_with(SUBJECT_RULES) => {
            rule.class.lane(rule.number)
        }
        _ => rules.lane(&topic.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use rtd_mqtt::{Class, Rule};

    use super::*;

    #[test]
    fn a_rule_for_a_subject_goes_before_the_one_for_its_topic() {
        let class = |rules: &Rules, subject: &str| {
            lane(rules, Uuid::from_u128(1), &subject.parse().unwrap()).class()
        };
        let defaults = Rules::from_tiers(rtd_model::urgency_tiers()).unwrap();
        assert_eq!(class(&defaults, "route/15"), Some(Class::Immediate));
        let rules =
            [("#", Class::Routine), ("+", Class::Priority), ("rtd-pubsub/route/+", Class::Flash)]
                .map(|(filter, class)| Rule { filter: filter.parse().unwrap(), class, number: 0 });
        let rules = Rules::from_iter(rules);
        assert_eq!(class(&rules, "route/15/L"), Some(Class::Flash));
        assert_eq!(class(&rules, "vehicle/1"), Some(Class::Priority));
        let filter = "rtd-pubsub/feed/west/route/+".parse().unwrap();
        let rules = Rules::from_iter([Rule { filter, class: Class::Flash, number: 0 }]);
        assert_eq!(class(&rules, "feed/west/route/15"), Some(Class::Flash));
        assert_eq!(class(&rules, "feed/east/route/15"), None);
    }
}
