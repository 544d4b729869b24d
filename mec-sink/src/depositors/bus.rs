//! The two depositors of enriched buses.

use std::sync::Arc;
use std::time::Duration;

use kstreams::serdes::{Avro, Registry};
use rtd_model::BusPositionSpeed;
use rtd_service::Shutdown;
use rtd_service::inbox::{Delivery, decode_patiently};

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
    let mut serde = Avro::<BusPositionSpeed>::new(registry);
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
        let Some(bus) = decode_patiently(&mut serde, &record, stop) else { return };
        let read = bus.map_err(Refusal::invalid).and_then(|bus| as_json(&bus, &prefix));
        dispatcher.dispatch(Source::BusJson, read.map_err(|it| it.at(&record)), receipt);
    }
}

pub fn bsm(
    dispatcher: Arc<Dispatcher>,
    registry: &Registry,
) -> impl FnMut(Delivery, &Shutdown) + use<> {
    let (mut serde, mut writer) = (Avro::<BusPositionSpeed>::new(registry), BsmWriter::default());
    move |Delivery { record, receipt }, stop| {
        let Some(bus) = decode_patiently(&mut serde, &record, stop) else { return };
        let read = bus.map_err(Refusal::invalid).and_then(|bus| writer.as_bsm(&bus));
        dispatcher.dispatch(Source::Bus, read.map_err(|it| it.at(&record)), receipt);
    }
}
