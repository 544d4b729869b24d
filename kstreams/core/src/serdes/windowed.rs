//! Windowed keys in Kafka Streams' wire form.

use std::time::Duration;

use super::{Place, Serde, SerdeError};
use crate::clock::millis;
use crate::{Headers, Window, Windowed};

/// A [`Windowed`] key as Java's `WindowedSerdes` write it: the key, then big-endian times.
#[derive(Clone, Debug)]
pub struct WindowedKey<S> {
    key: S,
    /// `None` for sessions, which also store their end.
    size: Option<i64>,
}

impl<S> WindowedKey<S> {
    /// For tumbling, hopping or sliding windows of this size: the key and the start.
    pub fn time(key: S, size: Duration) -> Self {
        Self { key, size: Some(millis(size)) }
    }

    /// For sessions: the key, the end and the start.
    pub fn session(key: S) -> Self {
        Self { key, size: None }
    }
}

impl<S: Serde> Serde for WindowedKey<S> {
    type Item = Windowed<S::Item>;

    fn serialize(
        &mut self,
        place: Place<'_>,
        item: &Self::Item,
        out: &mut Vec<u8>,
    ) -> Result<(), SerdeError> {
        self.key.serialize(place, &item.key, out)?;
        if self.size.is_none() {
            out.extend(item.window.end.to_be_bytes());
        }
        out.extend(item.window.start.to_be_bytes());
        Ok(())
    }

    fn deserialize(
        &mut self,
        place: Place<'_>,
        mut bytes: &[u8],
        headers: &mut Headers,
    ) -> Result<Self::Item, SerdeError> {
        let mut last_time = || {
            let (rest, time) = bytes
                .split_last_chunk()
                .ok_or(SerdeError::invalid("too short for a windowed key"))?;
            bytes = rest;
            Ok(i64::from_be_bytes(*time))
        };
        let start = last_time()?;
        let end = self.size.map_or_else(last_time, |size| Ok(start.saturating_add(size)))?;
        Ok(Windowed {
            key: self.key.deserialize(place, bytes, headers)?,
            window: Window { start, end },
        })
    }
}
