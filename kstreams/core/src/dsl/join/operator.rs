//! The processor behind a stream-stream join.

use std::sync::Arc;

use super::waiting::Waiting;
use super::{Side, StreamJoined};
use crate::processor::{Context, Data, EventTime, IdleClosing, Processor, Punctuation, Setup};
use crate::state::{Listed, Timeline};
use crate::{JoinWindows, Record, Result};

/// The result for these values, if they give one.
pub(super) type Joiner<L, R, V> = Arc<dyn Fn(Option<L>, Option<R>) -> Option<V> + Send + Sync>;

#[derive(Clone)]
pub(super) struct Plan<L, R, V> {
    pub windows: JoinWindows,
    /// Of the left side and of the right.
    pub keeps_unmatched: [bool; 2],
    pub join: Joiner<L, R, V>,
}

pub(super) struct StreamJoin<K, L, R, V> {
    plan: Plan<L, R, V>,
    left: Waiting<K, L>,
    right: Waiting<K, R>,
    /// Of both sides together. It closes windows; each side's own time expires its records.
    time: EventTime,
    has_late_stream: bool,
}

impl<K: Data, L: Data, R: Data, V: Data> StreamJoin<K, L, R, V> {
    pub fn new(setup: &mut Setup<'_>, store: &StreamJoined<K, L, R>, plan: Plan<L, R, V>) -> Self {
        let (windows, keeps, key) = (plan.windows, plan.keeps_unmatched, &store.key);
        let (bytes, _) = setup.bytes(&store.spec);
        let mirrored = JoinWindows { before: windows.after, after: windows.before, ..windows };
        let idle_closing = (windows.idle_timeout.filter(|_| keeps.contains(&true)))
            .map(|timeout| IdleClosing { timeout, reach: windows.open_for(keeps) + 1 });
        Self {
            left: Waiting::new(&bytes, 0, "left", key, &store.left, windows, keeps[0]),
            right: Waiting::new(&bytes, 1, "right", key, &store.right, mirrored, keeps[1]),
            time: EventTime::new(setup, Timeline::new(bytes, 2), idle_closing),
            has_late_stream: store.on_late.is_some(),
            plan,
        }
    }

    /// Sends a slice of the records that have closed without a partner, oldest first, and says
    /// whether more may be due.
    fn close(&mut self, context: &mut Context<'_, K, V>) -> Result<bool> {
        let (Self { plan: Plan { join, .. }, left, right, time, .. }, mut taken) = (self, [0, 0]);
        let now = time.now();
        let due = [left.due(now)?, right.due(now)?];
        loop {
            match [0, 1].map(|side| due[side].entries.get(taken[side])) {
                [Some(entry), other] if other.is_none_or(|other| entry.1.time < other.1.time) => {
                    send_unmatched(context, time, left, entry, |it| join(Some(it), None))?;
                    taken[0] += 1;
                }
                [_, Some(entry)] => {
                    send_unmatched(context, time, right, entry, |it| join(None, Some(it)))?;
                    taken[1] += 1;
                }
                _ => break,
            }
            if context.is_overdue() {
                break;
            }
        }
        Ok(left.take(&due[0], taken[0], now) | right.take(&due[1], taken[1], now))
    }

    /// A slice of the work that time has made due. The task comes back for the rest.
    fn catch_up(&mut self, context: &mut Context<'_, K, V>) -> Result<()> {
        let has_more = self.close(context)?;
        if !has_more {
            self.time.pass_on(|now| now - self.plan.windows.open_for(self.plan.keeps_unmatched));
        }
        let now = self.time.now();
        if has_more || self.left.expire(now)? || self.right.expire(now)? {
            context.ask_for_more_time();
        }
        Ok(())
    }
}

fn send_unmatched<K: Data, A: Data, V: Data>(
    context: &mut Context<'_, K, V>,
    time: &EventTime,
    side: &mut Waiting<K, A>,
    entry: &Listed,
    join: impl FnOnce(A) -> Option<V>,
) -> Result<()> {
    let Some((record, bytes)) = side.unmatched(entry)? else { return Ok(()) };
    let Some(value) = join(record.value) else { return Ok(()) };
    let stored = (Some(&entry.0[..]), bytes.as_deref());
    let stored = context.stored(&side.changelog, stored, record.timestamp);
    time.forward(context, Record::new(record.key, value, record.timestamp), Some(&stored))
}

/// Handles a record of the side `own`.
fn meet<K: Data, A: Data, B: Data, V: Data>(
    context: &mut Context<'_, K, V>,
    (time, has_late_stream): (&EventTime, bool),
    (own, other): (&mut Waiting<K, A>, &mut Waiting<K, B>),
    record: Record<K, A>,
    join: impl Fn(A, Option<B>) -> Option<V>,
) -> Result<()> {
    let send = |context: &mut Context<'_, K, V>,
                record: Record<K, A>,
                partner: Option<(B, i64)>| {
        let (Record { key, value, timestamp, headers }, (partner, at)) = (record, partner.unzip());
        let timestamp = timestamp.max(at.unwrap_or(timestamp));
        let Some(value) = join(value, partner) else { return Ok(()) };
        time.forward(context, Record { key, value, timestamp, headers }, None)
    };
    if own.is_null(&record.key) {
        return match own.keeps_unmatched {
            true => send(context, record, None),
            false => context.drop_null_key(),
        };
    }
    let now = time.now();
    let partners = other.claim(&record.key, own.partner_times(record.timestamp), now)?;
    let is_alone = partners.is_empty() && own.keeps_unmatched;
    let can_wait = !own.has_closed(record.timestamp, now);
    let is_kept = own.keep(&record, is_alone && can_wait, now)?;
    if is_alone && !can_wait {
        return send(context, record, None);
    }
    if !is_kept && partners.is_empty() {
        match has_late_stream {
            true => context.leave_late(),
            false => own.dead_letter_late(context, &record, now)?,
        }
    }
    partners.into_iter().try_for_each(|partner| send(context, record.clone(), Some(partner)))
}

impl<K: Data, L: Data, R: Data, V: Data> Processor<K, Side<L, R>, K, V> for StreamJoin<K, L, R, V> {
    fn process(
        &mut self,
        context: &mut Context<'_, K, V>,
        record: Record<K, Side<L, R>>,
    ) -> Result<()> {
        let Record { key, value, timestamp, headers } = record;
        if !self.left.is_null(&key) {
            self.time.observe(timestamp, context.clock())?;
            self.catch_up(context)?;
        }
        let (time, join) = ((&self.time, self.has_late_stream), &self.plan.join);
        match value {
            Side::Left(value) => {
                let (sides, record) =
                    ((&mut self.left, &mut self.right), Record { key, value, timestamp, headers });
                meet(context, time, sides, record, |left, right| join(Some(left), right))
            }
            Side::Right(value) => {
                let (sides, record) =
                    ((&mut self.right, &mut self.left), Record { key, value, timestamp, headers });
                meet(context, time, sides, record, |right, left| join(left, Some(right)))
            }
        }
    }

    fn punctuate(&mut self, context: &mut Context<'_, K, V>, _: Punctuation) -> Result<()> {
        self.time.tick(context.clock())?;
        self.catch_up(context)
    }
}
