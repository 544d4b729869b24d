//! Avro in the Confluent frame: a zero byte, a big-endian schema id, then the datum.
//!
//! Bytes go straight to and from the Rust type. The registry is asked once for each schema.

#[cfg(test)]
mod tests;

use std::sync::Arc;

use schema_registry_converter::schema_registry_common::{
    KEY_SCHEMA_ID_HEADER, VALUE_SCHEMA_ID_HEADER,
};
use serde::Serialize;
use serde::de::{DeserializeOwned, DeserializeSeed};

use super::agreement::agrees;
use super::registry::SchemaId;
use super::resolution::Resolution;
use super::schema::Schema;
use super::{Direct, Registry, SubjectNaming};
use kstreams_core::serdes::{Place, Serde, SerdeError};
use kstreams_core::{Headers, RawRecord};

/// A parser quotes the text that it refuses, and a dead letter must hold both record and cause.
const MAX_CAUSE_CHARS: usize = 300;
/// A topic can mix schemas, and pairing one with the reader's takes far longer than a record does.
const MAX_KNOWN_WRITERS: usize = 64;

/// A type with an Avro schema.
pub trait AvroRecord: Serialize + DeserializeOwned + 'static {
    /// The schema that it is written with, as JSON.
    const SCHEMA: &str;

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
    registry: Registry,
    own_text: Option<&'static str>,
    own_schema: Option<Arc<Schema>>,
    naming: SubjectNaming,
    registered: Option<Registered>,
    writers: Vec<Writer>,
    direct: Option<Direct<T>>,
}

struct Writer {
    id: SchemaId,
    topic: String,
    is_key: bool,
    schema: Arc<Schema>,
    is_own: bool,
    resolution: Option<Box<Resolution>>,
}

#[derive(Clone)]
struct Registered {
    topic: String,
    is_key: bool,
    id: u32,
    schema: Arc<Schema>,
}

impl<T: AvroRecord> Avro<T> {
    /// The serde for `T`.
    pub fn new(registry: &Registry) -> Self {
        let direct = T::DIRECT.filter(|direct| agrees(direct, T::SCHEMA));
        if T::DIRECT.is_some() && direct.is_none() {
            tracing::warn!(
                "the direct codec of {} is not used, since it does not follow the schema; give \
                 avro_datum! the fields in the schema's order and with its types",
                std::any::type_name::<T>()
            );
        }
        Self::with_schema(registry, Some(T::SCHEMA), direct)
    }
}

