//! The names of the messages in a writer's file, to tell which of them a record holds.

use base64::prelude::{BASE64_STANDARD, Engine};
use prost::Message;
use prost_reflect::prost_types::{DescriptorProto, FileDescriptorProto};

use crate::registry::{Parsed, Texts};

/// A descriptor takes a hundred times the memory of its shortest encoding.
const MAX_SCHEMA_BYTES: usize = 1 << 20;

pub(super) struct Outline(Vec<Entry>);

struct Entry {
    name: String,
    is_map_entry: bool,
    nested: Vec<Entry>,
}

impl Parsed for Outline {
    const FORMAT: &str = "PROTOBUF";
    const QUERY: &[(&str, &str)] = &[("format", "serialized")];

    /// Confluent's registry answers that query with a descriptor in Base64. Others give the schema as
    /// it was registered, which Java's client does as text.
    fn parse(texts: &Texts) -> Result<Self, String> {
        if texts.main.len() > MAX_SCHEMA_BYTES {
            return Err(format!("it has over {MAX_SCHEMA_BYTES} bytes"));
        }
        let file = match BASE64_STANDARD.decode(&texts.main) {
            Ok(bytes) => FileDescriptorProto::decode(&bytes[..]).map_err(|it| it.to_string())?,
            Err(_) => protox_parse::parse("", &texts.main).map_err(|it| it.to_string())?,
        };
        Ok(Self::of(&file))
    }
}

impl Outline {
    pub fn of(file: &FileDescriptorProto) -> Self {
        Self(entries(&file.message_type))
    }

    /// Checks that `indexes` lead to a message called `name`, in whatever package.
    pub fn check(&self, indexes: &[usize], name: &str) -> Result<(), String> {
        // A descriptor has a nested message for each map field. A writer that goes by the file's
        // text does not count those.
        let found = [true, false].map(|counts_maps| self.find(indexes, counts_maps));
        match found.into_iter().flatten().max_by_key(|it| *it == name) {
            Some(found) if found == name => Ok(()),
            Some(found) => Err(format!("the message is not {name} but {found}")),
            None => Err(format!("no message has the indexes {indexes:?}")),
        }
    }

    fn find(&self, indexes: &[usize], counts_maps: bool) -> Option<&str> {
        let (mut level, mut name) = (&self.0, None);
        for &index in indexes {
            let entry = level.iter().filter(|it| counts_maps || !it.is_map_entry).nth(index)?;
            (level, name) = (&entry.nested, Some(entry.name.as_str()));
        }
        name
    }
}

fn entries(messages: &[DescriptorProto]) -> Vec<Entry> {
    let entry = |message: &DescriptorProto| Entry {
        name: message.name().to_owned(),
        is_map_entry: message.options.as_ref().is_some_and(|options| {
            // The parser of text leaves options as they are written.
            let mut written = options.uninterpreted_option.iter().flat_map(|it| &it.name);
            options.map_entry() || written.any(|it| it.name_part == "map_entry")
        }),
        nested: entries(&message.nested_type),
    };
    messages.iter().map(entry).collect()
}
