//! A feed's name, and the keys that keep feeds apart.

const MAX_NAME_BYTES: usize = 64;

/// What [`is_feed_name`] asks for.
pub const FEED_NAME_RULE: &str = "a feed's name has 1 to 64 letters, digits, '_' and '-'";

/// Such a name is safe in a key, a file name, a URL and an MQTT topic.
pub fn is_feed_name(name: &str) -> bool {
    (1..=MAX_NAME_BYTES).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

/// The key of one of a feed's vehicles, routes, cells, trips or stops.
pub fn keyed(feed: Option<&str>, id: &str) -> String {
    feed.map_or_else(|| id.to_owned(), |feed| [feed, ":", id].concat())
}
