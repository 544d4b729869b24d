//! The updates that wait, by key. In the store, each is an [`Update`] under `U` and its key.

use serde::{Deserialize, Serialize};

use crate::dsl::parked::{Envelope, pack, unpack};
use crate::dsl::rows::Change;
use crate::processor::{Context, Data, EventTime, Origin, Setup};
use crate::serdes::{Codec, Place};
use crate::state::{SharedStore, Store};
use crate::{Record, Result};

const PREFIX: u8 = b'U';

/// `None` for no row, and `Some(None)` for a null value.
type Row<'a> = Option<Option<&'a [u8]>>;

#[derive(Serialize, Deserialize)]
struct Update<'a> {
    /// The timestamp of the key's first waiting update.
    since: i64,
    /// What the nodes downstream last saw, however many updates have come since.
    #[serde(borrow)]
    old: Row<'a>,
    new: Row<'a>,
    envelope: Envelope<'a>,
}

/// What a new update did to the buffer.
pub(super) struct Added<'a> {
    pub key: &'a [u8],
    pub since: i64,
    pub size: u64,
    /// The size of the update that it replaced.
    pub replaced: Option<u64>,
}

pub(super) struct Buffer<K, V> {
    pub bytes: SharedStore,
    pub changelog: String,
    key: Codec<K>,
    old: Codec<V>,
    new: Codec<V>,
    /// The store's key for the update in hand.
    place: Vec<u8>,
}

impl<K: Data, V: Data> Buffer<K, V> {
    pub fn new(setup: &mut Setup<'_>, store: &Store<K, V>) -> Self {
        let (bytes, _) = setup.bytes(&store.spec);
        let changelog = bytes.borrow().changelog.clone();
        let (key, old, new) = (store.key.clone(), store.value.clone(), store.value.clone());
        Self { bytes, changelog, key, old, new, place: vec![PREFIX] }
    }

    /// If an update of `key` waits, the row before it.
    pub fn last_passed_on(&mut self, key: &K) -> Result<Option<Option<V>>> {
        if self.key.is_null(key) {
            return Ok(None);
        }
        self.point_at(key)?;
        let mut bytes = self.bytes.borrow_mut();
        let Some((packed, _)) = bytes.get(&self.place)? else { return Ok(None) };
        let update: Update<'_> = unpack(packed, &self.changelog)?;
        decode(&mut self.old, &self.changelog, update.old).map(Some)
    }

    pub fn add(
        &mut self,
        record: &Record<K, Change<V>>,
        origin: Option<Origin<'_>>,
    ) -> Result<Added<'_>> {
        self.point_at(&record.key)?;
        let (mut bytes, at) = (self.bytes.borrow_mut(), Place::value(&self.changelog));
        let earlier = bytes.get(&self.place)?.map(|(packed, _)| packed);
        let size = |packed: &[u8]| (self.place.len() + packed.len()) as u64;
        let replaced = earlier.map(size);
        let Change { old, new } = &record.value;
        let (since, old) = match earlier.map(|it| unpack(it, &self.changelog)).transpose()? {
            Some(Update { since, old, .. }) => (since, old),
            None => {
                (record.timestamp, old.as_ref().map(|old| self.old.encode(at, old)).transpose()?)
            }
        };
        let packed = pack(&Update {
            since,
            old,
            new: new.as_ref().map(|new| self.new.encode(at, new)).transpose()?,
            envelope: Envelope::new(record.timestamp, &record.headers, origin),
        })?;
        bytes.put(&self.place, Some(&packed), record.timestamp);
        Ok(Added { key: &self.place[1..], since, size: size(&packed), replaced })
    }

    /// Passes on the update with this serialized key, and gives its size.
    pub fn send(
        &mut self,
        context: &mut Context<'_, K, Change<V>>,
        time: &EventTime,
        key: &[u8],
    ) -> Result<u64> {
        let (place, changelog) = ([&[PREFIX], key].concat(), &self.changelog);
        let packed = self.bytes.borrow_mut().get(&place)?.map(|(packed, _)| packed.to_vec());
        let Some(packed) = packed else { return Ok(0) };
        let Update { old, new, envelope, .. } = unpack(&packed, changelog)?;
        self.bytes.borrow_mut().put(&place, None, envelope.timestamp);
        let change = Change {
            old: decode(&mut self.old, changelog, old)?,
            new: decode(&mut self.new, changelog, new)?,
        };
        let stored = context.stored(changelog, (Some(key), new.flatten()), envelope.timestamp);
        let key = self.key.decode(Place::key(changelog), Some(key))?;
        envelope.send(context, time, (key, change), stored)?;
        Ok((place.len() + packed.len()) as u64)
    }

    fn point_at(&mut self, key: &K) -> Result<()> {
        self.place.truncate(1);
        self.place.extend(self.key.encode(Place::key(&self.changelog), key)?.unwrap_or_default());
        Ok(())
    }
}

fn decode<V>(codec: &mut Codec<V>, changelog: &str, row: Row<'_>) -> Result<Option<V>> {
    row.map(|bytes| codec.decode(Place::value(changelog), bytes)).transpose()
}
