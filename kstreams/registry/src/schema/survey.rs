//! Measures a schema before the parser sees it.
//!
//! The parser follows every record into the records that are its fields, each time it meets them and
//! with no limit but the stack. It also lets a name be used before its definition. So all records
//! are gathered first, and then measured along those same paths.

use std::collections::HashMap;

use serde_json::Value;

use super::names::{FullName, inner_mut};
use super::{MAX_SCHEMA_LEVELS, MAX_SCHEMA_PARTS};

/// Of a full name. Every type inside a namespace gets a copy of it.
const MAX_NAME_BYTES: usize = 1000;

/// The type of each field of each record, if it has a name.
#[derive(Default)]
pub(super) struct Survey(HashMap<FullName, Vec<Option<FullName>>>);

impl Survey {
    /// Notes the records in `node`, and gives its own name. It also gives each decimal the scale
    /// that the specification implies and the parser requires.
    pub fn add(&mut self, node: &mut Value, space: &str) -> Result<Option<FullName>, String> {
        if node["logicalType"] == "decimal" && node.get("scale").is_none() {
            node["scale"] = 0.into();
        }
        let name = match node.as_str() {
            Some(name) => Some(FullName::new(name, space)),
            None => FullName::defined_by(node, space),
        };
        if name.as_ref().is_some_and(|it| it.space.len() + it.short.len() > MAX_NAME_BYTES) {
            return Err(format!("it has a name of over {MAX_NAME_BYTES} bytes"));
        }
        let record = name.as_ref().filter(|_| node["type"] == "record");
        let space = record.map_or(space, |it| &it.space);
        let inner = inner_mut(node).into_iter().map(|inner| self.add(inner, space));
        let inner = inner.collect::<Result<Vec<_>, _>>()?;
        if let Some(record) = record {
            self.0.entry(record.clone()).or_default().extend(inner);
        }
        Ok(name)
    }

    pub fn check(&self) -> Result<(), String> {
        let mut parts_left = MAX_SCHEMA_PARTS;
        self.0.keys().try_for_each(|record| self.walk(record, 0, &mut parts_left))
    }

    fn walk(&self, name: &FullName, level: usize, parts_left: &mut usize) -> Result<(), String> {
        let Some(fields) = self.0.get(name) else { return Ok(()) };
        if level > MAX_SCHEMA_LEVELS {
            return Err(super::too_deep());
        }
        *parts_left = (parts_left.checked_sub(fields.len()))
            .ok_or_else(|| format!("written out, it has over {MAX_SCHEMA_PARTS} parts"))?;
        fields.iter().flatten().try_for_each(|field| self.walk(field, level + 1, parts_left))
    }
}
