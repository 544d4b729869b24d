//! What every stage holds to when it reads a topic.

use std::time::Duration;

use kstreams::kafka::Connection;
use kstreams::serdes::{Place, Serde, SerdeError};
use kstreams::{Headers, RawRecord};

/// Kafka's own default limit, which a record gets past by being compressed.
pub const MAX_VALUE_BYTES: usize = 1 << 20;

/// To be called before a value is parsed.
pub fn check_size(value: &[u8]) -> Result<(), SerdeError> {
    match value.len() {
        ..=MAX_VALUE_BYTES => Ok(()),
        size => {
            Err(SerdeError::invalid(format_args!("the value has {size} bytes; the limit is 1 MiB")))
        }
    }
}

/// [`check_size`] for a record, which passes if it has no value.
pub fn check_record(record: &RawRecord) -> Result<(), SerdeError> {
    record.value.as_deref().map_or(Ok(()), check_size)
}

/// A serde of values that are never null, behind [`check_size`].
#[derive(Clone)]
pub struct Bounded<S>(pub S);

impl<S: Serde> Serde for Bounded<S> {
    type Item = S::Item;

    fn serialize(
        &mut self,
        place: Place<'_>,
        item: &S::Item,
        out: &mut Vec<u8>,
    ) -> Result<(), SerdeError> {
        self.0.serialize(place, item, out)
    }

    fn deserialize(
        &mut self,
        place: Place<'_>,
        bytes: &[u8],
        headers: &mut Headers,
    ) -> Result<S::Item, SerdeError> {
        check_size(bytes)?;
        self.0.deserialize(place, bytes, headers)
    }
}

/// Lets brokers hold a fetch for this long while there is nothing to read, unless the connection
/// already says how long. A record still comes at once, and an idle consumer wakes less often. Other
/// requests to the same broker queue behind the fetch.
pub fn long_polling(connection: &Connection, wait: Duration) -> Connection {
    const PROPERTY: &str = "fetch.wait.max.ms";
    match connection.client_config().get(PROPERTY) {
        Some(_) => connection.clone(),
        None => connection.clone().set(PROPERTY, wait.as_millis().to_string()),
    }
}
