//! The names and the parts of a schema that is still JSON, as Avro's specification reads them.

use std::fmt;

use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct FullName {
    /// Empty for no namespace.
    pub space: String,
    pub short: String,
}

impl FullName {
    /// What `name` means inside the namespace `space`.
    pub fn new(name: &str, space: &str) -> Self {
        let (space, short) = name.rsplit_once('.').unwrap_or((space, name));
        Self { space: space.to_owned(), short: short.to_owned() }
    }

    /// The name that a type inside the namespace `space` defines, if any.
    pub fn defined_by(node: &Value, space: &str) -> Option<Self> {
        Some(Self::new(node["name"].as_str()?, node["namespace"].as_str().unwrap_or(space)))
    }
}

impl fmt::Display for FullName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dot = if self.space.is_empty() { "" } else { "." };
        write!(f, "{}{dot}{}", self.space, self.short)
    }
}

/// The types directly inside a type: its branches, its items, or those of its fields.
pub(crate) fn inner_mut(node: &mut Value) -> Vec<&mut Value> {
    match node {
        Value::Array(branches) => branches.iter_mut().collect(),
        Value::Object(object) => (object.iter_mut())
            .flat_map(|(key, value)| match (key.as_str(), value) {
                ("fields", Value::Array(fields)) => {
                    fields.iter_mut().filter_map(|field| field.get_mut("type")).collect()
                }
                ("items" | "values", inner) => vec![inner],
                _ => Vec::new(),
            })
            .collect(),
        _ => Vec::new(),
    }
}
