//! The two depositors of enriched buses.

use std::sync::Arc;
use std::time::Duration;

use kstreams::RawRecord;
use kstreams::serdes::{Avro, Registry, Serde, SerdeError};
use rtd_model::BusPositionSpeed;
use rtd_service::inbox::Delivery;
use rtd_service::{Backoff, Shutdown};

use crate::bus::{BsmWriter, as_json};
use crate::deposit::Refusal;
use crate::dispatch::Dispatcher;
use crate::kind::Source;

const ROOM_CHECK: Duration = Duration::from_millis(5);

/// What to do when the broker is away and its queue is full.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outage {
    /// The records keep in Kafka.
    Wait,
    /// They keep nowhere, and waiting would stop the whole pipeline.
    DropOldest,
}

pub fn json(
    dispatcher: Arc<Dispatcher>,
    registry: &Registry,
    prefix: String,
    outage: Outage,
) -> impl FnMut(Delivery, &Shutdown) + use<> {
    let mut serde = Avro::new(registry);
    move |Delivery { record, receipt }, stop| {
        while !dispatcher.has_room_for_bus(Source::BusJson)
            && (outage == Outage::Wait || dispatcher.is_connected(Source::BusJson))
        {
            match (stop.sleep(ROOM_CHECK), outage) {
                (true, _) => {}
                (false, Outage::Wait) => return,
                (false, Outage::DropOldest) => break,
            }
        }
        let Some(bus) = decode(&mut serde, &record, stop) else { return };
        let read = bus.and_then(|bus| as_json(&bus, &prefix));
        dispatcher.dispatch(Source::BusJson, read.map_err(|it| it.at(&record)), receipt);
    }
}

pub fn bsm(
    dispatcher: Arc<Dispatcher>,
    registry: &Registry,
) -> impl FnMut(Delivery, &Shutdown) + use<> {
    let (mut serde, mut writer) = (Avro::new(registry), BsmWriter::default());
    move |Delivery { record, receipt }, stop| {
        let Some(bus) = decode(&mut serde, &record, stop) else { return };
        let read = bus.and_then(|bus| writer.as_bsm(&bus));
        dispatcher.dispatch(Source::Bus, read.map_err(|it| it.at(&record)), receipt);
    }
}

/// Waits for the schema registry if need be. `None` if a stop came first.
fn decode(
    serde: &mut Avro<BusPositionSpeed>,
    record: &RawRecord,
    stop: &Shutdown,
) -> Option<Result<BusPositionSpeed, Refusal>> {
    let mut backoff = None;
    loop {
        match serde.decode_value(record) {
            Err(SerdeError::Unavailable(cause)) => tracing::warn!("{cause}; trying again"),
            decoded => return Some(decoded.map_err(Refusal::invalid)),
        }
        let first = || Backoff::new(Duration::from_secs(1), Duration::from_secs(30));
        if !stop.sleep(backoff.get_or_insert_with(first).next_delay()) {
            return None;
        }
    }
}
