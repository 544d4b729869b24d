//! Sums samples by key and window, and writes each window when every partition has passed it.
//! Each feed has windows and a time of its own.
//!
//! The end of a replay writes the open windows too, but keeps them. If the replay goes on later,
//! a window that gains samples is written again, whole, and replaces the first.

mod frontier;
mod store;

use kstreams::Result;
use kstreams::prelude::*;
use kstreams::serdes::{Serde, SerdeError};
use serde::{Deserialize, Serialize};

use self::frontier::Frontier;
pub(super) use self::frontier::Notice;
use self::store::{Sum, SumStore};
use super::speeds::Totals;
use crate::counts::count_dropped;
use crate::feeds::{FeedRules, from_key, is_same};
use crate::stored::Stored;

/// Counts a sample whose window is no longer kept.
pub(crate) const WINDOW_DROPS: &str = "window-gone";

/// What a partition of the vehicles sends to the windows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Message {
    pub feed: String,
    pub content: Content,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) enum Content {
    Sample(Totals),
    /// Has no key, and goes to every partition of the windows.
    Notice(Notice),
}

impl Stored for Message {
    const FORMAT: u8 = 3;

    fn upgrade(format: u8, bytes: &[u8]) -> Option<Self> {
        let content = match format {
            1 => postcard::from_bytes(bytes).map(Content::Sample).ok()?,
            2 => postcard::from_bytes(bytes).ok()?,
            _ => return None,
        };
        Some(Self { feed: String::new(), content })
    }
}

pub(super) struct SumWindows<S> {
    rules: FeedRules,
    key: S,
    store: SumStore,
    /// A copy of the stored one of the store's feed, once that has been read.
    frontier: Option<Frontier>,
}

type Out<'a, K> = Context<'a, Windowed<K>, (Option<String>, Totals)>;

impl<S: Serde<Item: Clone>> SumWindows<S> {
    pub fn new(store: KeyValueStore<Vec<u8>, Vec<u8>>, key: S, rules: &FeedRules) -> Self {
        Self { rules: rules.clone(), key, store: SumStore::new(store), frontier: None }
    }

    fn add(
        &mut self,
        context: &mut Out<'_, S::Item>,
        frontier: &mut Frontier,
        at: Windowed<S::Item>,
        sample: Totals,
    ) -> Result<()> {
        let at =
            Windowed { key: self.key.encode_value("", &at.key).map_err(fault)?, window: at.window };
        let totals = match self.store.get(&at)? {
            Some(sum) => sum.totals.plus(sample),
            None if at.window.end > frontier.forgotten_until => sample,
            None => {
                count_dropped(context, WINDOW_DROPS, &self.store.feed);
                return Ok(());
            }
        };
        if at.window.end <= frontier.written_until {
            frontier.written_until = at.window.end - 1;
            self.store.put_frontier(frontier)?;
        }
        self.store.put(&at, Sum { totals, is_written: false })
    }

    fn hear(
        &mut self,
        context: &mut Out<'_, S::Item>,
        frontier: &mut Frontier,
        notice: Notice,
    ) -> Result<()> {
        frontier.hear(notice);
        // Behind a repartition there are as many tasks as before it.
        let due = frontier.due(context.task_count(), !self.store.feed.is_empty());
        for entry in self.store.ending(frontier.written_until, due.write_until)? {
            let (at, sum) = entry?;
            if !sum.is_written {
                self.store.put(&at, Sum { is_written: true, ..sum })?;
                let record = kstreams::RawRecord::new("", "", at.key, 0);
                let key = self.key.decode_value(&record).map_err(fault)?;
                // Dated by publishing, like the positions: retention would delete a replay's results.
                let (at, published) = (Windowed { key, window: at.window }, sum.totals.published);
                let feed = from_key(&self.store.feed).map(str::to_owned);
                context.forward(Record::new(at, (feed, sum.totals), published))?;
            }
        }
        for entry in self.store.ending(frontier.forgotten_until, due.forget_until)? {
            self.store.delete(&entry?.0)?;
        }
        frontier.written_until = frontier.written_until.max(due.write_until);
        frontier.forgotten_until = frontier.forgotten_until.max(due.forget_until);
        self.store.put_frontier(frontier)
    }
}

impl<S: Serde<Item: Clone>>
    Processor<Option<S::Item>, Message, Windowed<S::Item>, (Option<String>, Totals)>
    for SumWindows<S>
{
    fn process(
        &mut self,
        context: &mut Out<'_, S::Item>,
        record: Record<Option<S::Item>, Message>,
    ) -> Result<()> {
        let Message { feed, content } = record.value;
        if !is_same(&feed, &self.store.feed) {
            (self.store.feed, self.frontier) = (feed, None);
        }
        let mut frontier = self.frontier.take().map_or_else(|| self.store.open(), Ok)?;
        match (record.key, content) {
            (_, Content::Notice(notice)) => self.hear(context, &mut frontier, notice)?,
            (Some(key), Content::Sample(sample)) => {
                let settings = &self.rules.of(&self.store.feed).analytics;
                let at = Windowed { key, window: settings.window_of(record.timestamp) };
                self.add(context, &mut frontier, at, sample)?;
            }
            (None, Content::Sample(_)) => context.dead_letter("undecodable", "it has no key")?,
        }
        self.frontier = Some(frontier);
        Ok(())
    }
}

fn fault(cause: SerdeError) -> kstreams::Error {
    kstreams::Error::processor(cause)
}
