//! Checked MQTT topic filters. The MQTT client's own matching is not used, because it never
//! matches a topic that starts with `$`, not even by name.

use std::fmt;
use std::str::FromStr;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Filter {
    text: String,
    /// Those before a final `#`. `None` is `+`.
    levels: Vec<Option<String>>,
    ends_open: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("expected an MQTT topic filter, with + only as a whole level and # only as the last")]
pub struct FilterError;

impl Filter {
    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn matches(&self, topic: &str) -> bool {
        self.matches_levels(&topic.split('/').collect::<Vec<_>>())
    }

    pub(crate) fn matches_levels(&self, topic: &[&str]) -> bool {
        let is_same =
            |(own, level): (&Option<String>, &&str)| own.as_ref().is_none_or(|own| own == level);
        let starts_wild = self.levels.first().is_none_or(Option::is_none);
        self.allows_depth(topic.len())
            && self.levels.iter().zip(topic).rev().all(is_same)
            && !(starts_wild && topic[0].starts_with('$'))
    }

    /// Whether this matches all that `other` does, given a topic that both match.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        let is_as_wide = |(own, other): (&Option<_>, &Option<_>)| own.is_none() || own == other;
        (self.ends_open || !other.ends_open)
            && self.allows_depth(other.levels.len().max(1))
            && self.levels.iter().zip(other.levels.iter().chain([&None])).all(is_as_wide)
    }

    fn allows_depth(&self, depth: usize) -> bool {
        depth == self.levels.len() || (self.ends_open && depth > self.levels.len())
    }
}

impl FromStr for Filter {
    type Err = FilterError;

    fn from_str(text: &str) -> Result<Self, FilterError> {
        let is_legal = text.len() <= u16::MAX.into() && !text.contains(char::is_control);
        if !is_legal || !rumqttc::valid_filter(text) {
            return Err(FilterError);
        }
        let levels = text.split('/').filter(|level| *level != "#");
        let levels = levels.map(|level| (level != "+").then(|| level.to_owned())).collect();
        Ok(Self { text: text.to_owned(), levels, ends_open: text.ends_with('#') })
    }
}

impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const FILTER: &str = "([ab+]/){0,2}[ab+#]";

    #[test]
    fn matching_follows_mqtt() {
        for (filter, matched, unmatched) in [
            ("a/b", "a/b", "a/b/c A/b a/b/"),
            ("a/+/c", "a/b/c a//c", "a/c a/b/x/c"),
            ("a/#", "a a/b a/b/c", "ab"),
            ("#", "a /", "$SYS/x"),
            ("+/x", "a/x", "$SYS/x"),
            ("$SYS/#", "$SYS/x", "SYS/x"),
        ] {
            let filter: Filter = filter.parse().unwrap();
            assert!(matched.split(' ').all(|topic| filter.matches(topic)), "{filter}");
            assert!(!unmatched.split(' ').any(|topic| filter.matches(topic)), "{filter}");
        }
        for text in ["", "a/#/b", "a#", "a/b+", "a\0"] {
            assert!(text.parse::<Filter>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn covering_means_matching_every_topic_of_the_other(one in FILTER, other in FILTER) {
            let (one, other): (Filter, Filter) = (one.parse()?, other.parse()?);
            let mut topics = Vec::from(["a", "b", "c"].map(String::from));
            for index in 0..39 {
                topics.extend(["a", "b", "c"].map(|level| format!("{}/{level}", topics[index])));
            }
            let is_covered = |topic: &String| one.matches(topic) || !other.matches(topic);
            prop_assert_eq!(one.covers(&other), topics.iter().all(is_covered));
            prop_assert!(topics.iter().all(|it| one.matches(it) == rumqttc::matches(it, &one.text)));
        }
    }
}
