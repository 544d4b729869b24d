//! A timetable at a URL.

use std::borrow::Cow;
use std::io::Read;

use flate2::read::GzDecoder;
use rtd_service::settings::defaults;
use rtd_shelf::Shelf;
use url::Url;

use super::TimetableSettings;
use super::origin::{Failure, Reading};
use crate::source::HttpFeed;
use crate::{DecodeError, FetchSettings, ReadError};

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

pub(super) struct Download {
    http: HttpFeed,
    max_size: usize,
    has_feeds_login: bool,
}

impl Download {
    /// The login and headers in `of_feed` go to `url` only if one of `feed_urls` has its origin.
    pub fn new(
        mut url: Url,
        settings: &TimetableSettings,
        feed_urls: &[&str],
        of_feed: &FetchSettings,
    ) -> anyhow::Result<Self> {
        let mut fetch = FetchSettings {
            feed_timeout: settings.gtfs_timeout,
            feed_max_size: settings.gtfs_max_size,
            feed_ca_file: of_feed.feed_ca_file.clone(),
            ..defaults()
        };
        let mut feed_urls = feed_urls.iter().filter_map(|text| Url::parse(text).ok());
        let neighbour = feed_urls.find(|feed_url| feed_url.origin() == url.origin());
        if let Some(feed_url) = &neighbour {
            fetch.feed_headers.clone_from(&of_feed.feed_headers);
            if url.username().is_empty() && url.password().is_none() {
                fetch.feed_username.clone_from(&of_feed.feed_username);
                fetch.feed_password.clone_from(&of_feed.feed_password);
                // These fail only for a URL without a host.
                let _ = url.set_username(feed_url.username());
                let _ = url.set_password(feed_url.password());
            }
        }
        let (max_size, has_feeds_login) = (settings.gtfs_max_size, neighbour.is_some());
        Ok(Self { http: HttpFeed::new(url, &fetch)?, max_size, has_feeds_login })
    }

    pub fn description(&self) -> String {
        rtd_service::redact_url(self.http.url().as_str())
    }

    pub fn read(&mut self, shelf: &Shelf) -> Reading {
        let (max_size, mut shelf_error) = (self.max_size, None);
        let put = |body: &[u8]| Ok(shelf.put(&without_gzip(body, max_size)?)?);
        let outcome = self.http.fetch_with(|_, body| {
            put(body).inspect_err(|failure: &Failure| {
                if let Failure::Shelf(error) = failure {
                    shelf_error = Some(error.clone());
                }
            })
        });
        outcome.map_err(|error| shelf_error.map_or_else(|| self.explain(error), Failure::Shelf))
    }

    pub fn forget(&mut self) {
        self.http.forget_validators();
    }

    /// In terms of the timetable's settings, and not the feed's.
    fn explain(&self, error: ReadError) -> Failure {
        let cause = match &error {
            ReadError::Decode(DecodeError::TooLarge(limit)) => return Failure::too_large(*limit),
            ReadError::Timeout(limit) => {
                format!("no complete answer within GTFS_TIMEOUT ({limit:?})")
            }
            ReadError::Status { status, .. }
                if matches!(status.as_u16(), 401 | 403) && !self.has_feeds_login =>
            {
                format!(
                    "the server answered {status}; a login goes in GTFS_URL, since the feed's is \
                     for the feed's own server"
                )
            }
            error => error.to_string(),
        };
        Failure::Origin { cause, retry_after: error.retry_after() }
    }
}

/// The request allows gzip, and some servers apply it even to a zip.
fn without_gzip(body: &[u8], max_size: usize) -> Result<Cow<'_, [u8]>, Failure> {
    if !body.starts_with(&GZIP_MAGIC) {
        return Ok(body.into());
    }
    let mut zip = Vec::new();
    let mut decoder = GzDecoder::new(body).take((max_size as u64).saturating_add(1));
    decoder.read_to_end(&mut zip).map_err(Failure::of_origin)?;
    if zip.len() > max_size { Err(Failure::too_large(max_size)) } else { Ok(zip.into()) }
}
