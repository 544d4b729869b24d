//! Turns the schema that `apache-avro` derives into one that every language reads as it was meant.
//!
//! For types that Avro lacks, that crate has forms which only it understands: a `u64` is eight
//! bytes, and a tuple a record. Those with a standard form get it, and the others are refused.

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::schema::names::{FullName, inner_mut};

const RUST_NAMESPACE: &str = "org.apache.avro.rust";
const FIRST_UNNAMED_FIELD: &str = "field_0";

pub(super) fn portable(schema: &apache_avro::Schema) -> Result<String, String> {
    let mut tree = serde_json::to_value(schema).map_err(|cause| cause.to_string())?;
    rewrite(&mut tree, "", &mut HashMap::new())?;
    Ok(tree.to_string())
}

/// `replaced` has what stands for each name that is gone.
fn rewrite(
    node: &mut Value,
    space: &str,
    replaced: &mut HashMap<FullName, Value>,
) -> Result<(), String> {
    if let Some(other) = node.as_str().and_then(|it| replaced.get(&FullName::new(it, space))) {
        *node = other.clone();
        return Ok(());
    }
    node.as_array().map_or(Ok(()), |branches| check_variants(branches, space))?;
    let name = FullName::defined_by(node, space);
    let space = name.as_ref().map_or(space, |it| &it.space);
    inner_mut(node).into_iter().try_for_each(|inner| rewrite(inner, space, replaced))?;
    let Some(name) = name.clone() else { return Ok(()) };
    let is_unnamed = node["fields"][0]["name"] == FIRST_UNNAMED_FIELD;
    *node = match (name.space == RUST_NAMESPACE, name.short.as_str()) {
        (true, "u64") => json!("long"),
        (true, "Uuid") => json!({"type": "string", "logicalType": "uuid"}),
        (true, "u128" | "i128") => return Err("Avro has no 128-bit numbers".into()),
        _ if is_unnamed && node["fields"][1].is_null() => {
            return Err(format!(
                "{} needs a name for its field, and #[serde(transparent)]",
                name.short
            ));
        }
        _ if is_unnamed => {
            return Err(
                "Avro has no tuples or arrays of fixed length; use a struct or a Vec".into()
            );
        }
        _ => return Ok(()),
    };
    replaced.insert(name, node.clone());
    Ok(())
}

/// Serde finds a variant's branch by its name, and fills a record only from named fields.
fn check_variants(branches: &[Value], space: &str) -> Result<(), String> {
    let is_sound = |branch: &Value| {
        let has_namespace =
            FullName::defined_by(branch, space).is_some_and(|it| !it.space.is_empty());
        let first_field = branch["fields"][0]["name"].as_str();
        branch.is_string()
            || !has_namespace && first_field.is_some_and(|it| it != FIRST_UNNAMED_FIELD)
    };
    let is_option = matches!(branches, [null, _] if null == "null");
    if is_option || branches.iter().all(is_sound) {
        return Ok(());
    }
    Err("an enum with data needs named fields in every variant, and no namespace".into())
}
