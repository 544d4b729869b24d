//! Avro in the Confluent frame.
//!
//! Bytes go straight to and from the Rust type. The registry is asked once for each schema.

mod derived;
mod own;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use serde::Serialize;
use serde::de::{DeserializeOwned, DeserializeSeed};

use super::agreement::agrees;
use super::frame::{Recent, unframe, write_id};
use super::registry::SchemaId;
use super::resolution::Resolution;
use super::schema::Schema;
use super::{Direct, MAX_CAUSE_CHARS, Registry, SubjectNaming};
use kstreams_core::serdes::{Place, Serde, SerdeError};
use kstreams_core::{Error, Headers, RawRecord};
pub use own::AvroReference;
use own::Own;

/// A type with an Avro schema.
pub trait AvroRecord: Serialize + DeserializeOwned + 'static {
    /// The schema that it is written with, as JSON.
    const SCHEMA: &str;

    /// The types that `SCHEMA` uses by name without defining them. Each is registered under a subject
    /// of its own, and the schema refers to it.
    const REFERENCES: &[AvroReference] = &[];

    /// A quicker way than serde's to write it, and to read data of exactly this schema. See
    /// [`avro_datum!`](crate::avro_datum).
    const DIRECT: Option<Direct<Self>> = None;
}

/// Avro with a schema registry. The schema is registered at the first write, under `<topic>-key`
/// or `<topic>-value` unless [`subject_naming`](Self::subject_naming) says otherwise.
///
/// Data is read with the schema that wrote it, and resolved against `T`'s as Avro specifies:
/// defaults, aliases, promotion and unions. What that refuses is matched to `T` by field name, so
/// `#[serde(default)]` and `#[serde(alias)]` work too, and a missing `Option` is `None`.
///
/// ```
/// use kstreams::RawRecord;
/// use kstreams::serdes::{Avro, AvroRecord, Registry, Serde};
///
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct Reading {
///     celsius: f64,
/// }
///
/// impl AvroRecord for Reading {
///     const SCHEMA: &str = r#"{"type": "record", "name": "Reading",
///         "fields": [{"name": "celsius", "type": "double"}]}"#;
/// }
///
/// let mut serde = Avro::<Reading>::new(&Registry::in_memory());
/// let bytes = serde.encode_value("readings", &Reading { celsius: 21.5 })?;
/// let record = RawRecord::new("readings", "attic", bytes, 0);
/// assert_eq!(serde.decode_value(&record)?.celsius, 21.5);
/// # Ok::<(), kstreams::serdes::SerdeError>(())
/// ```
pub struct Avro<T> {
    link: Link,
    ids: Recent<(), u32>,
    /// A topic can mix schemas, and pairing one with the reader's takes far longer than a record.
    writers: Recent<SchemaId, Writer>,
    direct: Option<Direct<T>>,
}

#[derive(Clone)]
struct Link {
    registry: Registry,
    /// Or why it cannot write.
    own: Result<Arc<Own>, SerdeError>,
    naming: SubjectNaming,
}

struct Writer {
    schema: Arc<Schema>,
    is_own: bool,
    resolution: Option<Box<Resolution>>,
}

impl<T: AvroRecord> Avro<T> {
    /// The serde for `T`.
    pub fn new(registry: &Registry) -> Self {
        let own = Own::new(T::SCHEMA, T::REFERENCES);
        let direct = T::DIRECT.filter(|it| own.as_ref().is_ok_and(|own| agrees(it, &own.schema)));
        if T::DIRECT.is_some() && direct.is_none() {
            tracing::warn!(
                "the direct codec of {} is not used, since it does not follow the schema; give \
                 avro_datum! the fields in the schema's order and with its types",
                std::any::type_name::<T>()
            );
        }
        let own =
            own.map_err(|cause| format!("not a usable Avro schema: {cause:.MAX_CAUSE_CHARS$}"));
        Self::with_schema(registry, own, direct)
    }
}

impl<T: apache_avro::AvroSchema + Serialize + DeserializeOwned> Avro<T> {
    /// The serde for `T`, with the schema that `apache-avro` derives from it. It fails for a type
    /// that Avro has no form for, such as a tuple.
    ///
    /// ```
    /// use kstreams::serdes::{Avro, Registry, Serde};
    ///
    /// #[derive(serde::Serialize, serde::Deserialize, apache_avro::AvroSchema)]
    /// struct Reading {
    ///     sensor: String,
    ///     level: Option<u64>,
    /// }
    ///
    /// let mut serde = Avro::<Reading>::derived(&Registry::in_memory())?;
    /// let bytes = serde.encode_value("readings", &Reading { sensor: "a".into(), level: Some(2) })?;
    /// assert_eq!(bytes[5..], [2, b'a', 2, 4]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn derived(registry: &Registry) -> kstreams_core::Result<Self> {
        let own = derived::portable(&T::get_schema()).and_then(|text| Own::new(&text, &[]));
        let own = own.map_err(|cause| {
            Error::Config(format!("no Avro schema for {}: {cause}", std::any::type_name::<T>()))
        })?;
        Ok(Self::with_schema(registry, Ok(own), None))
    }
}

impl Avro<serde_json::Value> {
    /// Reads data of any schema as JSON. It cannot write.
    pub fn any(registry: &Registry) -> Self {
        Self::with_schema(registry, Err("this serde only reads".into()), None)
    }

