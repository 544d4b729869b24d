//! Merges the records of a key that come within one commit, so that less is written.

use std::hash::Hash;
use std::sync::Arc;

use indexmap::IndexMap;
use indexmap::map::Entry;

use super::KStream;
use crate::processor::{Context, Data, Number, Processor, Punctuation};
use crate::{Record, Result};

/// Past this many keys, all are passed on without waiting for the commit.
const MAX_KEYS: usize = 16_384;

/// Takes the earlier value and the later one.
pub(super) type Merge<V> = Arc<dyn Fn(V, V) -> V + Send + Sync>;

/// Which records of a key belong together.
#[derive(Clone, Copy)]
pub(super) enum Span {
    /// All, and the result has the timestamp of the last.
    Updates,
    /// All, and the result has their highest timestamp.
    Values,
    /// As `Values`, within each stretch of `width` milliseconds. A record that is more than `grace`
    /// behind its source may be late, and so goes on by itself.
    Slices { width: i64, grace: i64 },
}

impl<K: Data + Hash + Eq, V: Data> KStream<K, V> {
    /// A merged record has the headers of the last one.
    pub(super) fn merged_until_commit(&self, kind: &str, span: Span, merge: Merge<V>) -> Self {
        self.attach(kind, move |setup| Held {
            held_from: setup.flush_before_commit(),
            latest_slice: i64::MIN,
            span,
            merge: merge.clone(),
            records: IndexMap::default(),
        })
    }
}

struct Held<K, V> {
    /// `None` if it may not hold records.
    held_from: Option<Number>,
    latest_slice: i64,
    span: Span,
    merge: Merge<V>,
    /// By key and slice. A value is `None` only while it is merged.
    records: IndexMap<(K, i64), Record<(), Option<V>>, foldhash::fast::RandomState>,
}

impl<K: Data, V: Data> Held<K, V> {
    fn flush(&mut self, context: &mut Context<'_, K, V>) -> Result<()> {
        self.held_from.iter().for_each(|from| from.set(i64::MAX));
        for ((key, _), Record { value, timestamp, headers, .. }) in self.records.drain(..) {
            if let Some(value) = value {
                context.forward_held(Record { key, value, timestamp, headers })?;
            }
        }
        Ok(())
    }
}

impl<K: Data + Hash + Eq, V: Data> Processor<K, V, K, V> for Held<K, V> {
    fn process(&mut self, context: &mut Context<'_, K, V>, record: Record<K, V>) -> Result<()> {
        let slice = match self.span {
            _ if self.held_from.is_none() => return context.forward(record),
            Span::Slices { grace, .. } if context.clock().is_behind(record.timestamp, grace) => {
                return context.forward(record);
            }
            Span::Slices { width, .. } => record.timestamp.div_euclid(width),
            Span::Updates | Span::Values => 0,
        };
        // Little more will come for the earlier slices, and they would hold back the windows.
        if slice > self.latest_slice {
            self.latest_slice = slice;
            self.flush(context)?;
        }
        let Record { key, value, timestamp, headers } = record;
        self.held_from
            .iter()
            .for_each(|from| from.set(from.get().min(timestamp).min(i64::MAX - 1)));
        match self.records.entry((key, slice)) {
            Entry::Occupied(entry) => {
                let held = entry.into_mut();
                held.value = held.value.take().map(|earlier| (self.merge)(earlier, value));
                held.headers = headers;
                held.timestamp = match self.span {
                    Span::Updates => timestamp,
                    _ => held.timestamp.max(timestamp),
                };
            }
            Entry::Vacant(entry) => {
                entry.insert(Record { key: (), value: Some(value), timestamp, headers });
            }
        }
        if self.records.len() >= MAX_KEYS { self.flush(context) } else { Ok(()) }
    }

    fn punctuate(&mut self, context: &mut Context<'_, K, V>, _: Punctuation) -> Result<()> {
        self.flush(context)
    }
}
