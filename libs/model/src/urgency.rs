//! How urgent the pipeline's topics are: alerts and signal state, positions, then aggregates.

use crate::topics;

/// MAP, SPaT, RSA under both its ids, and TIM.
const URGENT_IDS: [u8; 5] = [18, 19, 27, 31, 33];
const URGENT_NAMES: [&str; 4] = ["MAP", "SPAT", "RSA", "TIM"];
const LONGEST_GEOHASH: usize = 8;
/// The geohash, then client type, subtype, vendor and format.
const ETX_LEVELS: usize = LONGEST_GEOHASH + 4;

/// The MQTT topic filters that set priorities when there is no rules file, the most urgent list
/// first. A Kafka topic's name counts as a first level.
pub fn urgency_tiers() -> [Vec<String>; 3] {
    let any = |levels| "+/".repeat(levels);
    let under = |prefix: &str| format!("{prefix}/#");
    let g32 = |id| (1..=LONGEST_GEOHASH).map(move |n| format!("v1/g32/{}{id}", any(n)));
    let etx = |name| format!("vzimp/1/Regional/{}{name}", any(ETX_LEVELS));

    let alerts = (URGENT_IDS.into_iter().flat_map(g32))
        .chain(URGENT_NAMES.map(etx))
        .chain([under(topics::VEHICLE_EVENTS)]);
    let v2x = ["v1/g32", "vzimp/1/Regional"];
    let buses = ["rtd/bus", topics::POSITION, topics::ENRICHED, topics::VEHICLE_LATEST];
    // A topic on demand is named by a UUID, which only `+` can match.
    let positions = v2x.into_iter().chain(buses).map(under).chain(["+".to_owned()]);
    let aggregates = [topics::CELL_SPEED, topics::ROUTE_SPEED].map(under);
    [alerts.collect(), positions.collect(), aggregates.into()]
}
