//! The feed rules that look back on earlier snapshots.

use std::collections::HashSet;

use crate::Snapshot;
use crate::identity::SharedIds;

/// The snapshots of one feed, in order.
#[derive(Default)]
pub struct Sequence {
    feed: Option<String>,
    shared_ids: SharedIds,
    unknown_words: HashSet<&'static str>,
}

impl Sequence {
    /// Gives the snapshots this name.
    pub fn of_feed(feed: Option<&str>) -> Self {
        Self { feed: feed.map(str::to_owned), ..Self::default() }
    }

    /// Makes the next snapshot ready to be published.
    pub fn admit(&mut self, snapshot: &mut Snapshot) {
        self.shared_ids.separate(snapshot);
        snapshot.unknown_word.take_if(|field| !self.unknown_words.insert(field));
        if let Some(feed) = &self.feed {
            *snapshot = std::mem::take(snapshot).of_feed(Some(feed));
        }
    }
}
