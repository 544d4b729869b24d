//! A byte string that sits in its owner when it is short, which saves a cache miss and memory.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::ops::Deref;

/// With its length and its tag, this makes 32 bytes.
const INLINE_BYTES: usize = 30;

/// Compares and hashes as a slice.
#[derive(Clone)]
pub(super) enum Compact {
    Inline(u8, [u8; INLINE_BYTES]),
    Heap(Vec<u8>),
}

impl Default for Compact {
    fn default() -> Self {
        Self::Inline(0, [0; INLINE_BYTES])
    }
}

impl Compact {
    pub fn new(bytes: &[u8]) -> Self {
        let mut inline = [0; INLINE_BYTES];
        let Some(start) = inline.get_mut(..bytes.len()) else { return Self::Heap(bytes.into()) };
        start.copy_from_slice(bytes);
        Self::Inline(bytes.len() as u8, inline)
    }

    /// Keeps its allocation if that suits, and leaves room if the bytes have grown.
    pub fn set(&mut self, bytes: &[u8]) {
        match self {
            Self::Heap(own) if bytes.len() > INLINE_BYTES.max(own.capacity() / 2) => {
                own.clear();
                own.reserve_exact(if bytes.len() > own.capacity() {
                    bytes.len() * 5 / 4
                } else {
                    0
                });
                own.extend_from_slice(bytes);
            }
            _ => *self = Self::new(bytes),
        }
    }

    /// With half as much again for the allocator: its size classes, the gaps that eviction leaves, and
    /// the freed pages that it has not yet given back.
    pub fn heap_bytes(&self) -> usize {
        match self {
            Self::Inline(..) => 0,
            Self::Heap(bytes) => bytes.capacity() * 3 / 2,
        }
    }
}

impl Deref for Compact {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Inline(length, bytes) => &bytes[..usize::from(*length)],
            Self::Heap(bytes) => bytes,
        }
    }
}

impl Borrow<[u8]> for Compact {
    fn borrow(&self) -> &[u8] {
        self
    }
}

impl Hash for Compact {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (**self).hash(state);
    }
}

impl PartialEq for Compact {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for Compact {}

impl PartialOrd for Compact {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Compact {
    fn cmp(&self, other: &Self) -> Ordering {
        (**self).cmp(other)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_of_any_length_come_back_and_only_long_ones_take_heap() {
        assert_eq!(size_of::<Option<Compact>>(), 32);
        for length in 0..40 {
            let bytes: Vec<u8> = (0..length).collect();
            let compact = Compact::new(&bytes);
            assert_eq!((&*compact, compact.heap_bytes() > 0), (&bytes[..], length > 30));
            let mut reused = Compact::new(&[9; 35]);
            reused.set(&bytes);
            assert_eq!((&*reused, reused.heap_bytes() > 0), (&bytes[..], length > 30));
        }
    }
}
