//! Restores a long stretch of changelog past the cache. Records are only appended to a buffer, which
//! is sorted and handed to the database in one piece.

use super::{CachedStore, Checkpoint};
use crate::Result;

/// Changelog records that are on their way to one store. The store does not show them before
/// [`load`](Self::load), so it can be read and saved meanwhile, but not written.
pub(crate) struct Bulk {
    /// How far the store reaches with them.
    pub checkpoint: Checkpoint,
    /// Each key, followed by its value as the database holds it.
    bytes: Vec<u8>,
    changes: Vec<Change>,
}

struct Change {
    /// The first bytes in which the keys differ, so that sorting seldom has to look at a key.
    head: u64,
    start: usize,
    key_length: u32,
    /// Zero for a deletion.
    value_length: u32,
}

impl Change {
    fn key<'a>(&self, bytes: &'a [u8]) -> &'a [u8] {
        &bytes[self.start..][..self.key_length as usize]
    }

    fn value<'a>(&self, bytes: &'a [u8]) -> Option<&'a [u8]> {
        let start = self.start + self.key_length as usize;
        (self.value_length > 0).then(|| &bytes[start..][..self.value_length as usize])
    }
}

impl Bulk {
    /// For a store whose changes are all saved.
    pub fn new(checkpoint: Checkpoint) -> Self {
        Self { checkpoint, bytes: Vec::new(), changes: Vec::new() }
    }

    pub fn push(&mut self, key: &[u8], value: Option<&[u8]>, timestamp: i64) {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(key);
        if let Some(value) = value {
            self.bytes.extend_from_slice(&timestamp.to_be_bytes());
            self.bytes.extend_from_slice(value);
        }
        let value_length = (self.bytes.len() - start - key.len()) as u32;
        self.changes.push(Change { head: 0, start, key_length: key.len() as u32, value_length });
    }

    pub fn bytes(&self) -> usize {
        self.bytes.len() + self.changes.len() * size_of::<Change>()
    }

    /// Writes the last change of each key, with the checkpoint. After an error the store must be
    /// dropped.
    pub fn load(&mut self, store: &mut CachedStore) -> Result<()> {
        let (bytes, mut changes) =
            (std::mem::take(&mut self.bytes), std::mem::take(&mut self.changes));
        sort(&mut changes, &bytes);
        changes.dedup_by(|a, b| a.head == b.head && a.key(&bytes) == b.key(&bytes));
        let (database, checkpoint) =
            (store.database.clone(), postcard::to_stdvec(&self.checkpoint));
        database.load(&mut |put| {
            // Its key starts with a zero byte, which no store's name does.
            put(&store.checkpoint_key(), checkpoint.as_deref().ok());
            for change in &changes {
                store.point_at(change.key(&bytes));
                put(&store.backing_key, change.value(&bytes));
            }
        })?;
        store.roll_back()
    }
}

/// By key, and the latest change of a key first.
fn sort(changes: &mut [Change], bytes: &[u8]) {
    let Some(first) = changes.first().map(|change| change.key(bytes)) else { return };
    let shared = changes.iter().fold(first.len(), |shared, change| {
        first[..shared].iter().zip(change.key(bytes)).take_while(|(a, b)| a == b).count()
    });
    for change in changes.iter_mut() {
        let (rest, mut head) = (&change.key(bytes)[shared..], [0; size_of::<u64>()]);
        let length = rest.len().min(head.len());
        head[..length].copy_from_slice(&rest[..length]);
        change.head = u64::from_be_bytes(head);
    }
    // An empty key's deletion takes no bytes, so two changes can have one start.
    changes.reverse();
    changes.sort_by(|a, b| a.head.cmp(&b.head).then_with(|| a.key(bytes).cmp(b.key(bytes))));
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::sync::Arc;

    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::Config;
    use crate::state::{KeyRange, StateDirectory, StoreSet, StoreSpec, engines};

    type Record = (Vec<u8>, Option<Vec<u8>>);

    /// Keys with a long common start, and often equal in the eight bytes after it.
    fn batches() -> impl Strategy<Value = Vec<Vec<Record>>> {
        let parts = vec(proptest::sample::select(vec![&[0][..], &[255], &[7; 9]]), 0..4);
        let record = (parts.prop_map(|it| it.concat()), proptest::option::of(vec(0..9u8, 0..2)));
        let batch = (any::<bool>(), vec(record, 0..40)).prop_map(|(is_prefixed, mut records)| {
            for (key, _) in records.iter_mut().filter(|_| is_prefixed) {
                key.splice(0..0, [7; 9]);
            }
            records
        });
        vec(batch, 1..4)
    }

    proptest! {
        #![proptest_config(crate::seeded(40))]

        #[test]
        fn loads_leave_what_the_records_would_one_by_one(batches in batches(), place in 0..=engines().len()) {
            let folder = tempfile::tempdir().unwrap();
            let config = Config { engine: engines().into_iter().nth(place), ..Config::new("app", folder.path()) };
            let directory = StateDirectory::lock(&config).unwrap();
            let specs = [Arc::new(StoreSpec { persistent: config.engine.is_some(), ..StoreSpec::in_memory("a") })];
            let set = StoreSet::open(&directory, "t", &specs).unwrap();
            let store = set.find("a").unwrap();
            store.borrow_mut().restore(&[0], Some(b"earlier"), 0);
            set.save().unwrap();
            let mut model = BTreeMap::from([(vec![0], (b"earlier".to_vec(), 0))]);
            let mut bulk = Bulk::new(Checkpoint { topic_id: 1, offset: 0, complete_at: 0 });
            for batch in batches {
                for (key, value) in batch {
                    bulk.checkpoint.offset += 1;
                    bulk.push(&key, value.as_deref(), bulk.checkpoint.offset);
                    match value {
                        Some(value) => model.insert(key, (value, bulk.checkpoint.offset)),
                        None => model.remove(&key),
                    };
                }
                let store = &mut *store.borrow_mut();
                bulk.load(store).unwrap();
                let found = store.page(&KeyRange::default(), false, 1000).unwrap().into_iter();
                prop_assert_eq!(&BTreeMap::from_iter(found.map(|it| (it.key, (it.value, it.timestamp)))), &model);
                prop_assert_eq!(store.get(&[0]).unwrap().map(|it| it.1), model.get(&[0][..]).map(|it| it.1));
                prop_assert_eq!(store.checkpoint.unwrap().offset, bulk.checkpoint.offset);
            }
        }
    }
}
