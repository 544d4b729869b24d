//! A store that lasts as long as the process.

use std::collections::HashMap;

use kstreams::now_millis;
use parking_lot::Mutex;

use super::{Contents, Result, Store};
use crate::listing::Listing;

#[derive(Default)]
pub(crate) struct Memory {
    /// With the time of writing.
    zips: Mutex<HashMap<String, (Vec<u8>, i64)>>,
    listings: Mutex<HashMap<String, Listing>>,
}

impl Store for Memory {
    fn has(&self, version: &str) -> Result<bool> {
        Ok(self.zips.lock().contains_key(version))
    }

    fn read(&self, version: &str) -> Result<Option<Vec<u8>>> {
        Ok(self.zips.lock().get(version).map(|(zip, _)| zip.clone()))
    }

    fn write(&self, version: &str, zip: &[u8]) -> Result<()> {
        self.zips.lock().insert(version.to_owned(), (zip.to_vec(), now_millis()));
        Ok(())
    }

    fn remove(&self, version: &str) -> Result<()> {
        self.zips.lock().remove(version);
        Ok(())
    }

    fn listing(&self, feed: &str) -> Result<Option<Listing>> {
        Ok(self.listings.lock().get(feed).cloned())
    }

    fn write_listing(&self, feed: &str, listing: Option<&Listing>) -> Result<()> {
        match listing {
            Some(listing) => self.listings.lock().insert(feed.to_owned(), listing.clone()),
            None => self.listings.lock().remove(feed),
        };
        Ok(())
    }

    fn contents(&self) -> Result<Contents> {
        let zips = self.zips.lock().iter().map(|(version, it)| (version.clone(), it.1)).collect();
        Ok(Contents { zips, listings: self.listings.lock().clone().into_iter().collect() })
    }
}
