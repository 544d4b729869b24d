//! The two depositors of enriched buses.

use std::sync::Arc;
use std::time::Duration;

use kstreams::serdes::{Avro, Registry};
use rtd_inbox::{Delivery, decode_patiently};
use rtd_model::BusPositionSpeed;
use rtd_service::Shutdown;

use crate::bus::{BsmWriter, as_json};
use crate::deposit::Refusal;
use crate::dispatch::Dispatcher;
use crate::kind::Source;

const ROOM_CHECK: Duration = Duration::from_millis(5);

/// Waits for room at the broker. A record is left unsettled if `give_up` is requested first.
pub fn json(
    dispatcher: Arc<Dispatcher>,
    registry: &Registry,
    prefix: String,
) -> impl FnMut(Delivery, &Shutdown) + use<> {
    let mut serde = Avro::<BusPositionSpeed>::new(registry);
    move |Delivery { record, receipt }, give_up| {
        while !dispatcher.has_room_for_bus(Source::BusJson) {
            if !give_up.sleep(ROOM_CHECK) {
                return;
            }
        }
        let Some(bus) = decode_patiently(&mut serde, &record, give_up) else { return };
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
