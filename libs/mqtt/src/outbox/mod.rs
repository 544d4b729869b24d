//! Decides what one broker is sent next, and what is given up. It does no I/O and reads no clock.

use std::num::NonZeroU32;
use std::time::{Duration, Instant};

use bytes::Bytes;

use crate::allowance::Allowance;
use crate::kept::Kept;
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
    kept: Kept,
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
            kept: Kept::default(),
            obstacle: Outcome::Offline,
            ended: Vec::new(),
        }
    }

    pub fn len(&self) -> usize {
        self.queue.len()
    }

    /// Messages that wait, and kept ones that are not confirmed yet.
    pub fn unfinished(&self) -> usize {
        self.len() + self.kept.unconfirmed()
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
        if message.is_kept() {
            self.kept.pushed(lane, self.queue.lane_len(lane) + 1);
        }
        let job = Job { message, next_topic: 0, retries_used: 0 };
        let dropped = self.queue.push_sparing(lane, job, |lane| self.kept.has(lane));
        self.give_up(dropped);
    }

    pub fn expire(&mut self, now: Instant) {
        let expired = self.queue.trim(|job| job.message.deadline().is_some_and(|end| end < now));
        self.give_up(expired);
    }

    /// How long the rate limit holds back what is waiting, if it does.
    pub fn pause(&self, now: Instant) -> Option<Duration> {
        let allowance = self.allowance.as_ref()?;
        let live = |lane| self.kept.standing(lane).filter(|_| !self.kept.is_backlog(lane));
        let wait = match self.queue.next_lane_by(live) {
            Some(_) => allowance.wait(now),
            None => allowance.wait_for_spare(now),
        };
        (!wait.is_zero() && !self.queue.is_empty()).then_some(wait)
    }

    /// The lane that [`Outbox::next`] would serve.
    pub fn next_lane(&mut self, now: Instant) -> Option<Lane> {
        self.expire(now);
        self.queue.next_lane_by(|lane| self.kept.standing(lane))
    }

    /// The next publish for a connection that has room for one.
    pub fn next(&mut self, now: Instant) -> Option<Publish<M>> {
        self.expire(now);
        if self.pause(now).is_some() {
            self.obstacle = Outcome::RateLimited;
            return None;
        }
        let lane = self.queue.next_lane_by(|lane| self.kept.standing(lane));
        let Some(mut job) = lane.and_then(|lane| self.queue.take_from(lane)) else {
            self.obstacle = Outcome::Backlog;
            return None;
        };
        self.kept.served(job.message.lane());
        if let Some(allowance) = &mut self.allowance {
            allowance.take(now);
        }
        let (topic, payload) = (job.message.topic(job.next_topic), job.message.payload());
        job.next_topic += 1;
        if job.next_topic >= job.message.topic_count() {
            if job.message.is_kept() {
                self.kept.sent();
            }
            return Some(Publish { topic, payload, completes: Some(job) });
        }
        self.queue.put_back(job.message.lane(), job);
        Some(Publish { topic, payload, completes: None })
    }

    /// Ends a job that the broker has.
    pub fn confirm(&mut self, job: Job<M>) {
        if job.message.is_kept() {
            self.kept.confirmed();
        }
        self.ended.push((job.message, Outcome::Sent));
    }

    /// Takes back the jobs that a broken connection had not confirmed, oldest first.
    pub fn connection_lost(&mut self, unconfirmed: Vec<Job<M>>) {
        self.obstacle = Outcome::Offline;
        // Which topics of a half-sent message arrived is unknown, so it starts again too.
        let half_sent = self.queue.trim(|job| job.next_topic > 0);
        let kept = unconfirmed.iter().chain(&half_sent).filter(|job| job.message.is_kept()).count();
        self.kept.lost(kept);
        for job in unconfirmed.into_iter().chain(half_sent).rev() {
            let is_blamed = !job.message.is_kept() || kept == 1;
            if !is_blamed || job.retries_used < job.message.retries() {
                let retries_used = job.retries_used.saturating_add(is_blamed.into());
                let again = Job { next_topic: 0, retries_used, ..job };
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
mod tests;
