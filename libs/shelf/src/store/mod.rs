//! Where a shelf keeps zips and listings. A feed without a name goes by the empty one.

mod folder;
mod kafka;
mod memory;

use crate::Unavailable;
use crate::listing::Listing;
pub(crate) use folder::Folder;
pub(crate) use kafka::Kafka;
pub(crate) use memory::Memory;

type Result<T> = std::result::Result<T, Unavailable>;

/// What is written is safe when the call returns.
pub(crate) trait Store: Send + Sync {
    fn has(&self, version: &str) -> Result<bool>;

    /// `None` only if it is certain that the zip is not there.
    fn read(&self, version: &str) -> Result<Option<Vec<u8>>>;

    fn write(&self, version: &str, zip: &[u8]) -> Result<()>;

    fn remove(&self, version: &str) -> Result<()>;

    fn listing(&self, feed: &str) -> Result<Option<Listing>>;

    /// `None` removes it.
    fn write_listing(&self, feed: &str, listing: Option<&Listing>) -> Result<()>;

    fn contents(&self) -> Result<Contents>;

    /// Whether other processes write to it, over a network.
    fn is_shared(&self) -> bool {
        false
    }

    /// Every feed's listing if it is shared. This is asked every second.
    fn shared_listings(&self) -> Result<Vec<Listing>> {
        Ok(Vec::new())
    }
}

#[derive(Default)]
pub(crate) struct Contents {
    /// Each version, and when it was written in epoch milliseconds.
    pub zips: Vec<(String, i64)>,
    /// By feed.
    pub listings: Vec<(String, Listing)>,
}

pub(crate) fn later_format() -> Unavailable {
    Unavailable::Failed("the kept timetables were written by a later release".into())
}
