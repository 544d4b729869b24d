//! The serdes that need no registry.

use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Place, Serde, SerdeError};
use crate::Headers;

type Result<T> = std::result::Result<T, SerdeError>;

/// Strings as UTF-8.
#[derive(Clone, Copy, Debug)]
pub struct Utf8;

impl Serde for Utf8 {
    type Item = String;

    fn serialize(&mut self, _: Place<'_>, item: &String, out: &mut Vec<u8>) -> Result<()> {
        out.extend_from_slice(item.as_bytes());
        Ok(())
    }

    fn deserialize(&mut self, _: Place<'_>, bytes: &[u8], _: &mut Headers) -> Result<String> {
        str::from_utf8(bytes).map(str::to_owned).map_err(SerdeError::invalid)
    }
}

/// Bytes as they are.
#[derive(Clone, Copy, Debug)]
pub struct Bytes;

impl Serde for Bytes {
    type Item = Vec<u8>;

    fn serialize(&mut self, _: Place<'_>, item: &Vec<u8>, out: &mut Vec<u8>) -> Result<()> {
        out.extend_from_slice(item);
        Ok(())
    }

    fn deserialize(&mut self, _: Place<'_>, bytes: &[u8], _: &mut Headers) -> Result<Vec<u8>> {
        Ok(bytes.to_vec())
    }
}

/// An `i64` as eight big-endian bytes.
#[derive(Clone, Copy, Debug)]
pub struct Long;

impl Serde for Long {
    type Item = i64;

    fn serialize(&mut self, _: Place<'_>, item: &i64, out: &mut Vec<u8>) -> Result<()> {
        out.extend_from_slice(&item.to_be_bytes());
        Ok(())
    }

    fn deserialize(&mut self, _: Place<'_>, bytes: &[u8], _: &mut Headers) -> Result<i64> {
        let wrong_size =
            |_| SerdeError::Invalid(format!("a long has 8 bytes, not {}", bytes.len()));
        bytes.try_into().map(i64::from_be_bytes).map_err(wrong_size)
    }
}

/// For a key or value that does not matter: reads anything as `()`, and writes null.
#[derive(Clone, Copy, Debug)]
pub struct Ignored;

impl Serde for Ignored {
    type Item = ();

    fn serialize(&mut self, _: Place<'_>, _: &(), _: &mut Vec<u8>) -> Result<()> {
        Ok(())
    }

    fn deserialize(&mut self, _: Place<'_>, _: &[u8], _: &mut Headers) -> Result<()> {
        Ok(())
    }

    fn null(&self) -> Option<()> {
        Some(())
    }

    fn is_null(&self, _: &()) -> bool {
        true
    }
}

/// Adds null, as `None`, to another serde: for null keys and tombstones.
#[derive(Clone, Copy, Debug)]
pub struct Nullable<S>(pub S);

impl<S: Serde> Serde for Nullable<S> {
    type Item = Option<S::Item>;

    fn serialize(&mut self, place: Place<'_>, item: &Self::Item, out: &mut Vec<u8>) -> Result<()> {
        item.as_ref().map_or(Ok(()), |item| self.0.serialize(place, item, out))
    }

    fn deserialize(
        &mut self,
        place: Place<'_>,
        bytes: &[u8],
        headers: &mut Headers,
    ) -> Result<Self::Item> {
        self.0.deserialize(place, bytes, headers).map(Some)
    }

    fn null(&self) -> Option<Self::Item> {
        Some(None)
    }

    fn is_null(&self, item: &Self::Item) -> bool {
        item.is_none()
    }
}

/// Declares a serde over every type that serde can convert. Deriving would demand that `T` has
/// each derived trait.
macro_rules! generic_format {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        pub struct $name<T>(PhantomData<fn() -> T>);

        impl<T> $name<T> {
            /// The serde for `T`.
            pub fn new() -> Self {
                Self(PhantomData)
            }
        }

        impl<T> Default for $name<T> {
            fn default() -> Self {
                Self::new()
            }
        }

        impl<T> Clone for $name<T> {
            fn clone(&self) -> Self {
                Self::new()
            }
        }
    };
}

generic_format! {
    /// Any serde type as JSON.
    Json
}

impl<T: Serialize + DeserializeOwned + 'static> Serde for Json<T> {
    type Item = T;

    fn serialize(&mut self, _: Place<'_>, item: &T, out: &mut Vec<u8>) -> Result<()> {
        serde_json::to_writer(out, item).map_err(SerdeError::invalid)
    }

    fn deserialize(&mut self, _: Place<'_>, bytes: &[u8], _: &mut Headers) -> Result<T> {
        serde_json::from_slice(bytes).map_err(SerdeError::invalid)
    }
}

generic_format! {
    /// Any serde type in the compact [postcard](https://docs.rs/postcard) format, which suits
    /// state. It stores no field names: to change the type later, make it an enum from the start
    /// and add a variant for each version.
    Postcard
}

impl<T: Serialize + DeserializeOwned + 'static> Serde for Postcard<T> {
    type Item = T;

    fn serialize(&mut self, _: Place<'_>, item: &T, out: &mut Vec<u8>) -> Result<()> {
        postcard::to_io(item, out).map(drop).map_err(SerdeError::invalid)
    }

    fn deserialize(&mut self, _: Place<'_>, bytes: &[u8], _: &mut Headers) -> Result<T> {
        postcard::from_bytes(bytes).map_err(SerdeError::invalid)
    }
}
