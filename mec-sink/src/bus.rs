//! Turns an enriched bus record into a deposit: JSON for a plain broker, or a BSM for the MECs.

use std::collections::HashMap;

use rtd_model::{BusPositionSpeed, MAX_TEXT_BYTES, is_simulated};
use rtd_mqtt::escape_level;

use crate::bsm::Bsm;
use crate::cell::Position;
use crate::deposit::{Deposit, Reach, Refusal, check_size};
use crate::kind::Kind;

const AREA_LEVELS: usize = 7;
const NO_ROUTE: &str = "-";
const MAX_COUNTED_VEHICLES: usize = 200_000;

/// The record on `<prefix>[/<feed>]/<route>/<vehicle>/<geohash levels>`.
pub fn as_json(bus: &BusPositionSpeed, prefix: &str) -> Result<Deposit, Refusal> {
    let position = position(bus)?;
    let route = bus.route_id.as_deref().unwrap_or_default();
    // A broker would drop the connection over a huge topic, each time it was tried.
    if route.len().max(bus.id.len()).max(bus.feed.as_ref().map_or(0, String::len)) > MAX_TEXT_BYTES
    {
        return Err(Refusal::invalid(format_args!("an id is over {MAX_TEXT_BYTES} bytes")));
    }
    let route = match route {
        "" => NO_ROUTE.to_owned(),
        NO_ROUTE => "%2D".to_owned(),
        route => escape_level(route).to_string(),
    };
    let feed = bus.feed.as_ref().map(|name| format!("/{}", escape_level(name))).unwrap_or_default();
    let mut topic = format!("{prefix}{feed}/{route}/{}", escape_level(&bus.id));
    position.cell(AREA_LEVELS).push_levels(&mut topic, 0);
    let json = bus.to_message().map_err(Refusal::invalid)?;
    deposit(bus, json, Reach::Topic(topic))
}

/// Numbers each vehicle's BSMs, as receivers expect.
#[derive(Default)]
pub struct BsmWriter {
    counts: HashMap<u32, u8>,
}

impl BsmWriter {
    pub fn as_bsm(&mut self, bus: &BusPositionSpeed) -> Result<Deposit, Refusal> {
        // Real vehicles would react to it.
        if is_simulated(&bus.id) {
            return Err(Refusal::Simulated);
        }
        let position = position(bus)?;
        if self.counts.len() >= MAX_COUNTED_VEHICLES {
            self.counts.clear();
        }
        let mut bsm = Bsm::from_bus(bus, 0);
        let count = self.counts.entry(bsm.core_data.id).or_default();
        bsm.core_data.msg_count = std::mem::replace(count, (*count + 1) % 128);
        deposit(bus, bsm.to_frame().map_err(Refusal::invalid)?, Reach::Points(vec![position]))
    }
}

fn position(bus: &BusPositionSpeed) -> Result<Position, Refusal> {
    Position::new(bus.location.lat, bus.location.lon)
        .filter(|_| bus.location.is_valid())
        .ok_or_else(|| Refusal::invalid("the location is no place on Earth"))
}

fn deposit(bus: &BusPositionSpeed, payload: Vec<u8>, reach: Reach) -> Result<Deposit, Refusal> {
    let (payload, position) = (check_size(payload.into())?, Some(position(bus)?));
    Ok(Deposit { kind: Kind::BSM, payload, reach, position, received_at: bus.timestamp })
}

#[cfg(test)]
mod tests {
    use rtd_model::Location;

    use super::*;

    fn bus(id: &str, route: Option<&str>) -> BusPositionSpeed {
        let location = Location { lat: 41.1269876, lon: -104.7269563 };
        BusPositionSpeed {
            id: id.into(),
            route_id: route.map(Into::into),
            location,
            ..Default::default()
        }
    }

    #[test]
    fn ids_stay_one_level_each() {
        for (id, route, levels) in
            [("a/b", Some("+#"), "%2B%23/a%2Fb"), ("7", None, "-/7"), ("7", Some("-"), "%2D/7")]
        {
            let topic = format!("rtd/bus/{levels}/9/x/m/9/b/y/u");
            assert_eq!(as_json(&bus(id, route), "rtd/bus").unwrap().reach, Reach::Topic(topic));
        }
        assert!(as_json(&bus(&"/".repeat(30_000), None), "rtd/bus").is_err());
    }

    #[test]
    fn feeds_with_the_same_ids_share_no_topic_and_no_temporary_id() {
        let of = |feed: Option<&str>| BusPositionSpeed {
            feed: feed.map(Into::into),
            ..bus("7", Some("1"))
        };
        for (feed, levels) in
            [(None, "1/7"), (Some("west"), "west/1/7"), (Some("+/"), "%2B%2F/1/7")]
        {
            let topic = format!("rtd/bus/{levels}/9/x/m/9/b/y/u");
            assert_eq!(as_json(&of(feed), "rtd/bus").unwrap().reach, Reach::Topic(topic));
        }
        let [plain, east, west] =
            [None, Some("east"), Some("west")].map(|feed| Bsm::from_bus(&of(feed), 0).core_data.id);
        assert_eq!(plain, crate::bsm::temporary_id("7"));
        assert!(plain != east && plain != west && east != west);
    }

    #[test]
    fn each_real_vehicle_has_its_own_message_count() {
        let mut writer = BsmWriter::default();
        let counts = ["a", "b", "a"].map(|id| {
            let deposit = writer.as_bsm(&bus(id, None)).unwrap();
            Bsm::from_frame(&deposit.payload).unwrap().core_data.msg_count
        });
        assert_eq!(counts, [0, 0, 1]);
        assert_eq!(writer.as_bsm(&bus("sim-1", None)), Err(Refusal::Simulated));
    }
}
