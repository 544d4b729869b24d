//! The processor beside the right table, which knows the left rows that name each right row.
//!
//! | Key | Value |
//! |---|---|
//! | `S`, the foreign key's length (4), the foreign key, the left key | The left row's partition |
//! | `P`, the foreign key | A [`Pending`] change |
//!
//! A change is sent to its subscribers a slice at a time. What is left is noted in the store, so a
//! commit, a crash or a later change of the same row may come between any two slices.

use serde::{Deserialize, Serialize};

use super::Plan;
use super::messages::{Action, Names, Reply, Request, fingerprint};
use crate::dsl::join::Side;
use crate::dsl::parked::{Envelope, pack, unpack};
use crate::dsl::view::{Expired, Lookup};
use crate::partitioner::partition_of;
use crate::processor::{Context, Data, EventTime, Processor, Punctuation, Setup, WORK_SLICE};
use crate::serdes::{Codec, Place};
use crate::state::{KeyRange, Scan, SharedStore, Timeline};
use crate::{Error, Record, Result};

const SUBSCRIPTION: u8 = b'S';
const PENDING: u8 = b'P';

type Output<'a> = Context<'a, Vec<u8>, Vec<u8>>;

/// A change of a right row that some subscribers have yet to get.
#[derive(Serialize, Deserialize)]
struct Pending<'a> {
    /// The left key of the first of them.
    next: &'a [u8],
    #[serde(borrow)]
    row: Option<Option<&'a [u8]>>,
    envelope: Envelope<'a>,
}

pub(super) struct Subscriptions<KR, R> {
    foreign_key: Codec<KR>,
    right_value: Codec<R>,
    right: Lookup<KR, R>,
    subscribers: Subscribers,
}

struct Subscribers {
    bytes: SharedStore,
    changelog: String,
    names: Names,
    time: EventTime,
    may_have_pending: bool,
}

impl<KR, R> Subscriptions<KR, R> {
    pub fn new<K, L, V>(setup: &mut Setup<'_>, plan: &Plan<K, L, KR, R, V>) -> Self {
        let (bytes, _) = setup.bytes(&plan.subscriptions);
        let changelog = bytes.borrow().changelog.clone();
        let time = EventTime::new(setup, Timeline::new(bytes.clone(), 0), None);
        let names = Names::new(setup, &plan.results);
        Self {
            foreign_key: plan.foreign_key.clone(),
            right_value: plan.right_value.clone(),
            right: (plan.right)(setup, Expired::KeptUntilDeleted),
            subscribers: Subscribers { bytes, changelog, names, time, may_have_pending: true },
        }
    }

    fn answer(
        &mut self,
        context: &mut Output<'_>,
        record: Record<Option<KR>, Vec<u8>>,
    ) -> Result<()> {
        let Subscribers { bytes, names, time, .. } = &self.subscribers;
        let Request { action, partition, key } = unpack(&record.value, &names.requests)?;
        let foreign_key = names.foreign_key(&mut self.foreign_key, record.key.as_ref())?;
        let watches = action == Action::Watch;
        if let Some(foreign_key) = foreign_key {
            let value = watches.then(|| pack(&partition)).transpose()?;
            let subscription = subscription(foreign_key, key);
            bytes.borrow_mut().put(&subscription, value.as_deref(), record.timestamp);
        }
        if action == Action::Forget {
            return Ok(());
        }
        let (row, row_time) = record.key.as_ref().map_or(Ok(None), &mut self.right)?.unzip();
        let row = row.as_ref().filter(|_| watches);
        let row = row.map(|row| self.right_value.encode(Place::value(&names.replies), row));
        let value = pack(&Reply {
            partition,
            foreign_key: foreign_key.filter(|_| watches).map(fingerprint),
            is_answer: true,
            row: row.transpose()?,
        })?;
        let timestamp = record.timestamp.max(row_time.unwrap_or(record.timestamp));
        let reply = Record { key: key.to_vec(), value, timestamp, headers: record.headers };
        time.forward(context, reply, None)
    }

