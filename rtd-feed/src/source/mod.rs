//! Where snapshots come from: a URL, a file, a folder or an archive.

mod files;
mod http;
mod replay;
mod settings;
#[cfg(test)]
pub(crate) mod test_server;
mod unpack;

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use rtd_service::http::StatusCode;
use url::Url;

use crate::{DecodeError, Snapshot, decode};
pub(crate) use http::HttpFeed;
use replay::Content;
pub use replay::{Recordings, Replay};
pub use settings::FetchSettings;

const SHOWN_CHARS: usize = 80;
const PROGRESS_STEP: usize = 20_000;

/// What `FEED_URL` or a command-line argument names.
pub enum Source {
    Single(Input),
    /// A folder, an archive, or a file with many snapshots.
    Replay(PathBuf, Box<FetchSettings>),
}

impl Source {
    /// Checks `text`, and looks at the start of what is on disk. Nothing is requested yet.
    pub fn open(text: &str, settings: &FetchSettings) -> anyhow::Result<Self> {
        match Address::parse(text)? {
            Address::Url(url) => Input::remote(url, settings).map(Self::Single),
            Address::Path(path) => Self::local(path, settings),
        }
    }

    /// The file or folder at `path`.
    pub fn local(path: PathBuf, settings: &FetchSettings) -> anyhow::Result<Self> {
        let single =
            |path| Self::Single(Input(Kind::File { path, max_size: settings.feed_max_size }));
        // A look into a pipe would use up its content.
        if path.exists() && !path.is_dir() && !files::can_be_read_again(&path) {
            return Ok(single(path));
        }
        let mut first_two = Recordings::new(settings, |found| {
            if found < 2 { Ok(()) } else { Err(anyhow!("that is enough to tell")) }
        });
        first_two.add(&path)?;
        if path.is_file() && first_two.is_one_file() {
            return Ok(single(path));
        }
        Ok(Self::Replay(path, settings.clone().into()))
    }

    /// At least one. A replay is read through to put it in order, which takes a while.
    pub fn into_inputs(self) -> Inputs {
        let only = match self {
            Self::Single(input) => input,
            Self::Replay(path, settings) => match in_order(&path, &settings) {
                Ok(replay) => return Box::new(replay),
                Err(error) => Input(Kind::Recorded {
                    place: files::shown(&path),
                    content: Content::Fault(format!("{error:#}")),
                    max_size: settings.feed_max_size,
                }),
            },
        };
        Box::new([only].into_iter())
    }
}

fn in_order(path: &Path, settings: &FetchSettings) -> anyhow::Result<Replay> {
    let mut next_report = PROGRESS_STEP;
    let mut recordings = Recordings::new(settings, |found| {
        if found >= next_report {
            tracing::info!("{}: {found} snapshots found", files::shown(path));
            next_report += PROGRESS_STEP;
        }
        Ok(())
    });
    recordings.add(path)?;
    recordings.warning().inspect(|warning| tracing::warn!("{warning}"));
    recordings.into_replay()
}

pub type Inputs = Box<dyn ExactSizeIterator<Item = Input> + Send>;

/// Where a source is.
pub enum Address {
    Url(Url),
    Path(PathBuf),
}

impl Address {
    /// The text stays out of the errors, since it may hold a key.
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        if !text.contains("://") {
            return Ok(Self::Path(text.into()));
        }
        let url = Url::parse(text).context("the URL is not valid")?;
        match url.scheme() {
            "http" | "https" => Ok(Self::Url(url)),
            "file" => url
                .to_file_path()
                .map(Self::Path)
                .map_err(|()| anyhow!("write a file URL as file:///path")),
            scheme => bail!("{scheme}:// is not supported; use http://, https:// or a path"),
        }
    }
}

/// One file, URL or recorded snapshot. It displays without credentials or control characters.
pub struct Input(Kind);

enum Kind {
    File { path: PathBuf, max_size: usize },
    Http(Box<HttpFeed>),
    Recorded { place: String, content: Content, max_size: usize },
}

impl Input {
    pub fn remote(url: Url, settings: &FetchSettings) -> anyhow::Result<Self> {
        Ok(Self(Kind::Http(HttpFeed::new(url, settings)?.into())))
    }

    /// The current snapshot, or `None` if the server says that it is still the last one read.
    pub fn read(&mut self) -> Result<Option<Snapshot>, ReadError> {
        match &mut self.0 {
            Kind::File { path, max_size } => files::read(path, *max_size).map(Some),
            Kind::Http(feed) => feed.fetch(),
            Kind::Recorded { content, max_size, .. } => content.read(*max_size).map(Some),
        }
    }

    pub(crate) fn url(&self) -> Option<&Url> {
        match &self.0 {
            Kind::File { .. } | Kind::Recorded { .. } => None,
            Kind::Http(feed) => Some(feed.url()),
        }
    }
}

impl fmt::Display for Input {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&match &self.0 {
            Kind::File { path, .. } => files::shown(path),
            Kind::Recorded { place, .. } => place.clone(),
            Kind::Http(feed) => rtd_service::redact_url(feed.url().as_str()),
        })
    }
}

/// Why an [`Input`] gave no snapshot. No variant holds a URL or a credential.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("{0}")]
    File(std::io::Error),
    #[error("the request failed: {0}")]
    Request(String),
    #[error("no complete answer within FEED_TIMEOUT ({0:?})")]
    Timeout(Duration),
    #[error("the body was cut off: {0}")]
    CutOff(String),
    #[error("the server answered {status}{advice}")]
    Status { status: StatusCode, advice: String, retry_after: Option<Duration> },
    #[error("{0}")]
    Redirect(&'static str),
    /// With what is known of the bytes.
    #[error("{0}")]
    Unreadable(String),
    #[error(transparent)]
    Decode(#[from] DecodeError),
}

impl ReadError {
    fn in_file(error: DecodeError, bytes: &[u8]) -> Self {
        use DecodeError::{Markup, NotAFeed, TextFormat, UnknownFormat};
        match error {
            Markup | NotAFeed | TextFormat | UnknownFormat => {
                Self::Unreadable(format!("{error}; it starts {}", quoted(&decode::opening(bytes))))
            }
            error => error.into(),
        }
    }

    /// How long the server asked to be left alone.
    pub(crate) fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Status { retry_after, .. } => *retry_after,
            _ => None,
        }
    }
}

/// The first characters of a stranger's text, safe for a terminal.
fn quoted(text: &str) -> String {
    let start: String = text.chars().take(SHOWN_CHARS).collect();
    let more = if start.len() < text.len() { "..." } else { "" };
    format!("`{}{more}`", files::printable(&start))
}
