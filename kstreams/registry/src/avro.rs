//! Avro in the Confluent frame: a zero byte, a big-endian schema id, then the datum.
//!
//! Bytes go straight to and from the Rust type. The registry is asked once for each schema.

use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_avro_fast::ser::SerializerConfig;

use super::agreement::agrees;
use super::registry::SchemaId;
use super::schema::Schema;
use super::{Direct, Registry};
use kstreams_core::serdes::{Place, Serde, SerdeError};
use kstreams_core::{Headers, RawRecord};

/// A parser quotes the text that it refuses, and a dead letter must hold both record and cause.
const MAX_CAUSE_CHARS: usize = 300;

/// A type with an Avro schema.
pub trait AvroRecord: Serialize + DeserializeOwned + 'static {
    /// The schema that it is written with, as JSON.
    const SCHEMA: &str;

    /// A quicker way than serde's to write it, and to read data of exactly this schema. See
    /// [`avro_datum!`](crate::avro_datum).
    const DIRECT: Option<Direct<Self>> = None;
}

/// Avro with a schema registry. The subject is `<topic>-key` or `<topic>-value`, and the schema is
/// registered at the first write.
///
/// Data is read with the schema that wrote it and matched to `T` by field name. Unknown fields are
/// skipped, numbers are widened, and a missing `Option` is `None`. Give other added fields
/// `#[serde(default)]`, and renamed ones `#[serde(alias)]`.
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
    own_schema: Option<&'static str>,
    own_fingerprint: Option<[u8; 8]>,
    registered: Option<Registered>,
    last_writer: Option<Writer>,
    direct: Option<Direct<T>>,
}

struct Writer {
    id: SchemaId,
    schema: Arc<Schema>,
    is_own: bool,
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
        let place = Place::value(&record.topic);
        let bytes = record.value.as_deref().ok_or_else(|| place.unexpected_null())?;
        let (id, datum) = unframe(place, bytes, &mut record.headers.clone())?;
        let reader = self.writer_schema(id)?.schema.reader(datum);
        let mut reader = reader.map_err(|cause| malformed(id, cause))?;
        serde_transcode::transcode(reader.deserializer(), &mut serde_json::Serializer::new(out))
            .map_err(|cause| malformed(id, cause))
    }
}

impl<T> Avro<T> {
    fn with_schema(
        registry: &Registry,
        own_schema: Option<&'static str>,
        direct: Option<Direct<T>>,
    ) -> Self {
        let registry = registry.clone();
        let own = own_schema.and_then(|text| text.parse::<Schema>().ok());
        let own_fingerprint = own.map(|schema| *schema.rabin_fingerprint());
        Self { registry, own_schema, own_fingerprint, registered: None, last_writer: None, direct }
    }

    fn register(&mut self, place: Place<'_>) -> Result<&Registered, SerdeError> {
        self.registered.take_if(|known| known.topic != place.topic || known.is_key != place.is_key);
        match &mut self.registered {
            Some(known) => Ok(known),
            unknown => {
                let text = self.own_schema.ok_or(SerdeError::invalid("this serde only reads"))?;
                let subject = format!("{}-{}", place.topic, place.part());
                let (id, schema) = self.registry.register(&subject, text)?;
                let topic = place.topic.to_owned();
                Ok(unknown.insert(Registered { topic, is_key: place.is_key, id, schema }))
            }
        }
    }

    fn writer_schema(&mut self, id: SchemaId) -> Result<&Writer, SerdeError> {
        self.last_writer.take_if(|known| known.id != id);
        match &mut self.last_writer {
            Some(known) => Ok(known),
            unknown => {
                let schema = self.registry.schema(id)?;
                let is_own = self.own_fingerprint == Some(*schema.rabin_fingerprint());
                Ok(unknown.insert(Writer { id, schema, is_own }))
            }
        }
    }
}

impl<T> Clone for Avro<T> {
    fn clone(&self) -> Self {
        Self::with_schema(&self.registry, self.own_schema, self.direct.clone())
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
        serde_avro_fast::to_datum(item, out, &mut SerializerConfig::new(schema))
            .map(drop)
            .map_err(SerdeError::invalid)
    }

