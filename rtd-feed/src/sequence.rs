//! The feed rules that look back on earlier snapshots.

use crate::Snapshot;
use crate::identity::SharedIds;

/// The snapshots of one feed, in order.
#[derive(Default)]
pub struct Sequence {
    shared_ids: SharedIds,
}

impl Sequence {
    /// Makes the next snapshot ready to be published.
    pub fn admit(&mut self, snapshot: &mut Snapshot) {
        self.shared_ids.separate(snapshot);
    }
}
