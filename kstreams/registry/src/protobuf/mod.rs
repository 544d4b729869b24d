//! Protobuf in the Confluent frame. A schema is a whole `.proto` file, so between its id and the data
//! stand the indexes that lead to one of the file's messages.

mod files;
mod outline;
#[cfg(test)]
mod tests;

use std::marker::PhantomData;
use std::sync::Arc;

use prost::{Message, Name};
use prost_reflect::DescriptorPool;

use crate::frame::{Recent, unframe, write_id};
use crate::registry::{Definition, SchemaId};
use crate::{Datum, MAX_CAUSE_CHARS, Registry, SubjectNaming};
use kstreams_core::serdes::{Place, Serde, SerdeError};
use kstreams_core::{Error, Headers, Result};
use outline::Outline;

/// `protoc` nests messages no deeper.
const MAX_INDEXES: i32 = 32;

/// Protobuf with a schema registry, for a message that `prost` has generated.
///
/// The first write registers the message's file, and each file that it imports under that file's
/// name. Files that the registry knows by itself, such as `google/protobuf/timestamp.proto`, are
/// left out. A record that holds a message of another name is undecodable.
///
/// ```
/// use kstreams::RawRecord;
/// use kstreams::serdes::{Protobuf, Registry, Serde};
/// # #[derive(Clone, PartialEq, prost::Message)]
/// # struct Reading {
/// #     #[prost(double, tag = "1")]
/// #     celsius: f64,
/// # }
/// # impl prost::Name for Reading {
/// #     const NAME: &str = "Reading";
/// #     const PACKAGE: &str = "";
/// # }
/// # let text = "syntax = 'proto3'; message Reading { double celsius = 1; }";
/// # let file = vec![protox_parse::parse("reading.proto", text)?];
/// # let set = prost_reflect::prost_types::FileDescriptorSet { file };
/// # let descriptors = &prost::Message::encode_to_vec(&set);
///
/// // `descriptors` is the file that prost-build's `file_descriptor_set_path` names.
/// let mut serde = Protobuf::<Reading>::new(&Registry::in_memory(), descriptors)?;
/// let bytes = serde.encode_value("readings", &Reading { celsius: 21.5 })?;
/// let record = RawRecord::new("readings", "attic", bytes, 0);
/// assert_eq!(serde.decode_value(&record)?.celsius, 21.5);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Protobuf<T> {
    registry: Registry,
    own: Arc<Own>,
    naming: SubjectNaming,
    ids: Recent<(), u32>,
    /// Those that are known to mean a `T`.
    writers: Recent<(SchemaId, Vec<usize>), ()>,
    item: PhantomData<fn() -> T>,
}

struct Own {
    full_name: String,
    definition: Arc<Definition>,
    outline: Arc<Outline>,
    /// As they are written.
    indexes: Vec<u8>,
}

impl<T: Name> Protobuf<T> {
    /// The serde for `T`. `descriptors` is an encoded `FileDescriptorSet` that has `T`'s file and all
    /// that it imports. `prost-build` implements `Name` once you call `enable_type_names`.
    pub fn new(registry: &Registry, descriptors: &[u8]) -> Result<Self> {
        let full_name = T::full_name().trim_start_matches('.').to_owned();
        let unusable = |cause| Error::Config(format!("the descriptors for {full_name}: {cause}"));
        let pool = DescriptorPool::decode(descriptors).map_err(|it| unusable(it.to_string()))?;
        let message = (pool.get_message_by_name(&full_name))
            .ok_or_else(|| unusable("they have no message of that name".into()))?;
        let file = message.parent_file();
        let definition = files::define(&file).map_err(unusable)?;
        let outline = Arc::new(Outline::of(file.file_descriptor_proto()));
        // The path goes down the descriptor by field number and index in turn.
        let indexes = encode_indexes(message.path().iter().skip(1).step_by(2).copied().collect());
        Ok(Self {
            registry: registry.clone(),
            own: Arc::new(Own { full_name, definition, outline, indexes }),
            naming: SubjectNaming::default(),
            ids: Recent::default(),
            writers: Recent::default(),
            item: PhantomData,
        })
    }

    /// Names the subject in another way than after the topic.
    #[must_use]
    pub fn subject_naming(self, naming: SubjectNaming) -> Self {
        Self { naming, ..self.clone() }
    }
}

impl<T> Clone for Protobuf<T> {
    fn clone(&self) -> Self {
        Self {
            registry: self.registry.clone(),
            own: self.own.clone(),
            ids: Recent::default(),
            writers: Recent::default(),
            ..*self
        }
    }
}

impl<T: Message + Name + Default + 'static> Serde for Protobuf<T> {
    type Item = T;

    fn serialize(
        &mut self,
        place: Place<'_>,
        item: &T,
        out: &mut Vec<u8>,
    ) -> Result<(), SerdeError> {
        let own = &*self.own;
        let id = self.ids.get_or_learn(place, (), |()| {
            let subject = self.naming.subject(place, Some(&own.full_name))?;
            self.registry.register(&subject, &own.definition, &own.outline)
        })?;
        write_id(*id, out);
        out.extend_from_slice(&own.indexes);
        item.encode(out).map_err(SerdeError::invalid)
    }

    fn deserialize(
        &mut self,
        place: Place<'_>,
        bytes: &[u8],
        headers: &mut Headers,
    ) -> Result<T, SerdeError> {
        let (id, indexes, data) = unframe("Protobuf", place, bytes, headers, read_indexes)?;
        // The bytes name no fields, so another message would often decode, into wrong values.
        self.writers.get_or_learn(place, (id, indexes), |(_, indexes)| {
            let subject = self.naming.subject(place, Some(&self.own.full_name))?;
            let outline = self.registry.schema::<Outline>(&subject, id)?;
            outline
                .check(if indexes.is_empty() { &[0] } else { indexes }, T::NAME)
                .map_err(|cause| SerdeError::Invalid(format!("by {id}, {cause:.MAX_CAUSE_CHARS$}")))
        })?;
        T::decode(data).map_err(|cause| {
            let cause = cause.to_string();
            SerdeError::Invalid(format!("bad Protobuf for {id}: {cause:.MAX_CAUSE_CHARS$}"))
        })
    }
}

/// Their count and then each, as Avro writes numbers. The file's first message is the empty list.
fn encode_indexes(indexes: Vec<i32>) -> Vec<u8> {
    let indexes = if indexes == [0] { &[] } else { &indexes[..] };
    let mut out = Vec::new();
    (indexes.len() as i64).write(&mut out);
    indexes.iter().for_each(|index| index.write(&mut out));
    out
}

fn read_indexes(bytes: &mut &[u8]) -> Option<Vec<usize>> {
    let count = i32::read(bytes).filter(|count| (0..=MAX_INDEXES).contains(count))?;
    (0..count).map(|_| i32::read(bytes)?.try_into().ok()).collect()
}