    fn deserialize(
        &mut self,
        place: Place<'_>,
        bytes: &[u8],
        headers: &mut Headers,
    ) -> Result<T, SerdeError> {
        let (id, datum) = unframe(place, bytes, headers)?;
        let direct = self.direct.clone();
        let writer = self.writer_schema(id)?;
        // If this fails, serde says why.
        if let Some(item) = direct.filter(|_| writer.is_own).and_then(|it| (it.read)(&mut &*datum))
        {
            return Ok(item);
        }
        (writer.schema.reader(datum))
            .and_then(|mut reader| T::deserialize(reader.deserializer()))
            .map_err(|cause| malformed(id, cause))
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
    let header = if place.is_key { "__key_schema_id" } else { "__value_schema_id" };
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde::Deserialize;

    use super::*;

    #[derive(Serialize, Deserialize)]
    struct Old {
        count: i32,
        dropped: String,
        level: f32,
    }

    impl AvroRecord for Old {
        const SCHEMA: &str = r#"{"type":"record","name":"R","fields":[{"name":"count","type":"int"},
            {"name":"dropped","type":"string"},{"name":"level","type":"float"}]}"#;
    }

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct New {
        level: Option<f64>,
        count: i64,
        added: Option<String>,
    }

    impl AvroRecord for New {
        const SCHEMA: &str = r#"{"type":"record","name":"R","fields":[
            {"name":"level","type":["null","double"]},{"name":"count","type":"long"},
            {"name":"added","type":["null","string"],"default":null}]}"#;
    }

    fn old_record(registry: &Registry) -> RawRecord {
        let old = Old { count: 7, dropped: "x".into(), level: 1.5 };
        RawRecord::new("t", "k", Avro::new(registry).encode_value("t", &old).unwrap(), 0)
    }

    #[test]
    fn data_is_resolved_against_the_schema_that_wrote_it() {
        let registry = Registry::in_memory();
        let record = old_record(&registry);
        let read = Avro::<New>::new(&registry).decode_value(&record);
        assert_eq!(read, Ok(New { level: Some(1.5), count: 7, added: None }));
        let json = Avro::any(&registry).decode_value(&record).unwrap();
        assert_eq!(json, serde_json::json!({"count": 7, "dropped": "x", "level": 1.5}));
        let mut text = Vec::new();
        Avro::any(&registry).write_json(&record, &mut text).unwrap();
        assert_eq!(text, json.to_string().as_bytes());
    }

    #[test]
    fn a_direct_codec_that_departs_from_its_schema_changes_no_data() {
        #[derive(Debug, PartialEq, Serialize, Deserialize)]
        struct Point<const CASE: usize> {
            lon: f64,
            lat: f64,
            name: Option<String>,
        }
        crate::avro_datum!(Point<0> { lon, lat, name });
        crate::avro_datum!(Point<1> { lat, lon, name });
        crate::avro_datum!(Point<2> { lon, lat, name });
        crate::avro_datum!(Point<3> { lon, lat, name });
        macro_rules! check {
            ($case:literal, $lat:literal, $name:literal, $is_direct:literal) => {
                impl AvroRecord for Point<$case> {
                    const SCHEMA: &str = concat!(
                        r#"{"type":"record","name":"P","fields":[{"name":"lon","type":"double"},"#,
                        r#"{"name":"lat","type":"#, $lat, r#"},{"name":"name","type":"#, $name, "}]}"
                    );
                    const DIRECT: Option<Direct<Self>> = Direct::CODEC;
                }
                let registry = Registry::in_memory();
                let (mut serde, point) =
                    (Avro::new(&registry), Point::<$case> { lon: 1.5, lat: 2.5, name: None });
                let record = RawRecord::new("t", "k", serde.encode_value("t", &point).unwrap(), 0);
                let json = Avro::any(&registry).decode_value(&record);
                assert_eq!(json, Ok(serde_json::json!({"lon": 1.5, "lat": 2.5, "name": null})));
                assert_eq!(serde.decode_value(&record), Ok(point));
                assert_eq!(serde.direct.is_some(), $is_direct);
            };
        }
        check!(0, r#""double""#, r#"["null","string"]"#, true);
        check!(1, r#""double""#, r#"["null","string"]"#, false);
        check!(2, r#""double""#, r#"["string","null"]"#, false);
        check!(3, r#"["null","double"]"#, r#"["null","string"]"#, false);
    }

    #[test]
    fn an_id_in_a_header_is_used_and_does_not_follow_the_record() {
        let registry = Registry::in_memory();
        let bytes = old_record(&registry).value.unwrap();
        let mut headers = Headers::default();
        headers.add("__value_schema_id", &bytes[..5]);
        let read =
            Avro::<New>::new(&registry).deserialize(Place::value("t"), &bytes[5..], &mut headers);
        assert_eq!(read.unwrap().count, 7);
        assert!(headers.is_empty());
    }

    #[test]
    fn an_error_does_not_grow_with_the_text_that_it_is_about() {
        #[derive(Debug, Serialize, Deserialize)]
        struct Mistyped {
            dropped: i64,
        }

        let registry = Registry::in_memory();
        let old = Old { count: 7, dropped: "x".repeat(100_000), level: 1.5 };
        let bytes = Avro::new(&registry).encode_value("t", &old).unwrap();
        let read = Avro::<Mistyped>::with_schema(&registry, None, None)
            .decode_value(&RawRecord::new("t", "k", bytes, 0));
        let error = read.unwrap_err().to_string();
        assert!(error.contains("invalid type") && error.len() < 400, "{}", error.len());
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn every_truncation_is_invalid_and_no_damage_panics(cut in 0..12usize, at in 0..12usize, byte: u8) {
            let registry = Registry::in_memory();
            let mut serde = Avro::<New>::new(&registry);
            let mut damaged = old_record(&registry);
            let mut short = damaged.clone();
            short.value.as_mut().unwrap().truncate(cut);
            prop_assert!(matches!(serde.decode_value(&short), Err(SerdeError::Invalid(_))));
            damaged.value.as_mut().unwrap()[at] = byte;
            prop_assert!(!matches!(serde.decode_value(&damaged), Err(SerdeError::Unavailable(_))));
        }
    }
}
