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
}

impl<T> Codec<T> {
    /// The bytes of `item`, or `None` if it is null.
    pub fn encode(&mut self, place: Place<'_>, item: &T) -> Result<Option<&[u8]>> {
        self.buffer.clear();
        match self.serde.write(place, item, &mut self.buffer) {
            Ok(written) => Ok(written.then_some(&self.buffer)),
            Err(cause) => Err(Error::Serde { topic: place.topic.to_owned(), cause }),
        }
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

trait ErasedSerde<T>: Send + Sync {
    fn write(&mut self, place: Place<'_>, item: &T, out: &mut Vec<u8>) -> Result<bool, SerdeError>;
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
    ) -> Result<bool, SerdeError> {
        if self.is_null(item) {
            return Ok(false);
        }
        self.serialize(place, item, out).map(|()| true)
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
