//! Decides what one broker is sent next, and what is given up. It does no I/O and reads no clock.

use std::num::NonZeroU32;
use std::time::{Duration, Instant};

use bytes::Bytes;

use crate::allowance::Allowance;
use crate::{Lane, Message, Outcome, PriorityQueue, QueueLimits};

/// A message, and how far it has got.
pub(crate) struct Job<M> {
    pub message: M,
    next_topic: usize,
    retries_used: u32,
}

pub(crate) struct Publish<M> {
    pub topic: String,
    pub payload: Bytes,
    /// With a message's last topic. Publishes are confirmed in order, so this one speaks for all.
    pub completes: Option<Job<M>>,
}

pub(crate) struct Outbox<M> {
    queue: PriorityQueue<Job<M>>,
    allowance: Option<Allowance>,
    /// What a message that is dropped now will be told.
    pub obstacle: Outcome,
    /// Messages that have ended. Their owners are told once the outbox's lock is released.
    pub ended: Vec<(M, Outcome)>,
}

impl<M: Message> Outbox<M> {
    pub fn new(limits: QueueLimits, rate: Option<NonZeroU32>, now: Instant) -> Self {
        Self {
            queue: PriorityQueue::new(limits),
            allowance: rate.map(|rate| Allowance::new(rate, now)),
            obstacle: Outcome::Offline,
            ended: Vec::new(),
        }
    }

    pub fn len(&self) -> usize {
        self.queue.len()
    }

    /// Whether a push is safe even if a broken connection first returns `in_flight` messages.
    pub fn has_room(&self, lane: Lane, in_flight: u16) -> bool {
        self.queue.room(lane) > in_flight.into()
    }

    pub fn has_room_in_every_lane(&self, in_flight: u16) -> bool {
        self.has_room(self.queue.fullest().unwrap_or_default(), in_flight)
    }

    pub fn push(&mut self, message: M) {
        if self.obstacle == Outcome::Stopped {
            return self.ended.push((message, Outcome::Stopped));
        }
        let lane = message.lane();
        let dropped = self.queue.push(lane, Job { message, next_topic: 0, retries_used: 0 });
        self.give_up(dropped);
    }

    pub fn expire(&mut self, now: Instant) {
        let expired = self.queue.trim(|job| job.message.deadline().is_some_and(|end| end < now));
        self.give_up(expired);
    }

    /// How long the rate limit holds back what is waiting, if it does.
    pub fn pause(&self, now: Instant) -> Option<Duration> {
        let wait = self.allowance.as_ref()?.wait(now);
        (!wait.is_zero() && !self.queue.is_empty()).then_some(wait)
    }

    /// The lane that [`Outbox::next`] would serve.
    pub fn next_lane(&mut self, now: Instant) -> Option<Lane> {
        self.expire(now);
        self.queue.next_lane()
    }

    /// The next publish for a connection that has room for one.
    pub fn next(&mut self, now: Instant) -> Option<Publish<M>> {
        self.expire(now);
        if self.pause(now).is_some() {
            self.obstacle = Outcome::RateLimited;
            return None;
        }
        let Some(mut job) = self.queue.take() else {
            self.obstacle = Outcome::Backlog;
            return None;
        };
        if let Some(allowance) = &mut self.allowance {
            allowance.take(now);
        }
        let (topic, payload) = (job.message.topic(job.next_topic), job.message.payload());
        job.next_topic += 1;
        if job.next_topic >= job.message.topic_count() {
            return Some(Publish { topic, payload, completes: Some(job) });
        }
        self.queue.put_back(job.message.lane(), job);
        Some(Publish { topic, payload, completes: None })
    }

    /// Takes back the jobs that a broken connection had not confirmed, oldest first.
    pub fn connection_lost(&mut self, unconfirmed: Vec<Job<M>>) {
        self.obstacle = Outcome::Offline;
        // Which topics of a half-sent message arrived is unknown, so it starts again too.
        let half_sent = self.queue.trim(|job| job.next_topic > 0);
        for job in unconfirmed.into_iter().chain(half_sent).rev() {
            if job.retries_used < job.message.retries() {
                let again = Job { next_topic: 0, retries_used: job.retries_used + 1, ..job };
                self.queue.put_back(again.message.lane(), again);
            } else {
                self.give_up([job]);
            }
        }
    }

    /// Ends all that waits, and all that is pushed from now on.
    pub fn close(&mut self) {
        self.obstacle = Outcome::Stopped;
        let all = self.queue.trim(|_| true);
        self.give_up(all);
    }

