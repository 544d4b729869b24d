//! The stored form of most of the job's state: a format byte, then postcard.

use std::marker::PhantomData;

use kstreams::Headers;
use kstreams::serdes::{Place, Serde, SerdeError};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// A type that is kept in a store or a repartition topic.
pub(crate) trait Stored: Clone + Serialize + DeserializeOwned + 'static {
    const FORMAT: u8 = 1;

    /// Reads what an earlier release wrote.
    fn upgrade(_format: u8, _bytes: &[u8]) -> Option<Self> {
        None
    }

    fn to_bytes(&self, out: &mut Vec<u8>) -> Result<(), SerdeError> {
        out.push(Self::FORMAT);
        postcard::to_io(self, out).map(drop).map_err(SerdeError::invalid)
    }

    fn from_bytes(bytes: &[u8]) -> Result<Self, SerdeError> {
        let later = || SerdeError::invalid("the stored state is in a format of a later release");
        match bytes.split_first().ok_or_else(later)? {
            (&format, rest) if format == Self::FORMAT => {
                postcard::from_bytes(rest).map_err(SerdeError::invalid)
            }
            (&format, rest) => Self::upgrade(format, rest).ok_or_else(later),
        }
    }
}

#[derive(Clone)]
pub(crate) struct Versioned<T>(PhantomData<fn() -> T>);

impl<T> Versioned<T> {
    pub fn new() -> Self {
        Self(PhantomData)
    }
}

impl<T: Stored> Serde for Versioned<T> {
    type Item = T;

    fn serialize(&mut self, _: Place<'_>, item: &T, out: &mut Vec<u8>) -> Result<(), SerdeError> {
        item.to_bytes(out)
    }

    fn deserialize(
        &mut self,
        _: Place<'_>,
        bytes: &[u8],
        _: &mut Headers,
    ) -> Result<T, SerdeError> {
        T::from_bytes(bytes)
    }
}
