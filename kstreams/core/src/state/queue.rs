//! Entries inside a store that leave it in the order of their time, and can be added at any time.
//!
//! A key is `Q`, the time in 8 big-endian bytes, and a name that tells entries of one time apart.

use std::collections::BTreeSet;

use super::{SharedStore, Stored};
use crate::Result;

const PREFIX: u8 = b'Q';
const NAME_AT: usize = 9;
/// So many of the first keys are kept in memory, and most calls need no scan.
const FRONT: usize = 256;

/// Only one may be open on a store.
pub(crate) struct Queue {
    bytes: SharedStore,
    front: BTreeSet<Vec<u8>>,
    /// `front` has every key before this one. `None` if it has all.
    rest: Option<Vec<u8>>,
}

impl Queue {
    pub fn new(bytes: SharedStore) -> Self {
        Self { bytes, front: BTreeSet::new(), rest: Some(vec![PREFIX]) }
    }

    /// A time before 1970 counts as 0.
    pub fn push(&mut self, time: i64, name: &[u8], value: &[u8]) {
        let key = place(time, name);
        self.bytes.borrow_mut().put(&key, Some(value), time.max(0));
        if self.rest.as_ref().is_none_or(|rest| key < *rest) {
            self.front.insert(key);
            if self.front.len() > FRONT {
                self.rest = self.front.pop_last();
            }
        }
    }

    pub fn has(&self, time: i64, name: &[u8]) -> Result<bool> {
        Ok(self.bytes.borrow_mut().get(&place(time, name))?.is_some())
    }

    pub fn first_time(&mut self) -> Result<Option<i64>> {
        self.fill()?;
        Ok(self.front.first().and_then(|key| Some(i64::from_be_bytes(*key[1..].first_chunk()?))))
    }

    /// Takes the first entry, with its name as the key.
    pub fn pop(&mut self) -> Result<Option<Stored>> {
        self.fill()?;
        let (Some(key), mut bytes) = (self.front.pop_first(), self.bytes.borrow_mut()) else {
            return Ok(None);
        };
        let Some((value, timestamp)) = bytes.get(&key)? else { return Ok(None) };
        let entry = Stored { key: key[NAME_AT..].to_vec(), value: value.to_vec(), timestamp };
        bytes.put(&key, None, timestamp);
        Ok(Some(entry))
    }

    fn fill(&mut self) -> Result<()> {
        let Some(from) = self.rest.take_if(|_| self.front.is_empty()) else { return Ok(()) };
        self.bytes.borrow_mut().visit((&from, Some(&[PREFIX + 1])), false, |key, _, _| {
            self.front.insert(key.to_vec());
            self.front.len() <= FRONT
        })?;
        if self.front.len() > FRONT {
            self.rest = self.front.pop_last();
        }
        Ok(())
    }
}

fn place(time: i64, name: &[u8]) -> Vec<u8> {
    [&[PREFIX][..], &time.max(0).to_be_bytes(), name].concat()
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;
    use std::rc::Rc;

    use proptest::prelude::*;

    use super::*;
    use crate::state::{CachedStore, StoreSpec};

    proptest! {
        #![proptest_config(crate::seeded(8))]

        #[test]
        fn entries_leave_in_order_however_many_wait(
            steps in proptest::collection::vec((0..100u8, 0..500i64), 2000),
        ) {
            let store = CachedStore::detached(StoreSpec::in_memory("queue").into());
            let bytes = Rc::new(RefCell::new(store));
            let (mut queue, mut model) = (Queue::new(bytes.clone()), BTreeSet::new());
            let draining = std::iter::repeat_n((1, 0), 2000);
            for (number, (step, time)) in (0u32..).zip(steps.into_iter().chain(draining)) {
                let name = number.to_be_bytes().to_vec();
                match step {
                    0 => queue = Queue::new(bytes.clone()),
                    1..25 => {
                        prop_assert_eq!(queue.first_time().unwrap(), model.first().map(|(at, _)| *at));
                        let taken = queue.pop().unwrap().map(|it| (it.timestamp, it.value));
                        prop_assert_eq!(taken, model.pop_first());
                    }
                    _ => {
                        queue.push(time, &name, &name);
                        model.insert((time, name));
                    }
                }
            }
        }
    }
}