impl Avro<serde_json::Value> {
    /// Reads data of any schema as JSON. It cannot write.
    pub fn any(registry: &Registry) -> Self {
        Self::with_schema(registry, None, None)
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
        let (id, datum) = unframe(place, bytes, &mut record.headers.clone())?;
        let writer = self.find_writer(place, id)?;
        let reader = self.writers[writer].schema.reader(datum);
        let mut reader = reader.map_err(|cause| malformed(id, cause))?;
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
    pub fn subject_naming(self, naming: SubjectNaming) -> Self {
        Self { naming, ..self.clone() }
    }

    fn with_schema(
        registry: &Registry,
        own_text: Option<&'static str>,
        direct: Option<Direct<T>>,
    ) -> Self {
        Self {
            registry: registry.clone(),
            own_text,
            own_schema: own_text.and_then(|text| Schema::new(text, &[]).ok()).map(Arc::new),
            naming: SubjectNaming::default(),
            registered: None,
            writers: Vec::new(),
            direct,
        }
    }

    fn register(&mut self, place: Place<'_>) -> Result<&Registered, SerdeError> {
        self.registered.take_if(|known| known.topic != place.topic || known.is_key != place.is_key);
        match &mut self.registered {
            Some(known) => Ok(known),
            unknown => {
                let text = self.own_text.ok_or(SerdeError::invalid("this serde only reads"))?;
                let subject = self
                    .naming
                    .subject(place, self.own_schema.as_ref().and_then(|it| it.name()))?;
                let (id, schema) = self.registry.register(&subject, text)?;
                let topic = place.topic.to_owned();
                Ok(unknown.insert(Registered { topic, is_key: place.is_key, id, schema }))
            }
        }
    }

    /// The index in `writers`.
    fn find_writer(&mut self, place: Place<'_>, id: SchemaId) -> Result<usize, SerdeError> {
        let is_it =
            |it: &Writer| it.id == id && it.is_key == place.is_key && it.topic == place.topic;
        match self.writers.iter().rposition(is_it) {
            Some(index) => Ok(index),
            None => self.add_writer(place, id),
        }
    }

    #[cold]
    fn add_writer(&mut self, place: Place<'_>, id: SchemaId) -> Result<usize, SerdeError> {
        let own = self.own_schema.as_deref();
        let subject = (self.naming.subject(place, own.and_then(Schema::name)))
            .or_else(|_| SubjectNaming::Topic.subject(place, None))?;
        let schema = self.registry.schema(&subject, id)?;
        let is_own = own.is_some_and(|it| it.rabin_fingerprint() == schema.rabin_fingerprint());
        let resolution = self.own_text.filter(|_| !is_own).and_then(|text| {
            let warn = |cause: &String| {
                tracing::warn!("{id} is matched by field name only: {cause:.MAX_CAUSE_CHARS$}");
            };
            Resolution::new(&schema, text).inspect_err(warn).ok().map(Box::new)
        });
        if self.writers.len() == MAX_KNOWN_WRITERS {
            self.writers.remove(0);
        }
        let (topic, is_key) = (place.topic.to_owned(), place.is_key);
        self.writers.push(Writer { id, topic, is_key, schema, is_own, resolution });
        Ok(self.writers.len() - 1)
    }
}

impl<T> Clone for Avro<T> {
    fn clone(&self) -> Self {
        Self {
            registry: self.registry.clone(),
            own_schema: self.own_schema.clone(),
            registered: None,
            writers: Vec::new(),
            direct: self.direct.clone(),
            ..*self
        }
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
        let direct = self.direct.clone();
        let Registered { id, schema, .. } = self.register(place)?;
        out.push(0);
        out.extend_from_slice(&id.to_be_bytes());
        if let Some(direct) = direct {
            (direct.write)(item, out);
            return Ok(());
        }
        schema.write(item, out).map_err(SerdeError::Invalid)
    }

    fn deserialize(
        &mut self,
        place: Place<'_>,
        bytes: &[u8],
        headers: &mut Headers,
    ) -> Result<T, SerdeError> {
        let (id, datum) = unframe(place, bytes, headers)?;
        let direct = self.direct.clone();
        let writer = self.find_writer(place, id)?;
        let writer = &mut self.writers[writer];
        // If this fails, serde says why.
        if let Some(item) = direct.filter(|_| writer.is_own).and_then(|it| (it.read)(&mut &*datum))
        {
            return Ok(item);
        }
        let by_name = writer.schema.read(datum);
        let read = match (&mut writer.resolution, &self.own_schema) {
            (Some(resolution), Some(own)) => resolution.read(datum, by_name, own),
            _ => by_name,
        };
        read.map_err(|cause| malformed(id, cause))
    }
}

fn malformed(id: SchemaId, cause: impl std::fmt::Display) -> SerdeError {
    SerdeError::Invalid(format!("bad Avro for {id}: {:.MAX_CAUSE_CHARS$}", cause.to_string()))
}

/// Finds the schema's id, in the header that newer Confluent clients write or else in the frame.
fn unframe<'a>(
    place: Place<'_>,
    bytes: &'a [u8],
    headers: &mut Headers,
) -> Result<(SchemaId, &'a [u8]), SerdeError> {
    let header = if place.is_key { KEY_SCHEMA_ID_HEADER } else { VALUE_SCHEMA_ID_HEADER };
    let unframed = || SerdeError::invalid("not registry Avro: it does not start with a schema id");
    let Some(prefix) = headers.last(header) else {
        return split_id(bytes).ok_or_else(unframed);
    };
    let (id, _) = split_id(prefix).ok_or_else(unframed)?;
    headers.remove(header);
    Ok((id, bytes))
}

fn split_id(bytes: &[u8]) -> Option<(SchemaId, &[u8])> {
    match bytes.split_first()? {
        (0, rest) => {
            let (id, datum) = rest.split_first_chunk()?;
            Some((SchemaId::Number(u32::from_be_bytes(*id)), datum))
        }
        (1, rest) => {
            let (guid, datum) = rest.split_first_chunk()?;
            Some((SchemaId::Guid(uuid::Uuid::from_bytes(*guid)), datum))
        }
        _ => None,
    }
}