    /// Appends the value of `record` to `out` as JSON text, with no tree in between. After an error,
    /// `out` may hold a part of it.
    pub fn write_json(&mut self, record: &RawRecord, out: &mut Vec<u8>) -> Result<(), SerdeError> {
        self.read_with(record, AsJson(out))
    }

    /// Hands the value of `record` to `seed` as its writer's schema describes it, with no tree in
    /// between.
    pub fn read_with<V>(
        &mut self,
        record: &RawRecord,
        seed: impl for<'de> DeserializeSeed<'de, Value = V>,
    ) -> Result<V, SerdeError> {
        let place = Place::value(&record.topic);
        let bytes = record.value.as_deref().ok_or_else(|| place.unexpected_null())?;
        let (id, (), datum) =
            unframe("Avro", place, bytes, &mut record.headers.clone(), |_| Some(()))?;
        let writer = self.writers.get_or_learn(place, id, |_| self.link.writer(place, id))?;
        let mut reader = writer.schema.reader(datum).map_err(|cause| malformed(id, cause))?;
        seed.deserialize(reader.deserializer()).map_err(|cause| malformed(id, cause))
    }
}

struct AsJson<'a>(&'a mut Vec<u8>);

impl<'de> DeserializeSeed<'de> for AsJson<'_> {
    type Value = ();

    fn deserialize<D: serde::Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
        serde_transcode::transcode(from, &mut serde_json::Serializer::new(self.0))
            .map_err(serde::de::Error::custom)
    }
}

impl<T> Avro<T> {
    /// Names the subject in another way than after the topic.
    #[must_use]
    pub fn subject_naming(mut self, naming: SubjectNaming) -> Self {
        self.link.naming = naming;
        self.clone()
    }

    fn with_schema(
        registry: &Registry,
        own: Result<Own, String>,
        direct: Option<Direct<T>>,
    ) -> Self {
        let own = own.map(Arc::new).map_err(SerdeError::Invalid);
        let link = Link { registry: registry.clone(), own, naming: SubjectNaming::default() };
        Self { link, ids: Recent::default(), writers: Recent::default(), direct }
    }
}

impl Link {
    #[cold]
    fn register(&self, place: Place<'_>, own: &Own) -> Result<u32, SerdeError> {
        let subject = self.naming.subject(place, own.schema.name())?;
        self.registry.register(&subject, &own.definition, &own.schema)
    }

    #[cold]
    fn writer(&self, place: Place<'_>, id: SchemaId) -> Result<Writer, SerdeError> {
        let own = self.own.as_deref().ok();
        let subject = (self.naming.subject(place, own.and_then(|it| it.schema.name())))
            .or_else(|_| SubjectNaming::Topic.subject(place, None))?;
        let schema = self.registry.schema::<Schema>(&subject, id)?;
        let is_own =
            own.is_some_and(|it| it.schema.rabin_fingerprint() == schema.rabin_fingerprint());
        let resolution = own.filter(|_| !is_own).and_then(|own| {
            let warn = |cause: &String| {
                tracing::warn!("{id} is matched by field name only: {cause:.MAX_CAUSE_CHARS$}");
            };
            Resolution::new(&schema, &own.whole).inspect_err(warn).ok().map(Box::new)
        });
        Ok(Writer { schema, is_own, resolution })
    }
}

impl<T> Clone for Avro<T> {
    fn clone(&self) -> Self {
        let (link, direct) = (self.link.clone(), self.direct.clone());
        Self { link, ids: Recent::default(), writers: Recent::default(), direct }
    }
}

impl<T: Serialize + DeserializeOwned + 'static> Serde for Avro<T> {
    type Item = T;

    fn serialize(
        &mut self,
        place: Place<'_>,
        item: &T,
        out: &mut Vec<u8>,
    ) -> Result<(), SerdeError> {
        let own = self.link.own.as_deref().map_err(SerdeError::clone)?;
        write_id(*self.ids.get_or_learn(place, (), |()| self.link.register(place, own))?, out);
        if let Some(direct) = &self.direct {
            (direct.write)(item, out);
            return Ok(());
        }
        own.schema.write(item, out).map_err(SerdeError::Invalid)
    }

    fn deserialize(
        &mut self,
        place: Place<'_>,
        bytes: &[u8],
        headers: &mut Headers,
    ) -> Result<T, SerdeError> {
        let (id, (), datum) = unframe("Avro", place, bytes, headers, |_| Some(()))?;
        let writer = self.writers.get_or_learn(place, id, |_| self.link.writer(place, id))?;
        let direct = self.direct.as_ref();
        // If this fails, serde says why.
        if let Some(item) = direct.filter(|_| writer.is_own).and_then(|it| (it.read)(&mut &*datum))
        {
            return Ok(item);
        }
        let by_name = writer.schema.read(datum);
        let read = match (&mut writer.resolution, &self.link.own) {
            (Some(resolution), Ok(own)) => resolution.read(datum, by_name, &own.schema),
            _ => by_name,
        };
        read.map_err(|cause| malformed(id, cause))
    }
}

fn malformed(id: SchemaId, cause: impl std::fmt::Display) -> SerdeError {
    SerdeError::Invalid(format!("bad Avro for {id}: {:.MAX_CAUSE_CHARS$}", cause.to_string()))
}
