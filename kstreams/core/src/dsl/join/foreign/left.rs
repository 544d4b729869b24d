//! The two processors beside the left table: one asks for right rows, and one joins the replies.

use super::messages::{Action, Names, Reply, Request, fingerprint};
use super::{Joiner, Plan, Select};
use crate::dsl::parked::{pack, unpack};
use crate::dsl::rows::{Change, Rows};
use crate::dsl::view::{Expired, Lookup};
use crate::processor::{Context, Data, Processor, Punctuation, Setup};
use crate::serdes::{Codec, Place};
use crate::{Record, Result};

/// Finds the foreign keys of left rows.
struct Selector<K, L, KR> {
    select: Select<K, L, KR>,
    names: Names,
    key: Codec<K>,
    foreign_key: Codec<KR>,
}

impl<K, L, KR> Selector<K, L, KR> {
    fn new<R, V>(setup: &Setup<'_>, plan: &Plan<K, L, KR, R, V>) -> Self {
        Self {
            select: plan.select.clone(),
            names: Names::new(setup, &plan.results),
            key: plan.results.key.clone(),
            foreign_key: plan.foreign_key.clone(),
        }
    }

    /// The row's foreign key and its fingerprint, or neither.
    fn select(&mut self, key: &K, row: Option<&L>) -> Result<(Option<KR>, Option<u64>)> {
        let foreign_key = row.and_then(|row| (self.select)(key, row));
        let bytes = self.names.foreign_key(&mut self.foreign_key, foreign_key.as_ref())?;
        Ok(foreign_key.zip(bytes.map(fingerprint)).unzip())
    }
}

pub(super) struct Requester<K, L, KR> {
    selector: Selector<K, L, KR>,
    keeps_unmatched: bool,
}

impl<K, L, KR> Requester<K, L, KR> {
    pub fn new<R, V>(setup: &Setup<'_>, plan: &Plan<K, L, KR, R, V>) -> Self {
        Self { selector: Selector::new(setup, plan), keeps_unmatched: plan.keeps_unmatched }
    }
}

impl<K: Data, L: Data, KR: Data> Processor<K, Change<L>, Option<KR>, Vec<u8>>
    for Requester<K, L, KR>
{
    fn process(
        &mut self,
        context: &mut Context<'_, Option<KR>, Vec<u8>>,
        record: Record<K, Change<L>>,
    ) -> Result<()> {
        let Record { key, value: Change { new, old }, timestamp, headers } = record;
        if new.is_none() && old.is_none() {
            return Ok(());
        }
        let (from, from_print) = self.selector.select(&key, old.as_ref())?;
        let (to, to_print) = self.selector.select(&key, new.as_ref())?;
        let watches = to.is_some() || self.keeps_unmatched;
        if !watches && new.is_some() {
            context.count_dropped("null-foreign-key");
        }
        let Selector { key: codec, names, .. } = &mut self.selector;
        let key = codec.encode(Place::key(&names.replies), &key)?.unwrap_or_default();
        let mut send = |foreign_key, action, headers| {
            let value = pack(&Request { action, partition: context.task_id().partition, key })?;
            context.forward(Record { key: foreign_key, value, timestamp, headers })
        };
        if from.is_some() && from_print != to_print {
            let action = if watches { Action::Forget } else { Action::ForgetAndAnswer };
            send(from, action, headers.clone())?;
        }
        if watches { send(to, Action::Watch, headers) } else { Ok(()) }
    }
}

pub(super) struct Resolver<K, L, KR, R, V> {
    selector: Selector<K, L, KR>,
    left: Lookup<K, L>,
    right_value: Codec<R>,
    join: Joiner<L, R, V>,
    rows: Rows<K, V>,
}

impl<K: Data, L, KR, R, V: Data> Resolver<K, L, KR, R, V> {
    pub fn new(setup: &mut Setup<'_>, plan: &Plan<K, L, KR, R, V>) -> Self {
        Self {
            selector: Selector::new(setup, plan),
            rows: Rows::new(setup, &plan.results),
            left: (plan.left)(setup, Expired::KeptUntilDeleted),
            right_value: plan.right_value.clone(),
            join: plan.join.clone(),
        }
    }
}

impl<K: Data, L: Data, KR: Data, R: Data, V: Data> Processor<Vec<u8>, Vec<u8>, K, Change<V>>
    for Resolver<K, L, KR, R, V>
{
    fn process(
        &mut self,
        context: &mut Context<'_, K, Change<V>>,
        record: Record<Vec<u8>, Vec<u8>>,
    ) -> Result<()> {
        let Selector { key, names, .. } = &mut self.selector;
        let reply: Reply<'_> = unpack(&record.value, &names.replies)?;
        let key = key.decode(Place::key(&names.replies), Some(&record.key))?;
        let (left, left_time) = (self.left)(&key)?.unzip();
        if self.selector.select(&key, left.as_ref())?.1 != reply.foreign_key {
            return Ok(());
        }
        let place = Place::value(&self.selector.names.replies);
        let right = reply.row.map(|bytes| self.right_value.decode(place, bytes)).transpose()?;
        let new = left.and_then(|left| (self.join)(left, right));
        let old = self.rows.current(context, &key)?.map(|(old, _)| old);
        if new.is_none() && old.is_none() {
            return Ok(());
        }
        // The left row may be newer than the one that asked.
        let timestamp = record.timestamp.max(left_time.filter(|_| reply.is_answer).unwrap_or(0));
        self.rows.store.write(&key, new.as_ref(), timestamp)?;
        let (value, headers) = (Change { new, old }, record.headers);
        context.forward_redated(Record { key, value, timestamp, headers })
    }

    fn punctuate(&mut self, context: &mut Context<'_, K, Change<V>>, _: Punctuation) -> Result<()> {
        self.rows.sweep(context)
    }
}
