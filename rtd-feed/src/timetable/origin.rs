//! Where a timetable comes from, and why it could not be had.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use rtd_shelf::{PutError, Shelf, Unavailable};
use rtd_timetable::Timetable;

use super::TimetableSettings;
use super::download::Download;
use super::local::Local;
use crate::{Address, FeedSettings, FetchSettings, Simulator};

pub(crate) struct Origin {
    /// Tells it from any other. It may hold a secret.
    pub(super) identity: String,
    kind: Kind,
}

enum Kind {
    Download(Box<Download>),
    Local(Local),
    Simulated { vehicles: usize, seed: u64 },
}

/// `None` if the origin is known not to have changed.
pub(super) type Reading = Result<Option<Arc<Timetable>>, Failure>;

/// It holds no credential.
#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("{cause}")]
    Origin { cause: String, retry_after: Option<Duration> },
    #[error("timetables cannot be kept: {0}")]
    Shelf(#[from] Unavailable),
}

impl Failure {
    pub fn of_origin(cause: impl ToString) -> Self {
        Self::Origin { cause: cause.to_string(), retry_after: None }
    }

    /// With the setting and the `origin` that it is about.
    pub fn told(&self, origin: &str) -> String {
        match self {
            Self::Origin { .. } => format!("GTFS_URL ({origin}): {self}"),
            Self::Shelf(_) => self.to_string(),
        }
    }

    pub fn too_large(limit: usize) -> Self {
        Self::of_origin(format_args!("the timetable is larger than GTFS_MAX_SIZE ({limit} bytes)"))
    }
}

impl From<PutError> for Failure {
    fn from(error: PutError) -> Self {
        match error {
            PutError::Unusable(error) => Self::of_origin(error),
            PutError::Unavailable(error) => error.into(),
        }
    }
}

impl Origin {
    /// `None` for a feed without a timetable. Nothing is read yet.
    pub fn of_feed(settings: &FeedSettings) -> anyhow::Result<Option<Self>> {
        if !settings.simulation.simulate {
            return Self::open(&settings.timetable, &[settings.feed_url.expose()], &settings.fetch);
        }
        let (vehicles, seed) =
            (settings.simulation.simulate_vehicles, settings.simulation.simulate_seed);
        let has_one =
            !settings.timetable.is_off() && vehicles <= Simulator::LARGEST_TIMETABLED_FLEET;
        Ok(has_one.then(|| Self {
            identity: format!("{vehicles} simulated vehicles of seed {seed}"),
            kind: Kind::Simulated { vehicles, seed },
        }))
    }

    /// For the feed that is read from `feed_urls` with `fetch`.
    pub(super) fn open(
        settings: &TimetableSettings,
        feed_urls: &[&str],
        fetch: &FetchSettings,
    ) -> anyhow::Result<Option<Self>> {
        let Some(address) = settings.address(feed_urls) else { return Ok(None) };
        let kind = match Address::parse(address).context("GTFS_URL")? {
            Address::Url(url) => {
                Kind::Download(Download::new(url, settings, feed_urls, fetch)?.into())
            }
            Address::Path(path) => Kind::Local(Local::new(path, settings.gtfs_max_size)),
        };
        Ok(Some(Self { identity: address.to_owned(), kind }))
    }

    /// Without credentials.
    pub fn description(&self) -> String {
        match &self.kind {
            Kind::Download(download) => download.description(),
            Kind::Local(local) => local.description(),
            Kind::Simulated { .. } => "the simulator".into(),
        }
    }

    /// Puts what the origin has now on `shelf`.
    pub(super) fn read(&mut self, shelf: &Shelf) -> Reading {
        match &mut self.kind {
            Kind::Download(download) => download.read(shelf),
            Kind::Local(local) => local.read(shelf),
            Kind::Simulated { vehicles, seed } => {
                let zip = Simulator::new(*vehicles, *seed, Duration::ZERO).timetable();
                Ok(zip.map(|zip| shelf.put(&zip)).transpose()?)
            }
        }
    }

    /// Makes the next reading a whole one.
    pub(super) fn forget(&mut self) {
        match &mut self.kind {
            Kind::Download(download) => download.forget(),
            Kind::Local(local) => local.forget(),
            Kind::Simulated { .. } => {}
        }
    }

    pub(super) fn is_download(&self) -> bool {
        matches!(self.kind, Kind::Download(_))
    }

    pub(super) fn is_settling(&mut self, now: Instant) -> bool {
        self.local().is_some_and(|local| local.is_settling(now))
    }

    pub(super) fn local(&mut self) -> Option<&mut Local> {
        match &mut self.kind {
            Kind::Local(local) => Some(local),
            _ => None,
        }
    }
}
