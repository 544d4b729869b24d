//! What the service needs from a broker.

pub(crate) mod mosquitto;

use uuid::Uuid;

/// Any broker will do that shows a client the others' subscriptions and disconnects.
pub trait BrokerConnector: Send + Sync + 'static {
    /// Reports events until the future is dropped, and reconnects as often as it takes. The first
    /// is [`Event::Watching`] or [`Event::Blind`].
    fn monitor(&self, report: impl Fn(Event) + Send + Sync) -> impl Future<Output = ()> + Send;

    /// Publishes `message` on the topic, and drops the topic if the broker has such a notion.
    /// Returns whether the broker confirmed it.
    fn delete(&self, topic: Uuid, message: &str) -> impl Future<Output = bool> + Send;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// Every change from now on will be reported. Earlier subscriptions are unknown.
    Watching,
    /// Changes go unseen, for this reason, and what was reported no longer holds.
    Blind(String),
    /// There may be a subscription that was not reported.
    Unsure,
    /// The broker holds no subscription but those that were reported.
    Sure,
    /// It has gained its first connected subscriber.
    Subscribed(Reach),
    /// It has lost its last.
    Unsubscribed(Reach),
    /// By the broker's word, this client has connected.
    Connected(String),
    /// By the broker's word, this client's connection has ended.
    Disconnected(String),
    /// Somebody sent the last will of this publisher.
    Will(String),
}

/// The generated topics that a filter matches. Each is a single level, so that is one or all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reach {
    One(Uuid),
    All,
}

impl Reach {
    pub fn of(filter: &str) -> Option<Self> {
        let filter = match filter.strip_prefix("$share/") {
            Some(group_and_filter) => group_and_filter.split_once('/')?.1,
            None => filter,
        };
        // `#` matches its parent level too.
        match filter.strip_suffix("/#").unwrap_or(filter) {
            "#" | "+" => Some(Self::All),
            level => generated_topic(level).map(Self::One),
        }
    }
}

/// Topics are case-sensitive, so a UUID in any other spelling is another topic.
pub(crate) fn generated_topic(text: &str) -> Option<Uuid> {
    text.parse().ok().filter(|topic: &Uuid| topic.to_string() == text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filter_reaches_what_a_broker_would_match() {
        let topic = Uuid::from_u128(0xabc);
        let (one, all) = (Some(Reach::One(topic)), Some(Reach::All));
        for (filter, reach) in [
            ("T", one),
            ("T/#", one),
            ("$share/my group/T", one),
            ("#", all),
            ("+", all),
            ("+/#", all),
            ("$share/g/#", all),
            ("T/+", None),
            ("/T", None),
            ("+/+", None),
            ("/#", None),
            ("rtd/#", None),
            ("$share/T", None),
        ] {
            assert_eq!(Reach::of(&filter.replace('T', &topic.to_string())), reach, "{filter}");
        }
        assert_eq!(Reach::of(&topic.to_string().to_uppercase()), None);
    }
}
