//! JSON in the Confluent frame, with a JSON Schema in the registry.

#[cfg(test)]
mod tests;

use std::marker::PhantomData;
use std::sync::Arc;

use schemars::generate::SchemaSettings;
use schemars::transform::{RecursiveTransform, Transform};
use schemars::{JsonSchema, Schema};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::frame::{Recent, unframe, write_id};
use crate::registry::{Definition, Parsed, Texts};
use crate::{MAX_CAUSE_CHARS, Registry, SubjectNaming};
use kstreams_core::Headers;
use kstreams_core::serdes::{Place, Serde, SerdeError};

/// JSON with a schema registry, as Confluent's JSON Schema serializer writes it. The schema is
/// registered at the first write.
///
/// The Rust type decides what is read, so reading never asks the registry. Data is not validated
/// against the schema.
///
/// ```
/// use kstreams::RawRecord;
/// use kstreams::serdes::{Registry, RegistryJson, Serde};
///
/// #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
/// struct Reading {
///     celsius: f64,
/// }
///
/// let mut serde = RegistryJson::<Reading>::new(&Registry::in_memory());
/// let bytes = serde.encode_value("readings", &Reading { celsius: 21.5 })?;
/// assert_eq!(bytes[5..], *br#"{"celsius":21.5}"#);
/// let record = RawRecord::new("readings", "attic", bytes, 0);
/// assert_eq!(serde.decode_value(&record)?.celsius, 21.5);
/// # Ok::<(), kstreams::serdes::SerdeError>(())
/// ```
pub struct RegistryJson<T> {
    registry: Registry,
    definition: Arc<Definition>,
    title: Arc<Title>,
    naming: SubjectNaming,
    ids: Recent<(), u32>,
    item: PhantomData<fn() -> T>,
}

/// What Confluent takes for the record's name.
struct Title(Option<String>);

impl Parsed for Title {
    const FORMAT: &str = "JSON";

    fn parse(texts: &Texts) -> Result<Self, String> {
        let tree: Value = serde_json::from_str(&texts.main).map_err(|cause| cause.to_string())?;
        Ok(Self(tree["title"].as_str().map(str::to_owned)))
    }
}

impl<T> RegistryJson<T> {
    /// The serde for `T`, with a draft 7 schema that is derived from it.
    pub fn new(registry: &Registry) -> Self
    where
        T: JsonSchema,
    {
        let schema = derive::<T>();
        let title = Title(schema["title"].as_str().map(str::to_owned));
        Self::from_parts(registry, schema.to_string(), title)
    }

    /// The serde for `T`, with a schema of your own. It fails if that is not JSON.
    pub fn with_schema(registry: &Registry, schema: &str) -> kstreams_core::Result<Self> {
        let main = schema.trim_start_matches('\u{feff}').to_owned();
        let texts = Texts { main, references: Vec::new() };
        let title = Title::parse(&texts).map_err(|cause| {
            kstreams_core::Error::Config(format!("the JSON Schema is not JSON: {cause}"))
        })?;
        Ok(Self::from_parts(registry, texts.main, title))
    }

    /// Names the subject in another way than after the topic. The record's name is the schema's
    /// `title`.
    #[must_use]
    pub fn subject_naming(self, naming: SubjectNaming) -> Self {
        Self { naming, ..self.clone() }
    }

    fn from_parts(registry: &Registry, text: String, title: Title) -> Self {
        Self {
            registry: registry.clone(),
            definition: Definition::new(text, Vec::new()),
            title: Arc::new(title),
            naming: SubjectNaming::default(),
            ids: Recent::default(),
            item: PhantomData,
        }
    }
}

impl<T> Clone for RegistryJson<T> {
    fn clone(&self) -> Self {
        Self {
            registry: self.registry.clone(),
            definition: self.definition.clone(),
            title: self.title.clone(),
            ids: Recent::default(),
            ..*self
        }
    }
}

impl<T: Serialize + DeserializeOwned + 'static> Serde for RegistryJson<T> {
    type Item = T;

    fn serialize(
        &mut self,
        place: Place<'_>,
        item: &T,
        out: &mut Vec<u8>,
    ) -> Result<(), SerdeError> {
        let id = self.ids.get_or_learn(place, (), |()| {
            let subject = self.naming.subject(place, self.title.0.as_deref())?;
            self.registry.register(&subject, &self.definition, &self.title)
        })?;
        write_id(*id, out);
        serde_json::to_writer(out, item).map_err(SerdeError::invalid)
    }

    fn deserialize(
        &mut self,
        place: Place<'_>,
        bytes: &[u8],
        headers: &mut Headers,
    ) -> Result<T, SerdeError> {
        let (id, (), text) = unframe("JSON", place, bytes, headers, |_| Some(()))?;
        serde_json::from_slice(text).map_err(|cause| {
            SerdeError::Invalid(format!(
                "bad JSON for {id}: {:.MAX_CAUSE_CHARS$}",
                cause.to_string()
            ))
        })
    }
}

/// A schema of what `T` writes, under which an optional field can be added later. Confluent's
/// registry allows that only if the field is not required, and the object was closed to others.
fn derive<T: JsonSchema>() -> Value {
    let generator = SchemaSettings::draft07().for_serialize().into_generator();
    let (mut schema, mut has_merged_objects) = (generator.into_root_schema_for::<T>(), false);
    RecursiveTransform(|part: &mut Schema| {
        let has = |key| part.get(key).is_some();
        has_merged_objects |= has("properties") && ["allOf", "anyOf", "oneOf"].into_iter().any(has)
            || part.get("allOf").is_some_and(|all| !all[1].is_null());
        require_only_what_has_no_default(part);
    })
    .transform(&mut schema);
    // Each part of a merged object would refuse the fields of the others.
    if !has_merged_objects {
        RecursiveTransform(|part: &mut Schema| {
            if part.get("properties").is_some() {
                part.ensure_object().entry("additionalProperties").or_insert(false.into());
            }
        })
        .transform(&mut schema);
    }
    schema.to_value()
}

fn require_only_what_has_no_default(object: &mut Schema) {
    let Some(properties) = object.get("properties").cloned() else { return };
    let is_optional = |field: &Value| {
        let any = |key: &str, test: fn(&Value) -> bool| {
            field[key].as_array().is_some_and(|all| all.iter().any(test))
        };
        field.get("default").is_some()
            || any("type", |kind| kind == "null")
            || any("anyOf", |branch| branch["type"] == "null")
    };
    if let Some(Value::Array(required)) = object.get_mut("required") {
        required.retain(|name| !name.as_str().is_some_and(|name| is_optional(&properties[name])));
    }
}
