//! The consumer groups that read each input.
//!
//! Short-lived types have one group, which never waits. TIMs and MAPs have one for each broker, so
//! that a broker's backlog stays in Kafka, over a restart too, while the others go on.

use std::time::Duration;

use anyhow::Result;
use kstreams::kafka::Connection;
use rtd_inbox::{Inbox, Start, Subscription, has_offsets, set_start};
use rtd_service::{Backoff, Health, Monitor, Shutdown, Waiting};

use crate::dispatch::Share;
use crate::kind::Source;
use crate::settings::Input;

pub struct Reader {
    /// Names the health check and the lag. The first reader of an input has the input's name.
    pub name: String,
    subscription: Subscription,
}

pub struct Readers<'a> {
    pub connection: &'a Connection,
    pub monitor: &'a Monitor,
    pub stop: &'a Shutdown,
}

impl Readers<'_> {
    /// The readers of an input that `brokers` want. Empty if a stop comes before Kafka answers.
    pub fn for_brokers(
        &self,
        source: Source,
        input: &Input,
        brokers: &[&'static str],
    ) -> Vec<(Reader, Share)> {
        let shared =
            || (Reader::new(input, &input.name, &input.group, Start::End), Share::ShortLived);
        let is_mixed = match source {
            Source::Geohash => true,
            Source::Ode(kind) if kind.is_long_lived() => false,
            _ => return vec![shared()],
        };
        let readers = self.patiently(input, || {
            let mut readers = Vec::from_iter(is_mixed.then(shared));
            for (index, &broker) in brokers.iter().enumerate() {
                let own = |name: &str| format!("{name}-{}", broker.to_lowercase());
                let (mut name, mut group) = (own(&input.name), own(&input.group));
                if readers.is_empty() {
                    name.clone_from(&input.name);
                    // A broker that has become the first keeps the backlog that it had.
                    if !has_offsets(self.connection, &input.topic, &group)? {
                        group.clone_from(&input.group);
                    }
                }
                set_start(self.connection, &input.topic, &group, &input.group)?;
                let share =
                    Share::LongLived { broker, counts: index == 0, window: Default::default() };
                readers.push((Reader::new(input, &name, &group, Start::Beginning), share));
            }
            Ok(readers)
        });
        readers.unwrap_or_default()
    }

    /// The reader of TIMs or MAPs for the Partner API. `None` if a stop comes before Kafka answers.
    pub fn for_api(&self, input: &Input) -> Option<Reader> {
        let Input { name, group, topic } = input;
        self.patiently(input, || set_start(self.connection, topic, group, group))?;
        Some(Reader::new(input, name, group, Start::Beginning))
    }

    /// One member of a reader's group.
    pub fn join(&self, reader: &Reader, member: usize) -> Result<Inbox> {
        let inbox = Inbox::kafka(self.connection, &reader.subscription)?;
        let name = &reader.name;
        let name = if member == 0 { name.clone() } else { format!("{name}-{}", member + 1) };
        inbox.status().watch(self.monitor, &name)?;
        Ok(inbox)
    }

    fn patiently<T>(&self, input: &Input, attempt: impl Fn() -> Result<T>) -> Option<T> {
        let mut backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(5));
        let mut waiting = Waiting::begin();
        loop {
            let problem = match attempt() {
                Ok(done) => return Some(done),
                Err(error) => format!("reading {}: {error:#}", input.topic),
            };
            waiting.tell(&format!("{problem}; trying again"));
            hold(self.monitor, input, problem);
            if !self.stop.sleep(backoff.next_delay()) {
                return None;
            }
        }
    }
}

/// Fails the input's check, until its first reader takes that over.
pub fn hold(monitor: &Monitor, input: &Input, problem: String) {
    monitor.add_check(&format!("{}-input", input.name), move || Health::failing(&problem));
}

impl Reader {
    fn new(input: &Input, name: &str, group: &str, start: Start) -> Self {
        let topics = vec![input.topic.clone()];
        Self {
            name: name.into(),
            subscription: Subscription { group: group.into(), topics, start },
        }
    }
}
