//! A type's own schema: as the registry gets it, and whole, with its references written in.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;

use super::AvroRecord;
use crate::registry::{Definition, Reference};
use crate::schema::Schema;
use crate::schema::names::FullName;

/// Another type, whose schema a schema uses by name. See [`AvroRecord::REFERENCES`].
///
/// ```
/// use kstreams::serdes::{Avro, AvroRecord, AvroReference, Registry, Serde};
///
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct Stop {
///     name: String,
/// }
///
/// impl AvroRecord for Stop {
///     const SCHEMA: &str = r#"{"type": "record", "name": "city.Stop",
///         "fields": [{"name": "name", "type": "string"}]}"#;
/// }
///
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct Ride {
///     to: Stop,
/// }
///
/// impl AvroRecord for Ride {
///     const SCHEMA: &str = r#"{"type": "record", "name": "city.Ride",
///         "fields": [{"name": "to", "type": "city.Stop"}]}"#;
///     const REFERENCES: &[AvroReference] = &[AvroReference::to::<Stop>()];
/// }
///
/// let ride = Ride { to: Stop { name: "Zoo".into() } };
/// let bytes = Avro::new(&Registry::in_memory()).encode_value("rides", &ride)?;
/// assert_eq!(bytes[5..], *b"\x06Zoo");
/// # Ok::<(), kstreams::serdes::SerdeError>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct AvroReference {
    schema: &'static str,
    references: &'static [AvroReference],
    subject: Option<&'static str>,
}

impl AvroReference {
    /// `T`'s schema, under a subject that is its full name.
    pub const fn to<T: AvroRecord>() -> Self {
        Self { schema: T::SCHEMA, references: T::REFERENCES, subject: None }
    }

    /// The same, under another subject.
    #[must_use]
    pub const fn under(self, subject: &'static str) -> Self {
        Self { subject: Some(subject), ..self }
    }
}

pub(super) struct Own {
    pub definition: Arc<Definition>,
    pub whole: String,
    pub schema: Arc<Schema>,
}

impl Own {
    pub fn new(text: &str, references: &[AvroReference]) -> Result<Self, String> {
        let mut unused = HashMap::new();
        let definition = define(text, references, &mut unused)?;
        let mut whole = parse(text)?;
        write_in(&mut whole, "", &mut unused);
        let whole = whole.to_string();
        Ok(Self { definition, schema: Arc::new(Schema::new(&whole, &[])?), whole })
    }
}

fn parse(text: &str) -> Result<Value, String> {
    serde_json::from_str(text).map_err(|cause| cause.to_string())
}

/// Gathers in `trees` the schemas that `text` refers to, directly or not.
fn define(
    text: &str,
    references: &[AvroReference],
    trees: &mut HashMap<FullName, Value>,
) -> Result<Arc<Definition>, String> {
    let references = references.iter().map(|it| {
        let mut tree = parse(it.schema)?;
        let name =
            FullName::defined_by(&tree, "").ok_or("a schema that it refers to has no name")?;
        // So that it does not take the namespace of the place where it is written in.
        tree["namespace"] = name.space.clone().into();
        trees.insert(name.clone(), tree);
        let subject = it.subject.map_or_else(|| name.to_string(), str::to_owned);
        let target = define(it.schema, it.references, trees)?;
        Ok(Reference { name: name.to_string(), subject, target })
    });
    Ok(Definition::new(text.to_owned(), references.collect::<Result<_, String>>()?))
}

/// Puts each schema in place of the first use of its name. Unlike the parser's own way to join
/// schemas, this keeps defaults and aliases.
fn write_in(node: &mut Value, space: &str, unused: &mut HashMap<FullName, Value>) {
    if let Some(tree) = node.as_str().and_then(|name| unused.remove(&FullName::new(name, space))) {
        *node = tree;
    }
    let name = FullName::defined_by(node, space);
    for inner in crate::schema::names::inner_mut(node) {
        write_in(inner, name.as_ref().map_or(space, |it| &it.space), unused);
    }
}
