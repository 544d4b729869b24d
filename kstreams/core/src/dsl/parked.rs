//! What the operators that keep records in a store have in common.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::processor::{Context, Data, EventTime, Origin};
use crate::record::RecordView;
use crate::serdes::SerdeError;
use crate::state::{Store, StoreSpec};
use crate::{Error, Headers, Record, Result};

const FORMAT: u8 = 1;

/// The format byte, and then `item` in postcard.
pub(super) fn pack(item: &impl Serialize) -> Result<Vec<u8>> {
    postcard::to_extend(item, vec![FORMAT]).map_err(Error::processor)
}

/// Reads what was packed into `topic`.
pub(super) fn unpack<'a, T: Deserialize<'a>>(bytes: &'a [u8], topic: &str) -> Result<T> {
    let item = bytes.strip_prefix(&[FORMAT]).and_then(|rest| postcard::from_bytes(rest).ok());
    item.ok_or_else(|| Error::Serde {
        topic: topic.to_owned(),
        cause: SerdeError::invalid("it was written by another operator, or by a later release"),
    })
}

/// `store`, for an operator that lays it out in its own way and so shares it with nothing.
pub(super) fn private<K, V>(store: &Store<K, V>) -> Store<K, V> {
    let mut private = store.clone();
    private.spec = Arc::new(StoreSpec { time_to_live: None, ..StoreSpec::clone(&store.spec) });
    private
}

/// All of a record but its key and value.
#[derive(Serialize, Deserialize)]
pub(super) struct Envelope<'a> {
    pub timestamp: i64,
    #[serde(borrow)]
    headers: Vec<(&'a str, Option<&'a [u8]>)>,
    /// The topic, partition, offset and timestamp, for a dead letter further on.
    origin: Option<(&'a str, i32, i64, i64)>,
}

impl<'a> Envelope<'a> {
    pub fn new(timestamp: i64, headers: &'a Headers, origin: Option<Origin<'a>>) -> Self {
        let origin = origin.map(|it| (it.topic, it.partition, it.offset, it.timestamp));
        Self { timestamp, headers: headers.iter().collect(), origin }
    }

    /// Sends the record on. A dead letter for it would hold the bytes in `stored`.
    pub fn send<K: Data, V: Data>(
        &self,
        context: &mut Context<'_, K, V>,
        time: &EventTime,
        (key, value): (K, V),
        stored: RecordView<'_>,
    ) -> Result<()> {
        let owned = |&(name, value): &(&str, Option<&[u8]>)| (name.into(), value.map(Into::into));
        let headers: Headers = self.headers.iter().map(owned).collect();
        let origin = self.origin.map(|(topic, partition, offset, timestamp)| Origin {
            topic,
            partition,
            offset,
            timestamp,
        });
        let record = Record { key, value, timestamp: self.timestamp, headers: headers.clone() };
        let stored = RecordView { headers: &headers, source: origin.as_ref(), ..stored };
        time.forward(context, record, Some(&stored))
    }
}

/// Tells when an operator has had no record for a while, and none is on its way.
pub(super) struct Silence {
    timeout: Option<i64>,
    /// On the wall clock.
    since: Option<i64>,
}

impl Silence {
    pub fn new(timeout: Option<i64>) -> Self {
        Self { timeout, since: None }
    }

    pub fn interrupt(&mut self) {
        self.since = None;
    }

    pub fn has_lasted<K, V>(&mut self, context: &Context<'_, K, V>) -> bool {
        let (now, clock) = (context.wall_clock(), context.clock());
        let Some(timeout) = self.timeout else { return false };
        let end = self.since.get_or_insert(now).saturating_add(timeout);
        if now < end {
            clock.wake_by(end);
        }
        now >= end && clock.has_nothing_coming()
    }
}
