//! Picks the one rule that decides both a topic's turn and its mark.

use std::cmp::Reverse;

use crate::{Class, Filter, FilterError, Lane};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rule {
    pub filter: Filter,
    pub class: Class,
    /// Within a class, the higher goes first.
    pub number: i32,
}

/// Topic filters for the classes flash, immediate and priority, in that order.
pub type Tiers = [Vec<String>; 3];

/// A list of rules. See [`Rules::from_tiers`] and [`Rules::from_xml`], or collect some.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rules(Vec<Rule>);

impl Rules {
    pub fn from_tiers(tiers: Tiers) -> Result<Self, FilterError> {
        let classes = [Class::Flash, Class::Immediate, Class::Priority];
        let rules = tiers.iter().zip(classes).flat_map(|(filters, class)| {
            filters.iter().map(move |filter| Ok(Rule { filter: filter.parse()?, class, number: 0 }))
        });
        rules.collect()
    }

    pub fn list(&self) -> &[Rule] {
        &self.0
    }

    /// Of the rules that match, one gives way to another that matches only part of what it does.
    /// Among the rest the longest filter wins, and then the first listed.
    pub fn winner(&self, topic: &str) -> Option<&Rule> {
        let levels: Vec<_> = topic.split('/').collect();
        let matching: Vec<_> =
            self.0.iter().filter(|rule| rule.filter.matches_levels(&levels)).collect();
        let is_wider = |one: &Filter, other: &Filter| one.covers(other) && !other.covers(one);
        let narrowest = (matching.iter().copied())
            .filter(|rule| !matching.iter().any(|other| is_wider(&rule.filter, &other.filter)));
        narrowest.min_by_key(|rule| Reverse(rule.filter.as_str().chars().count()))
    }

    /// Where a topic's messages wait. Topics of one class and number share a lane, and so keep
    /// their arrival order; change its `id` to have them take turns instead.
    pub fn lane(&self, topic: &str) -> Lane {
        self.winner(topic).map(|rule| rule.class.lane(rule.number)).unwrap_or_default()
    }
}

impl FromIterator<Rule> for Rules {
    fn from_iter<I: IntoIterator<Item = Rule>>(rules: I) -> Self {
        Self(rules.into_iter().collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn winner(filters: &str, topic: &str) -> Option<i32> {
        let rule = |(filter, number): (&str, i32)| Rule {
            filter: filter.parse().unwrap(),
            class: Class::Flash,
            number,
        };
        let rules: Rules = filters.split(' ').zip(0..).map(rule).collect();
        rules.winner(topic).map(|rule| rule.number)
    }

    #[test]
    fn the_narrower_filter_wins_wherever_it_is_listed() {
        assert_eq!(winner("fleet/# fleet/debug/#", "fleet/debug/x"), Some(1));
        assert_eq!(winner("fleet/+/x fleet/1/x", "fleet/1/x"), Some(1));
        assert_eq!(winner("fleet/1/x fleet/+/x", "fleet/1/x"), Some(0));
        assert_eq!(winner("fleet/# fleet", "fleet"), Some(1));
        assert_eq!(winner("fleet/#", "other"), None);
    }

    #[test]
    fn of_overlapping_filters_the_longest_wins_and_then_the_first() {
        assert_eq!(winner("bus/# +/+/alarm", "bus/1/alarm"), Some(1));
        assert_eq!(winner("+/b a/+ +/b", "a/b"), Some(0));
    }
}
