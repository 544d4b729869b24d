//! When a waiting update leaves, and how far time may move downstream meanwhile.
//!
//! Its clock is the watermark or the highest timestamp that it has seen, whichever is further. No
//! update can be late for it, so it need not wait for the slowest input or for open windows.

use serde::{Deserialize, Serialize};

use super::Suppressed;
use super::buffer::Buffer;
use crate::dsl::parked::{Silence, pack, unpack};
use crate::dsl::rows::Change;
use crate::processor::{Context, Data, EventTime, Processor, Punctuation, Setup, WORK_SLICE};
use crate::state::{Queue, Store, Timeline};
use crate::{Error, Record, Result};

const TOTALS: &str = "totals";

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Totals {
    records: u64,
    bytes: u64,
    highest_timestamp: i64,
}

/// A watermark that can be passed on once the updates that waited at its time have gone.
#[derive(Clone, Copy)]
struct Promise {
    watermark: i64,
    /// Each of those is queued at or before this time.
    queued_by: i64,
}

pub(super) struct Suppress<K, V> {
    rule: Suppressed,
    buffer: Buffer<K, V>,
    /// The keys, by the time of their first waiting update.
    queue: Queue,
    notes: Timeline,
    time: EventTime,
    silence: Silence,
    promise: Option<Promise>,
}

impl<K: Data, V: Data> Suppress<K, V> {
    pub fn new(setup: &mut Setup<'_>, rule: Suppressed, store: &Store<K, V>) -> Self {
        let buffer = Buffer::new(setup, store);
        let notes = Timeline::new(buffer.bytes.clone(), 0);
        Self {
            rule,
            queue: Queue::new(buffer.bytes.clone()),
            buffer,
            time: EventTime::new(setup, notes.clone(), None),
            notes,
            silence: Silence::new(rule.idle_timeout),
            promise: None,
        }
    }

    fn totals(&mut self) -> Result<Totals> {
        let stored = self.notes.note(TOTALS, |bytes| unpack(bytes, &self.buffer.changelog))?;
        Ok(stored.transpose()?.unwrap_or_default())
    }

    fn save(&mut self, totals: &Totals) -> Result<()> {
        self.notes.set_note(TOTALS, &pack(totals)?, totals.highest_timestamp);
        Ok(())
    }

    /// Sends a slice of the updates that are due or do not fit, and says how many.
    fn release(
        &mut self,
        context: &mut Context<'_, K, Change<V>>,
        totals: &mut Totals,
        is_idle: bool,
    ) -> Result<usize> {
        let (rule, mut sent) = (self.rule, 0);
        let through = self.time.now().max(totals.highest_timestamp).saturating_sub(rule.limit);
        while let Some(first) = self.queue.first_time()? {
            let is_due = is_idle || first <= through;
            if !is_due && totals.records <= rule.max_records && totals.bytes <= rule.max_bytes {
                break;
            }
            if !is_due && rule.stops_when_full {
                let Totals { records, bytes, .. } = totals;
                return Err(Error::doubt(
                    format_args!(
                        "{records} updates of {bytes} bytes wait in {}, which is past its bound",
                        self.buffer.bytes.borrow().spec.name
                    ),
                    "raise the bound, shorten the time limit, or drop stop_when_full",
                ));
            }
            if sent == WORK_SLICE || (sent > 0 && context.is_overdue()) {
                context.ask_for_more_time();
                break;
            }
            let Some(entry) = self.queue.pop()? else { break };
            let size = self.buffer.send(context, &self.time, &entry.key)?;
            totals.bytes = totals.bytes.saturating_sub(size);
            (totals.records, sent) = (totals.records.saturating_sub(1), sent + 1);
        }
        Ok(sent)
    }

    /// An update may be older than the one that set its key's deadline. So the queue's first time
    /// is no watermark, and only the input's watermark from before the update came is safe.
    fn pass_on_time(&mut self, totals: &Totals) -> Result<()> {
        let Some(first) = self.queue.first_time()? else {
            self.time.pass_on(|now| now);
            self.promise = None;
            return Ok(());
        };
        if let Some(kept) = self.promise.take_if(|promise| first > promise.queued_by) {
            self.time.pass_on(|_| kept.watermark);
        }
        let (watermark, queued_by) = (self.time.now(), totals.highest_timestamp);
        self.promise.get_or_insert(Promise { watermark, queued_by });
        Ok(())
    }
}

impl<K: Data, V: Data> Processor<K, Change<V>, K, Change<V>> for Suppress<K, V> {
    fn process(
        &mut self,
        context: &mut Context<'_, K, Change<V>>,
        record: Record<K, Change<V>>,
    ) -> Result<()> {
        self.silence.interrupt();
        self.time.observe(record.timestamp, context.clock())?;
        let mut totals = self.totals()?;
        let added = self.buffer.add(&record, context.origin())?;
        // Without transactions, a crash can leave an update logged and its place in the queue not.
        if added.replaced.is_none() || !self.queue.has(added.since, added.key)? {
            self.queue.push(added.since, added.key, &[]);
        }
        totals.records += u64::from(added.replaced.is_none());
        totals.bytes = (totals.bytes + added.size).saturating_sub(added.replaced.unwrap_or(0));
        totals.highest_timestamp = totals.highest_timestamp.max(record.timestamp);
        self.release(context, &mut totals, false)?;
        self.save(&totals)
    }

    fn punctuate(&mut self, context: &mut Context<'_, K, Change<V>>, _: Punctuation) -> Result<()> {
        self.time.tick(context.clock())?;
        let (mut totals, is_idle) = (self.totals()?, self.silence.has_lasted(context));
        if self.release(context, &mut totals, is_idle)? > 0 {
            self.save(&totals)?;
        }
        self.pass_on_time(&totals)
    }
}
