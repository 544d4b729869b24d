//! What each feed names at present and has named lately. A zip is kept while a listing has it.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use kstreams::now_millis;
use serde::{Deserialize, Serialize};

use crate::store::later_format;
use crate::{Shelf, Unavailable};

const DAY: i64 = 86_400_000;

/// Longer than Kafka's usual retention, so that any position that can be replayed has its timetable.
const KEPT_WHEN_RETIRED: i64 = 14 * DAY;
const MAX_RETIRED: usize = 400;

/// A running feed writes its listing again every day. After this long it is taken to be no more.
const KEPT_WHEN_ABANDONED: i64 = 60 * DAY;

const TIDY_EVERY: Duration = Duration::from_secs(3600);

/// Times are epoch milliseconds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Listing {
    format: u8,
    /// A checksum of where the timetables came from.
    source: u32,
    pub versions: Vec<String>,
    /// Newest first, each with the time when it was last named.
    retired: Vec<(String, i64)>,
    written: i64,
}

impl Listing {
    const FORMAT: u8 = 1;

    /// A damaged listing is none: its feed writes it again.
    pub fn parse(json: &[u8]) -> Result<Option<Self>, Unavailable> {
        let Ok(value) = serde_json::from_slice::<serde_json::Value>(json) else { return Ok(None) };
        match value["format"].as_u64() {
            Some(format) if format > Self::FORMAT.into() => Err(later_format()),
            _ => Ok(serde_json::from_value(value).ok()),
        }
    }

    pub fn to_json(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("text and numbers are JSON")
    }

    /// Whether its feed has run lately.
    pub fn is_current(&self, now: i64) -> bool {
        now.saturating_sub(self.written) < 2 * DAY
    }

    fn followed_by(&self, source: u32, versions: &[String], now: i64) -> Self {
        let named = self.versions.iter().map(|version| (version.clone(), now));
        let retired = named.chain(self.retired.iter().cloned()).filter(|(version, since)| {
            !versions.contains(version) && now.saturating_sub(*since) < KEPT_WHEN_RETIRED
        });
        let (versions, retired) = (versions.to_vec(), retired.take(MAX_RETIRED).collect());
        Self { format: Self::FORMAT, source, versions, retired, written: now }
    }
}

impl Shelf {
    /// The versions that `feed` last [listed](Self::list), if they came from the same `source`.
    pub fn listed(&self, feed: Option<&str>, source: &str) -> Result<Vec<String>, Unavailable> {
        let listing = self.0.store.listing(feed.unwrap_or_default())?;
        let listing = listing.filter(|it| it.source == crc32fast::hash(source.as_bytes()));
        Ok(listing.map(|listing| listing.versions).unwrap_or_default())
    }

    /// Notes which versions `feed` names now, and removes those that no feed has named for two
    /// weeks. Call it at least daily. Only a checksum of `source` is kept, so it may hold a secret.
    pub fn list(
        &self,
        feed: Option<&str>,
        source: &str,
        versions: &[String],
    ) -> Result<(), Unavailable> {
        self.list_at(feed.unwrap_or_default(), source, versions, now_millis())?;
        let mut last_tidied = self.0.last_tidied.lock();
        if last_tidied.is_none_or(|last| last.elapsed() >= TIDY_EVERY) {
            *last_tidied = Some(Instant::now());
            drop(last_tidied);
            if let Err(error) = self.tidy(now_millis()) {
                tracing::warn!("cannot remove old timetables: {error}");
            }
        }
        Ok(())
    }

    pub(crate) fn list_at(
        &self,
        feed: &str,
        source: &str,
        versions: &[String],
        now: i64,
    ) -> Result<(), Unavailable> {
        let before = self.0.store.listing(feed)?.unwrap_or_default();
        let after = before.followed_by(crc32fast::hash(source.as_bytes()), versions, now);
        let is_same = (after.source, &after.versions) == (before.source, &before.versions);
        if is_same && now.saturating_sub(before.written) < DAY / 2 {
            return Ok(());
        }
        self.0.store.write_listing(feed, Some(&after))
    }

    pub(crate) fn tidy(&self, now: i64) -> Result<(), Unavailable> {
        let (store, mut wanted) = (&self.0.store, HashSet::new());
        let contents = store.contents()?;
        for (feed, listing) in contents.listings {
            if now.saturating_sub(listing.written) >= KEPT_WHEN_ABANDONED {
                store.write_listing(&feed, None)?;
            } else {
                wanted.extend(listing.versions);
                wanted.extend(listing.retired.into_iter().map(|(version, _)| version));
            }
        }
        // A zip is put before it is listed.
        let is_old = |written: i64| now.saturating_sub(written) >= KEPT_WHEN_RETIRED;
        (contents.zips.iter())
            .filter(|(version, written)| is_old(*written) && !wanted.contains(version))
            .try_for_each(|(version, _)| store.remove(version))
    }
}
