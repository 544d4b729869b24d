//! Ordered reading of a store, a page at a time, so that a scan of any size takes little memory and
//! the store can be changed meanwhile.

use super::CachedStore;
use crate::Result;

const FIRST_PAGE: usize = 16;
const LARGEST_PAGE: usize = 512;

pub(crate) struct Stored {
    pub key: Vec<u8>,
    pub value: Vec<u8>,
    pub timestamp: i64,
}

/// The keys from `from` up to but not including `to`.
#[derive(Clone, Debug, Default)]
pub(crate) struct KeyRange {
    pub from: Vec<u8>,
    pub to: Option<Vec<u8>>,
}

impl KeyRange {
    pub fn prefix(prefix: &[u8]) -> Self {
        let to = prefix.iter().rposition(|&byte| byte != u8::MAX).map(|last| {
            let mut to = prefix[..=last].to_vec();
            to[last] += 1;
            to
        });
        Self { from: prefix.to_vec(), to }
    }

    /// The smallest key that is greater than `key`.
    pub fn successor(key: &[u8]) -> Vec<u8> {
        [key, &[0]].concat()
    }
}

pub(crate) struct Scan {
    /// What is left after the current page.
    rest: Option<KeyRange>,
    reverse: bool,
    page: std::vec::IntoIter<Stored>,
    page_size: usize,
}

impl Scan {
    pub fn new(range: KeyRange) -> Self {
        Self { rest: Some(range), reverse: false, page: Default::default(), page_size: FIRST_PAGE }
    }

    /// Only before the first entry is read.
    pub fn reversed(self) -> Self {
        Self { reverse: !self.reverse, ..self }
    }

    pub fn next(&mut self, store: &mut CachedStore) -> Result<Option<Stored>> {
        if self.page.len() == 0
            && let Some(mut range) = self.rest.take()
        {
            let page = store.page(&range, self.reverse, self.page_size)?;
            if let Some(last) = page.get(self.page_size - 1) {
                match self.reverse {
                    true => range.to = Some(last.key.clone()),
                    false => range.from = KeyRange::successor(&last.key),
                }
                self.rest = Some(range);
            }
            self.page_size = (self.page_size * 4).min(LARGEST_PAGE);
            self.page = page.into_iter();
        }
        Ok(self.page.next())
    }
}
