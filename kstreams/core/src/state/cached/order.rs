//! Reading a store in key order: what the database has, with the cache's changes laid over it.

use std::collections::BTreeMap;
use std::ops::Bound;

use super::{CachedStore, Entry, split_value};
use crate::Result;
use crate::state::Timeline;
use crate::state::compact::Compact;
use crate::state::scan::{KeyRange, Stored};

/// The cached entries that a scan has to know of, by key, with their places in the cache.
pub(super) struct Order {
    places: BTreeMap<Compact, usize>,
    /// Most stores of windows are scanned only through their index of times.
    has_only_indexes: bool,
}

impl Order {
    pub fn set(&mut self, key: &[u8], place: Option<usize>) {
        match place {
            _ if self.has_only_indexes && !Timeline::is_index(key) => None,
            Some(place) => self.places.insert(Compact::new(key), place),
            None => self.places.remove(key),
        };
    }
}

impl Entry {
    /// Whether a scan would go wrong without it.
    pub(super) fn is_ordered(&self, is_whole: bool) -> bool {
        match is_whole {
            true => self.value.is_some(),
            false => self.is_unsaved && (self.value.is_some() || self.may_be_saved),
        }
    }
}

impl CachedStore {
    /// Up to `limit` entries from one end of `range`.
    pub(in crate::state) fn page(
        &mut self,
        range: &KeyRange,
        reverse: bool,
        limit: usize,
    ) -> Result<Vec<Stored>> {
        let mut page = Vec::new();
        self.visit((&range.from, range.to.as_deref()), reverse, |key, value, timestamp| {
            page.push(Stored { key: key.to_vec(), value: value.to_vec(), timestamp });
            page.len() < limit
        })?;
        Ok(page)
    }

    /// Gives `visit` each key from `from` up to `to`, with its value and timestamp, for as long as
    /// it says to go on.
    pub(in crate::state) fn visit(
        &mut self,
        (from, to): (&[u8], Option<&[u8]>),
        reverse: bool,
        mut visit: impl FnMut(&[u8], &[u8], i64) -> bool,
    ) -> Result<()> {
        if to.is_some_and(|to| to <= from) {
            return Ok(());
        }
        self.put_in_order(self.spec.is_timed && Timeline::is_within_index(from, to));
        let Some(Order { places, .. }) = &self.order else { return Ok(()) };
        let bounds = (Bound::Included(from), to.map_or(Bound::Unbounded, Bound::Excluded));
        let mut places = places.range::<[u8], _>(bounds);
        let cached =
            std::iter::from_fn(|| if reverse { places.next_back() } else { places.next() });
        let mut cached = cached.map(|(key, &place)| (&key[..], &self.entries[place])).peekable();
        let mut goes_on = true;
        if !self.is_whole {
            let ([from, to], prefix) = (self.backing_range(from, to), self.spec.name.len() + 1);
            self.database.scan(&from, &to, reverse, &mut |key, saved| {
                let (key, mut is_replaced) = (&key[prefix..], false);
                let comes_first = |other: &[u8]| if reverse { other >= key } else { other <= key };
                while goes_on && let Some((other, entry)) = cached.next_if(|it| comes_first(it.0)) {
                    is_replaced = other == key;
                    goes_on =
                        entry.value.as_ref().is_none_or(|it| visit(other, it, entry.timestamp));
                }
                if goes_on && !is_replaced {
                    goes_on = split_value(saved).is_none_or(|(at, value)| visit(key, value, at));
                }
                goes_on
            })?;
        }
        while goes_on && let Some((key, entry)) = cached.next() {
            goes_on = entry.value.as_ref().is_none_or(|value| visit(key, value, entry.timestamp));
        }
        Ok(())
    }

    fn put_in_order(&mut self, has_only_indexes: bool) {
        if self.order.as_ref().is_some_and(|order| has_only_indexes || !order.has_only_indexes) {
            return;
        }
        let listed = |place: usize| {
            let entry = self.entries.get(place)?;
            let is_needed = !has_only_indexes || Timeline::is_index(&entry.key);
            (is_needed && entry.is_ordered(self.is_whole)).then(|| (entry.key.clone(), place))
        };
        let places = match self.is_whole {
            true => (0..self.entries.places()).filter_map(listed).collect(),
            false => self.unsaved.iter().filter_map(listed).collect(),
        };
        self.order = Some(Order { places, has_only_indexes });
    }
}