    fn give_up(&mut self, jobs: impl IntoIterator<Item = Job<M>>) {
        self.ended.extend(jobs.into_iter().map(|job| (job.message, self.obstacle)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Clone, Copy, Default)]
    struct Example {
        name: &'static str,
        priority: i64,
        more_topics: usize,
        deadline: Option<Instant>,
        retries: u32,
    }

    impl Message for Example {
        fn lane(&self) -> Lane {
            Lane { priority: self.priority, id: 0 }
        }
        fn topic_count(&self) -> usize {
            1 + self.more_topics
        }
        fn topic(&self, index: usize) -> String {
            format!("{}{index}", self.name)
        }
        fn payload(&self) -> Bytes {
            Bytes::new()
        }
        fn deadline(&self) -> Option<Instant> {
            self.deadline
        }
        fn retries(&self) -> u32 {
            self.retries
        }
        fn finish(self, _: Outcome) {}
    }

    fn outbox(rate: u32, now: Instant) -> Outbox<Example> {
        let limits = QueueLimits { total: 1000, per_lane: 1000, relief: None };
        Outbox::new(limits, NonZeroU32::new(rate), now)
    }

    fn drain(outbox: &mut Outbox<Example>, now: Instant) -> Vec<String> {
        std::iter::from_fn(|| outbox.next(now)).map(|publish| publish.topic).collect()
    }

    fn ended(outbox: &Outbox<Example>) -> Vec<(&str, Outcome)> {
        outbox.ended.iter().map(|(message, outcome)| (message.name, *outcome)).collect()
    }

    #[test]
    fn a_flood_keeps_to_the_rate_and_costs_the_urgent_nothing() {
        let start = Instant::now();
        let (mut outbox, mut sent) = (outbox(50, start), Vec::new());
        for millis in 0..10_000 {
            let now = start + Duration::from_millis(millis);
            let deadline = Some(now + Duration::from_millis(250));
            outbox.push(Example { name: "flood", deadline, ..Example::default() });
            if millis % 100 == 0 {
                outbox.push(Example {
                    name: "urgent",
                    priority: 1,
                    deadline,
                    ..Example::default()
                });
            }
            sent.extend(drain(&mut outbox, now));
        }
        assert_eq!(sent.len(), 50 + 499);
        assert_eq!(sent.iter().filter(|topic| *topic == "urgent0").count(), 100);
        assert!(ended(&outbox).iter().all(|end| *end == ("flood", Outcome::RateLimited)));
        assert_eq!(sent.len() + outbox.ended.len() + outbox.len(), 10_100);
    }

    #[test]
    fn each_topic_costs_a_unit_and_an_urgent_message_can_come_between() {
        let now = Instant::now();
        let mut outbox = outbox(2, now);
        outbox.push(Example { name: "long", more_topics: 2, ..Example::default() });
        assert_eq!(drain(&mut outbox, now), ["long0", "long1"]);
        outbox.push(Example { name: "urgent", priority: 1, ..Example::default() });
        assert_eq!(drain(&mut outbox, now + Duration::from_secs(1)), ["urgent0", "long2"]);
    }

    #[test]
    fn a_broken_connection_restarts_in_order_what_may_be_retried() {
        let now = Instant::now();
        let mut outbox = outbox(0, now);
        outbox.push(Example { name: "once", ..Example::default() });
        outbox.push(Example { name: "a", retries: 1, ..Example::default() });
        outbox.push(Example { name: "b", retries: 1, more_topics: 1, ..Example::default() });
        let unconfirmed = (0..3).filter_map(|_| outbox.next(now)?.completes).collect();
        outbox.connection_lost(unconfirmed);
        assert_eq!(ended(&outbox), [("once", Outcome::Offline)]);
        assert_eq!(drain(&mut outbox, now), ["a0", "b0", "b1"]);
    }

    #[test]
    fn room_that_was_promised_outlasts_a_broken_connection() {
        let now = Instant::now();
        let (mut outbox, message) = (outbox(0, now), Example { retries: 1, ..Example::default() });
        while outbox.has_room(message.lane(), 10) {
            outbox.push(message);
        }
        let mut unconfirmed = Vec::new();
        for _ in 0..10 {
            unconfirmed.extend(outbox.next(now).and_then(|publish| publish.completes));
            assert!(outbox.has_room(message.lane(), 10));
            if unconfirmed.len() < 10 {
                outbox.push(message);
            }
        }
        outbox.connection_lost(unconfirmed);
        outbox.push(message);
        assert_eq!((outbox.len(), ended(&outbox)), (1000, vec![]));
    }

    #[test]
    fn closing_ends_what_waits_and_what_comes_later() {
        let mut outbox = outbox(0, Instant::now());
        outbox.push(Example { name: "before", ..Example::default() });
        outbox.close();
        outbox.push(Example { name: "after", ..Example::default() });
        assert_eq!(ended(&outbox), [("before", Outcome::Stopped), ("after", Outcome::Stopped)]);
    }
}
