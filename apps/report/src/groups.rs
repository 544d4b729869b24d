//! Sums by key, with no allocation for a key that has been seen.

use std::ops::{Deref, DerefMut};

use indexmap::IndexMap;
use serde::{Serialize, Serializer};

/// No text has this byte.
const SEPARATOR: u8 = 0xff;

/// In the order in which they were first seen. It is serialized as a list of the values.
pub struct Groups<T> {
    values: IndexMap<Box<[u8]>, T, foldhash::fast::RandomState>,
    key: Vec<u8>,
}

impl<T> Default for Groups<T> {
    fn default() -> Self {
        Self { values: IndexMap::default(), key: Vec::new() }
    }
}

impl<T> Groups<T> {
    /// The place of a key's group, which `new` makes if there is none.
    #[inline]
    pub fn place(&mut self, key: &[&str], new: impl FnOnce() -> T) -> usize {
        let found = self.find(key);
        found.unwrap_or_else(|| self.values.insert_full(self.key[..].into(), new()).0)
    }

    #[inline]
    pub fn of(&mut self, key: &[&str], new: impl FnOnce() -> T) -> &mut T {
        let place = self.place(key, new);
        &mut self.values[place]
    }

    #[inline]
    pub fn find(&mut self, key: &[&str]) -> Option<usize> {
        self.key.clear();
        for part in key {
            self.key.extend_from_slice(part.as_bytes());
            self.key.push(SEPARATOR);
        }
        self.values.get_index_of(&self.key[..])
    }

    /// Keeps the `count` greatest, in that order.
    pub fn keep_greatest(&mut self, count: usize, size: impl Fn(&T) -> u64) {
        self.values.sort_by(|_, one, _, other| size(other).cmp(&size(one)));
        self.values.truncate(count);
    }
}

impl<T> Deref for Groups<T> {
    type Target = indexmap::map::Slice<Box<[u8]>, T>;

    fn deref(&self) -> &Self::Target {
        self.values.as_slice()
    }
}

impl<T> DerefMut for Groups<T> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        self.values.as_mut_slice()
    }
}

impl<T: Serialize> Serialize for Groups<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.values.values())
    }
}

/// Sums with what they are of: a route, a day or an hour.
#[derive(Serialize)]
pub struct Of<Key, Sums> {
    pub of: Key,
    #[serde(flatten)]
    pub sums: Sums,
}

/// Sums for each route, and for no route.
pub type ByRoute<Sums> = Groups<Of<Option<String>, Sums>>;

impl<Sums: Default> ByRoute<Sums> {
    #[inline]
    pub fn route(&mut self, id: Option<&str>) -> &mut Sums {
        let new = || Of { of: id.map(String::from), sums: Sums::default() };
        &mut self.of(id.as_slice(), new).sums
    }
}

/// Serializes a map as a list, with each key as text.
pub fn listed<'a, Key: ToString + 'a, Sums: Serialize + 'a, S: Serializer>(
    map: impl IntoIterator<Item = (&'a Key, &'a Sums)>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(map.into_iter().map(|(key, sums)| Of { of: key.to_string(), sums }))
}

/// The routes that serve a place.
#[derive(Default, Serialize)]
pub struct RouteList(Vec<String>);

impl RouteList {
    #[inline]
    pub fn add(&mut self, id: Option<&str>) {
        if let Some(id) = id.filter(|id| !self.0.iter().any(|known| known == id)) {
            self.0.push(id.into());
        }
    }
}
