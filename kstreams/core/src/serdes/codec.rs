//! A serde with its type erased and an output buffer that is reused, so that public types need
//! only name the item.

use super::{Place, Serde, SerdeError};
use crate::{Error, Headers, Result};

pub(crate) struct Codec<T> {
    serde: Box<dyn ErasedSerde<T>>,
    buffer: Vec<u8>,
}

impl<T: 'static> Codec<T> {
    pub fn new(serde: impl Serde<Item = T>) -> Self {
        Self { serde: Box::new(serde), buffer: Vec::new() }
    }

    /// The same format, with `None` for a null.
    pub fn optional(&self) -> Codec<Option<T>> {
        Codec::new(Optional(self.clone()))
    }
}

impl<T> Codec<T> {
    /// The bytes of `item`, or `None` if it is null.
    pub fn encode(&mut self, place: Place<'_>, item: &T) -> Result<Option<&[u8]>> {
        self.try_encode(place, item)
            .map_err(|cause| Error::Serde { topic: place.topic.to_owned(), cause })
    }

    pub fn try_encode(&mut self, place: Place<'_>, item: &T) -> Result<Option<&[u8]>, SerdeError> {
        if self.is_null(item) {
            return Ok(None);
        }
        self.buffer.clear();
        self.serde.write(place, item, &mut self.buffer)?;
        Ok(Some(&self.buffer))
    }

    pub fn is_null(&self, item: &T) -> bool {
        self.serde.writes_null(item)
    }

    /// Reads input, where the caller decides what a failure means.
    pub fn decode_input(
        &mut self,
        place: Place<'_>,
        bytes: Option<&[u8]>,
        headers: &mut Headers,
    ) -> Result<T, SerdeError> {
        self.serde.read(place, bytes, headers)
    }

    /// Reads what the application wrote itself.
    pub fn decode(&mut self, place: Place<'_>, bytes: Option<&[u8]>) -> Result<T> {
        self.decode_input(place, bytes, &mut Headers::default())
            .map_err(|cause| Error::Serde { topic: place.topic.to_owned(), cause })
    }
}

impl<T> Clone for Codec<T> {
    fn clone(&self) -> Self {
        Self { serde: self.serde.duplicate(), buffer: Vec::new() }
    }
}

struct Optional<T>(Codec<T>);

impl<T> Clone for Optional<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: 'static> Serde for Optional<T> {
    type Item = Option<T>;

    fn serialize(
        &mut self,
        place: Place<'_>,
        item: &Option<T>,
        out: &mut Vec<u8>,
    ) -> Result<(), SerdeError> {
        item.as_ref().map_or(Ok(()), |item| self.0.serde.write(place, item, out))
    }

    fn deserialize(
        &mut self,
        place: Place<'_>,
        bytes: &[u8],
        headers: &mut Headers,
    ) -> Result<Option<T>, SerdeError> {
        self.0.decode_input(place, Some(bytes), headers).map(Some)
    }

    fn null(&self) -> Option<Option<T>> {
        Some(None)
    }

    fn is_null(&self, item: &Option<T>) -> bool {
        item.as_ref().is_none_or(|item| self.0.is_null(item))
    }
}

trait ErasedSerde<T>: Send + Sync {
    fn write(&mut self, place: Place<'_>, item: &T, out: &mut Vec<u8>) -> Result<(), SerdeError>;
    fn writes_null(&self, item: &T) -> bool;
    fn read(
        &mut self,
        place: Place<'_>,
        bytes: Option<&[u8]>,
        headers: &mut Headers,
    ) -> Result<T, SerdeError>;
    fn duplicate(&self) -> Box<dyn ErasedSerde<T>>;
}

impl<S: Serde> ErasedSerde<S::Item> for S {
    fn write(
        &mut self,
        place: Place<'_>,
        item: &S::Item,
        out: &mut Vec<u8>,
    ) -> Result<(), SerdeError> {
        self.serialize(place, item, out)
    }

    fn writes_null(&self, item: &S::Item) -> bool {
        self.is_null(item)
    }

    fn read(
        &mut self,
        place: Place<'_>,
        bytes: Option<&[u8]>,
        headers: &mut Headers,
    ) -> Result<S::Item, SerdeError> {
        match bytes {
            Some(bytes) => self.deserialize(place, bytes, headers),
            None => self.null().ok_or_else(|| place.unexpected_null()),
        }
    }

    fn duplicate(&self) -> Box<dyn ErasedSerde<S::Item>> {
        Box::new(self.clone())
    }
}
