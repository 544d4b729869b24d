//! Confluent's frame, which every format shares: a zero byte, a big-endian schema id, then the data.
//! Newer clients may put the id in a header, and may name the schema by a GUID.

use schema_registry_converter::schema_registry_common::{
    KEY_SCHEMA_ID_HEADER, VALUE_SCHEMA_ID_HEADER,
};

use crate::MAX_REMEMBERED;
use crate::registry::SchemaId;
use kstreams_core::Headers;
use kstreams_core::serdes::{Place, SerdeError};

pub(crate) fn write_id(id: u32, out: &mut Vec<u8>) {
    out.push(0);
    out.extend_from_slice(&id.to_be_bytes());
}

/// The schema's id, what `read_more` takes from behind the id, and the data.
#[inline]
pub(crate) fn unframe<'a, M>(
    format: &str,
    place: Place<'_>,
    mut bytes: &'a [u8],
    headers: &mut Headers,
    read_more: impl FnOnce(&mut &[u8]) -> Option<M>,
) -> Result<(SchemaId, M, &'a [u8]), SerdeError> {
    let header = if place.is_key { KEY_SCHEMA_ID_HEADER } else { VALUE_SCHEMA_ID_HEADER };
    let read = |prefix: &mut &[u8]| Some((read_id(prefix)?, read_more(prefix)?));
    let found = match headers.last(header) {
        Some(mut prefix) => read(&mut prefix).inspect(|_| headers.remove(header)),
        None => read(&mut bytes),
    };
    found.map(|(id, more)| (id, more, bytes)).ok_or_else(|| {
        SerdeError::Invalid(format!("not registry {format}: it does not start with a schema id"))
    })
}

#[inline]
fn read_id(bytes: &mut &[u8]) -> Option<SchemaId> {
    match bytes.split_off_first()? {
        0 => Some(SchemaId::Number(u32::from_be_bytes(bytes.split_off(..4)?.try_into().ok()?))),
        1 => uuid::Uuid::from_slice(bytes.split_off(..16)?).ok().map(SchemaId::Guid),
        _ => None,
    }
}

/// What one serde has lately learnt, for each place and key.
pub(crate) struct Recent<K, V>(Vec<Entry<K, V>>);

struct Entry<K, V> {
    topic: String,
    is_key: bool,
    key: K,
    value: V,
}

impl<K: PartialEq, V> Recent<K, V> {
    #[inline]
    pub fn get_or_learn(
        &mut self,
        place: Place<'_>,
        key: K,
        learn: impl FnOnce(&K) -> Result<V, SerdeError>,
    ) -> Result<&mut V, SerdeError> {
        let is_it = |it: &Entry<K, V>| {
            it.key == key && it.is_key == place.is_key && it.topic == place.topic
        };
        let index = match self.0.iter().rposition(is_it) {
            Some(index) => index,
            None => self.add(place, learn(&key)?, key),
        };
        Ok(&mut self.0[index].value)
    }

    #[cold]
    fn add(&mut self, place: Place<'_>, value: V, key: K) -> usize {
        if self.0.len() == MAX_REMEMBERED {
            self.0.remove(0);
        }
        self.0.push(Entry { topic: place.topic.to_owned(), is_key: place.is_key, key, value });
        self.0.len() - 1
    }
}

impl<K, V> Default for Recent<K, V> {
    fn default() -> Self {
        Self(Vec::new())
    }
}