    fn announce(
        &mut self,
        context: &mut Output<'_>,
        record: Record<Option<KR>, Option<R>>,
    ) -> Result<()> {
        let names = &self.subscribers.names;
        let Some(foreign_key) = names.foreign_key(&mut self.foreign_key, record.key.as_ref())?
        else {
            return context.drop_null_key();
        };
        if partition_of(foreign_key, context.task_count()) != context.task_id().partition {
            return Err(Error::doubt(
                format_args!(
                    "{} and the table that it asks are partitioned differently, so rows would not \
                     find their partners",
                    names.requests
                ),
                "write that table's topic with Java's partitioner (librdkafka's default is not; \
                 partitioner=murmur2_random is), or repartition its updates with its store's key \
                 serde before to_table",
            ));
        }
        let place = Place::value(&names.replies);
        let row =
            record.value.as_ref().map(|row| self.right_value.encode(place, row)).transpose()?;
        // Packed once, since the envelope borrows from the context that sends the replies.
        let envelope = Envelope::new(record.timestamp, &record.headers, context.origin());
        let change = pack(&Pending { next: &[], row, envelope })?;
        self.subscribers.send_slice(context, foreign_key, &change)
    }
}

impl Subscribers {
    /// Sends a packed [`Pending`] change to some subscribers, and notes where to go on.
    fn send_slice(
        &mut self,
        context: &mut Output<'_>,
        foreign_key: &[u8],
        change: &[u8],
    ) -> Result<()> {
        let Pending { next, row, envelope } = unpack(change, &self.changelog)?;
        let (prefix, note) = (subscription(foreign_key, &[]), [&[PENDING], foreign_key].concat());
        let range = KeyRange { from: subscription(foreign_key, next), ..KeyRange::prefix(&prefix) };
        let (mut scan, timestamp) = (Scan::new(range), envelope.timestamp);
        let stored = context.stored(&self.changelog, (None, None), timestamp);
        let foreign_key = Some(fingerprint(foreign_key));
        for sent in 0.. {
            let Some(entry) = scan.next(&mut self.bytes.borrow_mut())? else { break };
            let key = &entry.key[prefix.len()..];
            if sent == WORK_SLICE || (sent > 0 && context.is_overdue()) {
                let rest = pack(&Pending { next: key, row, envelope })?;
                self.bytes.borrow_mut().put(&note, Some(&rest), timestamp);
                self.may_have_pending = true;
                context.ask_for_more_time();
                return Ok(());
            }
            let partition = unpack(&entry.value, &self.changelog)?;
            let reply = pack(&Reply { partition, foreign_key, is_answer: false, row })?;
            envelope.send(context, &self.time, (key.to_vec(), reply), stored)?;
        }
        let mut bytes = self.bytes.borrow_mut();
        if self.may_have_pending && bytes.get(&note)?.is_some() {
            bytes.put(&note, None, timestamp);
        }
        Ok(())
    }

    /// Time stands still downstream until every change has reached all of its subscribers.
    fn catch_up(&mut self, context: &mut Output<'_>) -> Result<()> {
        self.time.tick(context.clock())?;
        if self.may_have_pending {
            let first = Scan::new(KeyRange::prefix(&[PENDING])).next(&mut self.bytes.borrow_mut());
            if let Some(pending) = first? {
                context.ask_for_more_time();
                return self.send_slice(context, &pending.key[1..], &pending.value);
            }
            self.may_have_pending = false;
        }
        self.time.pass_on(|now| now);
        Ok(())
    }
}

/// The length keeps a scan for `a` from finding the subscribers of `ab`.
fn subscription(foreign_key: &[u8], left_key: &[u8]) -> Vec<u8> {
    [&[SUBSCRIPTION][..], &(foreign_key.len() as u32).to_be_bytes(), foreign_key, left_key].concat()
}

impl<KR: Data, R: Data> Processor<Option<KR>, Side<Vec<u8>, Option<R>>, Vec<u8>, Vec<u8>>
    for Subscriptions<KR, R>
{
    fn process(
        &mut self,
        context: &mut Output<'_>,
        record: Record<Option<KR>, Side<Vec<u8>, Option<R>>>,
    ) -> Result<()> {
        let Record { key, value, timestamp, headers } = record;
        self.subscribers.time.observe(timestamp, context.clock())?;
        match value {
            Side::Left(value) => self.answer(context, Record { key, value, timestamp, headers }),
            Side::Right(value) => self.announce(context, Record { key, value, timestamp, headers }),
        }
    }

    fn punctuate(&mut self, context: &mut Output<'_>, _: Punctuation) -> Result<()> {
        self.subscribers.catch_up(context)
    }
}
