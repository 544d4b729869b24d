//! Each feed's own settings, and the feed's name as the job passes it around.

use std::collections::HashMap;
use std::sync::Arc;

use crate::StreamSettings;

/// A feed's name where it is a key. No name is the empty one, which no feed can have.
pub(crate) fn as_key(feed: Option<&str>) -> &str {
    feed.unwrap_or_default()
}

/// The reverse of [`as_key`].
pub(crate) fn from_key(key: &str) -> Option<&str> {
    Some(key).filter(|key| !key.is_empty())
}

/// Compares two such keys. For two empty strings, `==` is slow on some processors: the C library
/// reads through their dangling pointers with a mask.
pub(crate) fn is_same(key: &str, other: &str) -> bool {
    key.len() == other.len() && key.bytes().eq(other.bytes())
}

/// The process's settings, and those that `FEEDS_FILE` changes for a feed.
#[derive(Clone)]
pub(crate) struct FeedRules(Arc<(StreamSettings, HashMap<String, StreamSettings>)>);

impl FeedRules {
    pub fn read(settings: &StreamSettings) -> kstreams::Result<Self> {
        let read = || -> anyhow::Result<_> {
            let entries = settings.feeds.entries()?.into_iter();
            entries.map(|entry| Ok((entry.name.clone(), entry.over(settings)?))).collect()
        };
        let own = read().map_err(|error| kstreams::Error::Config(format!("{error:#}")))?;
        Ok(Self(Arc::new((settings.clone(), own))))
    }

    pub fn of(&self, feed: &str) -> &StreamSettings {
        self.0.1.get(feed).unwrap_or(&self.0.0)
    }

    pub fn all(&self) -> impl Iterator<Item = &StreamSettings> {
        self.0.1.values().chain([&self.0.0])
    }
}
