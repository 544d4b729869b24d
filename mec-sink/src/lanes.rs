//! Where a message waits: the rules give each topic its priority, and each type has its own lane.
//!
//! Lanes of one priority take turns. So a flood of one type cannot starve another that the rules
//! rank the same, or that they do not mention at all.

use rtd_mqtt::{Lane, Rules};

use crate::kind::{Kind, Source};

/// Some of one message's topics, by their index.
pub struct Part {
    pub lane: Lane,
    pub topics: Vec<usize>,
}

/// One part for each priority, since a topic keeps its order only if it always has the same lane.
pub fn split(
    rules: &Rules,
    source: Source,
    kind: Kind,
    topics: impl Iterator<Item = String>,
) -> Vec<Part> {
    // Buses live far longer than other BSMs, and must not keep those from expiring.
    let id = if source == Source::Bus { 0 } else { kind.id };
    let mut parts: Vec<Part> = Vec::with_capacity(1);
    for (index, topic) in topics.enumerate() {
        let lane = Lane { id, ..rules.lane(&topic) };
        match parts.iter_mut().find(|part| part.lane == lane) {
            Some(part) => part.topics.push(index),
            None => parts.push(Part { lane, topics: vec![index] }),
        }
    }
    parts
}

#[cfg(test)]
mod tests {
    use rtd_mqtt::{Class, PriorityQueue, QueueLimits, Rule};

    use super::*;
    use crate::routing::{self, Scheme};

    fn defaults() -> Rules {
        Rules::from_tiers(rtd_model::urgency_tiers()).unwrap()
    }

    #[test]
    fn alerts_and_signals_go_before_positions_and_those_before_aggregates() {
        let rules = defaults();
        for (topic, class) in [
            ("v1/g32/9/x/j/7/k/u/19", Class::Flash),
            (
                "vzimp/1/Regional/9/x/j/7/k/u/k/-/Software/Application/Public/j2735/TIM",
                Class::Flash,
            ),
            ("rtd-vehicle-events", Class::Flash),
            ("v1/g32/9/x/j/7/k/u/k/20", Class::Immediate),
            ("rtd/bus/19/19/9/x/j/6/4/f/k", Class::Immediate),
            ("rtd/bus/west/19/19/9/x/j/6/4/f/k", Class::Immediate),
            ("0b0e7c3e-52d5-4f0b-9d0c-0c6f1f1f6a11", Class::Immediate),
            ("rtd-cell-speed", Class::Priority),
            ("rtd-route-speed/15", Class::Priority),
        ] {
            assert_eq!(rules.lane(topic).class(), Some(class), "{topic}");
        }
        assert_eq!(rules.lane("debug/x").class(), None);
    }

    #[test]
    fn the_default_rules_know_every_topic_that_is_made() {
        let (rules, levels) = (defaults(), "Software/Application/Public/j2735".into());
        for scheme in [Scheme::G32, Scheme::Etx { levels, has_envelope: false }] {
            let broker = routing::Rules { scheme, ..routing::Rules::plain() };
            for (kind, length) in (0..=u8::MAX)
                .filter_map(Kind::from_id)
                .flat_map(|kind| (1..=8).map(move |n| (kind, n)))
            {
                let topic = broker.topic(kind, "9xj7kukb"[..length].parse().unwrap());
                let is_urgent = matches!(kind.name, "SPAT" | "MAP" | "TIM" | "RSA");
                let class = if is_urgent { Class::Flash } else { Class::Immediate };
                assert_eq!(rules.lane(&topic).class(), Some(class), "{topic}");
            }
        }
    }

    #[test]
    fn bsms_cannot_starve_spat_even_without_a_rule_for_it() {
        for rules in [defaults(), Rules::from_iter([])] {
            let mut queue =
                PriorityQueue::new(QueueLimits { total: 50, per_lane: 50, relief: None });
            for kind in [[Kind::BSM; 100].as_slice(), &[Kind::SPAT], &[Kind::BSM; 100]].concat() {
                let topics = [format!("v1/g32/9/x/j/7/k/u/k/{}", kind.id)].into_iter();
                let _ = queue.push(split(&rules, Source::Ode(kind), kind, topics)[0].lane, kind);
            }
            assert!([queue.take(), queue.take()].contains(&Some(Kind::SPAT)));
        }
    }

    #[test]
    fn a_message_is_split_where_its_topics_differ_in_priority() {
        let rule = Rule { filter: "near/#".parse().unwrap(), class: Class::Flash, number: 0 };
        let topics = ["far/1", "near/1", "far/2"].map(String::from).into_iter();
        let parts = split(&Rules::from_iter([rule]), Source::Geohash, Kind::TIM, topics);
        let parts: Vec<_> = parts.into_iter().map(|it| (it.lane.class(), it.topics)).collect();
        assert_eq!(parts, [(None, vec![0, 2]), (Some(Class::Flash), vec![1])]);
    }
}
