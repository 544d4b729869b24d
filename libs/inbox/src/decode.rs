//! Decoding a record through an outage of the schema registry.

use std::time::Duration;

use kstreams::RawRecord;
use kstreams::serdes::{Serde, SerdeError};
use rtd_service::input::check_record;
use rtd_service::{Backoff, Shutdown};

/// The record's value, or why it will never have one. It waits for as long as the registry is down,
/// and returns `None` if a stop comes first.
pub fn decode_patiently<S: Serde>(
    serde: &mut S,
    record: &RawRecord,
    stop: &Shutdown,
) -> Option<Result<S::Item, String>> {
    let mut backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(10));
    loop {
        match check_record(record).and_then(|()| serde.decode_value(record)) {
            Ok(value) => return Some(Ok(value)),
            Err(SerdeError::Invalid(cause)) => return Some(Err(cause)),
            Err(SerdeError::Unavailable(cause)) => tracing::warn!("{cause}; trying again"),
        }
        if !stop.sleep(backoff.next_delay()) {
            return None;
        }
    }
}
