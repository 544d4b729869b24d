//! A `.proto` file and its imports, as the registry gets them: each a descriptor in Base64, which is
//! what Confluent's clients for Python, Go and .NET send.

use std::collections::HashMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use prost::Message;
use prost_reflect::prost_types::FileDescriptorProto;
use prost_reflect::{DynamicMessage, FileDescriptor, ReflectMessage, Value};

use crate::registry::{Definition, Reference};

/// The files in `google/type/` that Confluent's registry has built in.
const BUILT_IN_TYPES: [&str; 13] = [
    "calendar_period",
    "color",
    "date",
    "datetime",
    "dayofweek",
    "expr",
    "fraction",
    "latlng",
    "money",
    "month",
    "postal_address",
    "quaternion",
    "timeofday",
];

pub(super) fn define(file: &FileDescriptor) -> Result<Arc<Definition>, String> {
    define_once(file, &mut HashMap::new())
}

fn define_once(
    file: &FileDescriptor,
    defined: &mut HashMap<String, Arc<Definition>>,
) -> Result<Arc<Definition>, String> {
    if let Some(definition) = defined.get(file.name()) {
        return Ok(definition.clone());
    }
    let imports = file.dependencies().filter(|import| !is_built_in(import.name())).map(|import| {
        let (name, target) = (import.name().to_owned(), define_once(&import, defined)?);
        Ok(Reference { subject: name.clone(), name, target })
    });
    let references = imports.collect::<Result<_, String>>()?;
    let definition = Definition::new(text(file)?, references);
    defined.insert(file.name().to_owned(), definition.clone());
    Ok(definition)
}

fn is_built_in(file: &str) -> bool {
    let google_type = file.strip_prefix("google/type/").and_then(|it| it.strip_suffix(".proto"));
    google_type.is_some_and(|name| BUILT_IN_TYPES.contains(&name))
        || ["google/protobuf/", "confluent/"].iter().any(|folder| file.starts_with(folder))
}

/// Without comments or what the compiler has added, so that only a change of the schema makes a new
/// version. A dynamic message keeps custom options, which the generated type would drop.
fn text(file: &FileDescriptor) -> Result<String, String> {
    let kind = FileDescriptorProto::default().descriptor();
    let descriptor = DynamicMessage::decode(kind, &file.encode_to_vec()[..]);
    let mut descriptor = descriptor.map_err(|cause| cause.to_string())?;
    descriptor.clear_field_by_name("source_code_info");
    drop_default_json_names(&mut descriptor);
    Ok(BASE64_STANDARD.encode(descriptor.encode_to_vec()))
}

fn drop_default_json_names(part: &mut DynamicMessage) {
    let text = |field| Some(part.get_field_by_name(field)?.as_str()?.to_owned());
    if text("json_name") == text("name").map(|name| camel_case(&name)) {
        part.clear_field_by_name("json_name");
    }
    for (_, value) in part.fields_mut() {
        let inner = value.as_list_mut().into_iter().flatten();
        inner.filter_map(Value::as_message_mut).for_each(drop_default_json_names);
    }
}

/// As `protoc` does it.
fn camel_case(name: &str) -> String {
    let mut words = name.split('_').map(str::to_owned);
    let first = words.next().unwrap_or_default();
    words.fold(first, |all, mut word| {
        word.get_mut(..1).map(str::make_ascii_uppercase);
        all + &word
    })
}
