//! The thread that moves the topics' records into an inbox, and pauses while that is full.

use std::sync::Arc;
use std::time::{Duration, Instant};

use kstreams::kafka::Connection;
use kstreams_kafka::plumbing::{Event, Partition, Subscriber};
use rtd_service::input::long_polling;

use crate::delivery::Delivery;
use crate::member::Member;
use crate::probe::Probe;
use crate::queue::{self, Queue};
use crate::subscription::Subscription;

/// How long the thread waits for anything before it looks at everything else.
const TURN: Duration = Duration::from_millis(100);

/// With nothing to store, only a record or a ring matters. The group still wants to see a poll.
const IDLE_TURN: Duration = Duration::from_secs(3);

/// The probe's requests queue behind a fetch, so this also delays a start and a replay's end.
const FETCH_WAIT: Duration = Duration::from_millis(500);

/// Pausing throws away what was fetched, so a stage that is merely busy gets this long.
const PATIENCE: Duration = Duration::from_secs(1);

/// How long closing waits for Kafka to take the last commit.
pub(crate) const CLOSE_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) fn join(
    connection: &Connection,
    subscription: &Subscription,
    queue: &Arc<Queue>,
) -> anyhow::Result<Arc<Member>> {
    let Subscription { group, topics, start } = subscription;
    let (member, connection) =
        (Arc::new(Member::new(topics)), long_polling(connection, FETCH_WAIT));
    let subscriber = Subscriber::join(&connection, topics, group, *start, &member.bell)?;
    let probe = Probe::start(subscriber.offsets(), member.clone(), *start)?;
    let (writer, shared) = (queue.writer(), member.clone());
    let body = move || {
        if let Err(error) =
            (Pump { subscriber: &subscriber, member: &shared, queue: &writer }).run()
        {
            writer.fail(format!("cannot read {}: {error}", shared.subject()));
        }
        let positions = shared.resume_offsets();
        subscriber.store(&positions);
        // The consumer closes when both threads have let go of it. In an outage the probe holds on
        // for seconds, which only a last commit is worth.
        probe.stop(if positions.is_empty() { PATIENCE } else { CLOSE_TIMEOUT });
        drop(subscriber);
        drop(writer);
    };
    std::thread::Builder::new().name("inbox".into()).spawn(body)?;
    Ok(member)
}

struct Pump<'a> {
    subscriber: &'a Subscriber,
    member: &'a Member,
    queue: &'a Queue,
}

impl Pump<'_> {
    /// Polls without fail, since a member that stops polling is put out of the group.
    fn run(&self) -> kstreams::Result<()> {
        let (mut last_room, mut last_store) = (Instant::now(), Instant::now());
        let (mut is_paused, mut is_idle) = (false, false);
        while !self.queue.is_closed() && !self.member.state().is_finished {
            if self.queue.wait_for_room(TURN) {
                if std::mem::take(&mut is_paused) {
                    self.subscriber.set_paused(false)?;
                }
                self.transfer(if is_idle { IDLE_TURN } else { TURN })?;
                last_room = Instant::now();
            } else if last_room.elapsed() >= PATIENCE {
                // On every turn, because a rebalance may have brought more partitions.
                self.subscriber.set_paused(true)?;
                is_paused = true;
                self.transfer(Duration::ZERO)?;
            }
            is_idle = false;
            if last_store.elapsed() >= TURN {
                // In this order, so that the offsets include what was settled.
                is_idle = self.member.is_settled();
                self.subscriber.store(&self.member.resume_offsets());
                last_store = Instant::now();
            }
        }
        Ok(())
    }

    /// Queues the records that are there within `wait`, up to one batch.
    fn transfer(&self, wait: Duration) -> kstreams::Result<()> {
        let (mut batch, mut bytes, mut place) = (Vec::new(), 0, Partition::default());
        self.subscriber.poll(wait, |event| {
            match event {
                Event::Record(record) => {
                    place.0.clone_from(&record.topic);
                    place.1 = record.partition;
                    if let Some(receipt) = self.member.issue(&place, record.offset) {
                        bytes += record.size();
                        batch.push(Delivery { record, receipt });
                    }
                }
                Event::End { partition, offset } => self.member.reach_end(&partition, offset),
                Event::Assigned(partitions) => self.member.assign(&partitions),
                Event::Revoked(partitions) => {
                    self.subscriber.store(&self.member.resume_offsets());
                    self.member.revoke(&partitions);
                }
                Event::Unreachable(cause) => self.member.note_complaint(cause),
                Event::Refused(cause) => self.member.note_refusal(cause),
            }
            batch.len() < queue::BATCH && bytes < queue::MAX_BYTES
        })?;
        if !batch.is_empty() {
            self.queue.push(batch);
        }
        Ok(())
    }
}
