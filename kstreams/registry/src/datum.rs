//! Avro's binary encoding for a type whose fields are known at compile time, with no schema to
//! walk and no field names to match.

/// A value that writes and reads itself as Avro. [`avro_datum!`](crate::avro_datum) implements it
/// for a struct. An `Option<T>` is the union `["null", T]`, in that order.
pub trait Datum: Sized {
    /// Appends the value.
    fn write(&self, out: &mut Vec<u8>);

    /// Takes a value off the front of `bytes`, or gives `None` if they hold none.
    fn read(bytes: &mut &[u8]) -> Option<Self>;
}

/// A [`Datum`]'s two functions, for [`AvroRecord::DIRECT`](super::AvroRecord::DIRECT).
pub struct Direct<T> {
    pub(super) write: fn(&T, &mut Vec<u8>),
    pub(super) read: fn(&mut &[u8]) -> Option<T>,
}

impl<T: Datum> Direct<T> {
    /// Those of `T`.
    pub const CODEC: Option<Self> = Some(Self { write: T::write, read: T::read });
}

impl<T> Clone for Direct<T> {
    fn clone(&self) -> Self {
        Self { ..*self }
    }
}

/// Implements [`Datum`](crate::Datum) for a struct, given its fields in schema order.
/// [`Avro::new`](crate::Avro::new) tries it on data made from the schema. If it departs from
/// that, the serde logs a warning and goes by field names, which is slower.
///
/// ```
/// use kstreams::serdes::{Avro, AvroRecord, Direct, Registry, Serde};
///
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct Reading {
///     sensor: String,
///     level: Option<i32>,
/// }
///
/// kstreams::avro_datum!(Reading { sensor, level });
///
/// impl AvroRecord for Reading {
///     const SCHEMA: &str = r#"{"type": "record", "name": "Reading", "fields": [
///         {"name": "sensor", "type": "string"}, {"name": "level", "type": ["null", "int"]}]}"#;
///     const DIRECT: Option<Direct<Self>> = Direct::CODEC;
/// }
///
/// let reading = Reading { sensor: "a".into(), level: Some(-2) };
/// let bytes = Avro::new(&Registry::in_memory()).encode_value("readings", &reading)?;
/// assert_eq!(bytes[5..], [2, b'a', 2, 3]);
/// # Ok::<(), kstreams::serdes::SerdeError>(())
/// ```
#[macro_export]
macro_rules! avro_datum {
    ($name:ty { $($field:ident),+ $(,)? }) => {
        impl $crate::Datum for $name {
            #[inline]
            fn write(&self, out: &mut Vec<u8>) {
                $($crate::Datum::write(&self.$field, out);)+
            }

            #[inline]
            fn read(bytes: &mut &[u8]) -> Option<Self> {
                Some(Self { $($field: $crate::Datum::read(bytes)?),+ })
            }
        }
    };
}

impl Datum for i64 {
    #[inline]
    fn write(&self, out: &mut Vec<u8>) {
        let mut zigzag = ((self << 1) ^ (self >> 63)) as u64;
        while zigzag >= 0x80 {
            out.push(zigzag as u8 | 0x80);
            zigzag >>= 7;
        }
        out.push(zigzag as u8);
    }

    #[inline]
    fn read(bytes: &mut &[u8]) -> Option<Self> {
        let mut zigzag = 0u64;
        for shift in (0..64).step_by(7) {
            let byte = *bytes.split_off_first()?;
            zigzag |= u64::from(byte & 0x7f) << shift;
            if shift == 63 && byte > 1 {
                return None;
            }
            if byte < 0x80 {
                return Some((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
            }
        }
        None
    }
}

impl Datum for i32 {
    #[inline]
    fn write(&self, out: &mut Vec<u8>) {
        i64::from(*self).write(out);
    }

    #[inline]
    fn read(bytes: &mut &[u8]) -> Option<Self> {
        i64::read(bytes)?.try_into().ok()
    }
}

impl Datum for bool {
    #[inline]
    fn write(&self, out: &mut Vec<u8>) {
        out.push(u8::from(*self));
    }

    #[inline]
    fn read(bytes: &mut &[u8]) -> Option<Self> {
        [false, true].get(usize::from(*bytes.split_off_first()?)).copied()
    }
}

impl Datum for f64 {
    #[inline]
    fn write(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.to_le_bytes());
    }

    #[inline]
    fn read(bytes: &mut &[u8]) -> Option<Self> {
        Some(Self::from_le_bytes(bytes.split_off(..8)?.try_into().ok()?))
    }
}

impl Datum for String {
    #[inline]
    fn write(&self, out: &mut Vec<u8>) {
        (self.len() as i64).write(out);
        out.extend_from_slice(self.as_bytes());
    }

    #[inline]
    fn read(bytes: &mut &[u8]) -> Option<Self> {
        let length = usize::try_from(i64::read(bytes)?).ok()?;
        str::from_utf8(bytes.split_off(..length)?).ok().map(str::to_owned)
    }
}

impl<T: Datum> Datum for Option<T> {
    #[inline]
    fn write(&self, out: &mut Vec<u8>) {
        i64::from(self.is_some()).write(out);
        if let Some(value) = self {
            value.write(out);
        }
    }

    #[inline]
    fn read(bytes: &mut &[u8]) -> Option<Self> {
        match i64::read(bytes)? {
            0 => Some(None),
            1 => T::read(bytes).map(Some),
            _ => None,
        }
    }
}

/// An array. One that is long or comes in several blocks is left to serde, which has the limits.
impl<T: Datum> Datum for Vec<T> {
    fn write(&self, out: &mut Vec<u8>) {
        if !self.is_empty() {
            (self.len() as i64).write(out);
            self.iter().for_each(|item| item.write(out));
        }
        out.push(0);
    }

    fn read(bytes: &mut &[u8]) -> Option<Self> {
        let count = u16::try_from(i64::read(bytes)?).ok()?;
        let items = (0..count).map(|_| T::read(bytes)).collect::<Option<Self>>()?;
        (count == 0 || i64::read(bytes)? == 0).then_some(items)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_of_more_than_64_bits_is_refused_and_not_cut_down() {
        let read = |last: u8| i64::read(&mut &[&[0xff; 9][..], &[last]].concat()[..]);
        assert_eq!([read(1), read(2), read(0x7f)], [Some(i64::MIN), None, None]);
    }
}
