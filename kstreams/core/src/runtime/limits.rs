//! What a topic would refuse, known before a record is sent.
//!
//! A broker refuses a whole batch, later, and that ends the transaction. So a sink that is to go on
//! past such a record applies the broker's rules itself, from the topic's settings.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::Instance;
use super::ports::{Clock, Log, Producer};
use crate::clock::millis;
use crate::processor::{Runner, refusal};
use crate::record::RecordView;
use crate::{Error, Result};

/// The most that a batch, a record's own fields and compression add to a record's size.
const FRAMING: usize = 200;
const FRAMING_OF_HEADER: usize = 10;
const KNOWN_FOR: Duration = Duration::from_secs(60);
/// A limit that refuses a record may just have been raised.
const REFUSING_FOR: Duration = Duration::from_secs(1);
const MOST_TOPICS: usize = 10_000;

#[derive(Clone, Copy, PartialEq)]
struct Rules {
    /// Of a batch.
    max_bytes: usize,
    needs_key: bool,
    /// How far a timestamp may be behind and ahead of the broker's clock.
    max_age: i64,
    max_lead: i64,
}

struct Known {
    rules: Rules,
    /// On the clock's uptime.
    read_at: Duration,
    /// Sent since the last flush, and so possibly in one batch.
    queued_bytes: usize,
}

pub(super) struct Limits {
    log: Arc<dyn Log>,
    clock: Arc<dyn Clock>,
    runner: Runner,
    /// How much older a record can be by the time the broker has it.
    delivery_time: i64,
    topics: foldhash::HashMap<String, Known>,
}

impl Limits {
    pub fn new(instance: &Instance) -> Self {
        let (log, clock) = (instance.log.clone(), instance.clock.clone());
        let delivery_time = millis(instance.config.answer_timeout());
        Self {
            log,
            clock,
            runner: instance.runner.clone(),
            delivery_time,
            topics: Default::default(),
        }
    }

    /// Makes way for a record that is about to be sent, or says why it would be refused.
    pub fn admit(
        &mut self,
        record: &RecordView<'_>,
        producer: &mut dyn Producer,
    ) -> Result<Result<(), Error>> {
        let size = record.size() + FRAMING + FRAMING_OF_HEADER * record.headers.iter().count();
        let largest = producer.max_record_bytes();
        if size > largest {
            let cause = too_large(size, "the producer's message.max.bytes", largest);
            return Ok(Err(refusal(record.topic, cause)));
        }
        let now = self.clock.wall();
        let times = (now, self.runner.latest(now), self.delivery_time);
        if self.known(record.topic, KNOWN_FOR)?.rules.objection(record, size, times).is_some()
            && let Some(cause) =
                self.known(record.topic, REFUSING_FOR)?.rules.objection(record, size, times)
        {
            return Ok(Err(refusal(record.topic, cause)));
        }
        // The client fills a batch up to its own limit, and never splits one that is refused.
        let known = self.known(record.topic, KNOWN_FOR)?;
        known.queued_bytes += size;
        if known.rules.max_bytes < largest && known.queued_bytes > known.rules.max_bytes {
            known.queued_bytes = size;
            producer.flush()?;
        }
        Ok(Ok(()))
    }

    /// Whether a refusal by the broker may be one that `admit` would now see coming.
    pub fn have_changed(&self) -> bool {
        self.topics.iter().any(|(topic, known)| self.read(topic).ok() != Some(known.rules))
    }

    fn known(&mut self, topic: &str, max_age: Duration) -> Result<&mut Known> {
        let (now, old) = (self.clock.uptime(), self.topics.get(topic));
        if old.is_none_or(|known| now - known.read_at >= max_age) {
            let queued_bytes = old.map_or(0, |known| known.queued_bytes);
            let known = Known { rules: self.read(topic)?, read_at: now, queued_bytes };
            if self.topics.len() >= MOST_TOPICS {
                self.topics.clear();
            }
            self.topics.insert(topic.to_owned(), known);
        }
        Ok(self.topics.get_mut(topic).expect("it was there, or has just been added"))
    }

    fn read(&self, topic: &str) -> Result<Rules> {
        match self.log.settings(topic) {
            // The right to write to a topic does not include the right to see its settings.
            Err(Error::Refused { .. }) => Ok(Rules::of(&BTreeMap::new())),
            settings => Ok(Rules::of(&settings?)),
        }
    }
}

impl Rules {
    fn of(settings: &BTreeMap<String, String>) -> Self {
        let says = |name: &str, word| settings.get(name).is_some_and(|value| value.contains(word));
        let limit = |name: &str| settings.get(name).and_then(|it| it.parse::<i64>().ok());
        let distance = |side| {
            let limit = limit(&format!("message.timestamp.{side}.max.ms"))
                .or(limit("message.timestamp.difference.max.ms"));
            limit.filter(|_| !says("message.timestamp.type", "LogAppendTime")).unwrap_or(i64::MAX)
        };
        Self {
            max_bytes: limit("max.message.bytes").map_or(usize::MAX, |bytes| bytes as usize),
            needs_key: says("cleanup.policy", "compact"),
            max_age: distance("before"),
            max_lead: distance("after"),
        }
    }

    fn objection(
        &self,
        record: &RecordView<'_>,
        size: usize,
        (now, latest, delivery_time): (i64, i64, i64),
    ) -> Option<String> {
        let (time, age) = (record.timestamp, now.saturating_sub(record.timestamp));
        match () {
            () if size > self.max_bytes => {
                Some(too_large(size, "the topic's max.message.bytes", self.max_bytes))
            }
            () if self.needs_key && record.key.is_none() => {
                Some("the topic is compacted, and the record has no key".into())
            }
            () if age > self.max_age - delivery_time.min(self.max_age / 2) => Some(format!(
                "its timestamp {time} is older than the topic's message.timestamp.before.max.ms"
            )),
            () if time.saturating_sub(latest) > self.max_lead => Some(format!(
                "its timestamp {time} is beyond the topic's message.timestamp.after.max.ms"
            )),
            () => None,
        }
    }
}

fn too_large(size: usize, setting: &str, limit: usize) -> String {
    format!("the record takes up to {size} bytes, and {setting} is {limit}")
}
