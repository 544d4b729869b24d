//! The rules for this pipeline's own topics: alerts and signal state, positions, then aggregates.

use rtd_model::topics;

use crate::{Class, Rule, Rules};

/// MAP, SPaT, RSA under both its ids, and TIM.
const URGENT_IDS: [u8; 5] = [18, 19, 27, 31, 33];
const URGENT_NAMES: [&str; 4] = ["MAP", "SPAT", "RSA", "TIM"];
const LONGEST_GEOHASH: usize = 8;
/// The geohash, then client type, subtype, vendor and format.
const ETX_LEVELS: usize = LONGEST_GEOHASH + 4;

impl Rules {
    /// The rules that apply without a file. A Kafka topic's name counts as a first level.
    pub fn defaults() -> Self {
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

        let rule = |class| {
            move |filter: String| Rule { filter: filter.parse().expect("valid"), class, number: 0 }
        };
        (alerts.map(rule(Class::Flash)))
            .chain(positions.map(rule(Class::Immediate)))
            .chain(aggregates.map(rule(Class::Priority)))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn alerts_and_signals_go_before_positions_and_those_before_aggregates() {
        let rules = Rules::defaults();
        for (topic, class) in [
            ("v1/g32/9/x/j/7/k/u/19", Class::Flash),
            (
                "vzimp/1/Regional/9/x/j/7/k/u/k/-/Software/Application/Public/j2735/TIM",
                Class::Flash,
            ),
            ("rtd-vehicle-events", Class::Flash),
            ("v1/g32/9/x/j/7/k/u/k/20", Class::Immediate),
            ("rtd/bus/19/19/9/x/j/6/4/f/k", Class::Immediate),
            ("0b0e7c3e-52d5-4f0b-9d0c-0c6f1f1f6a11", Class::Immediate),
            ("rtd-cell-speed", Class::Priority),
            ("rtd-route-speed/15", Class::Priority),
        ] {
            assert_eq!(rules.lane(topic).class(), Some(class), "{topic}");
        }
        assert_eq!(rules.lane("debug/x").class(), None);
    }
}
