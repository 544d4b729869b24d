//! Where snapshots come from: a URL, a file or a folder.

mod files;
mod http;
mod settings;
#[cfg(test)]
pub(crate) mod test_server;

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use rtd_service::http::StatusCode;
use url::Url;

use crate::{DecodeError, Snapshot};
use http::HttpFeed;
pub use settings::FetchSettings;

/// What `FEED_URL` or a command-line argument names.
pub enum Source {
    Single(Input),
    /// The feed files of a folder, in name order. There is at least one.
    Folder(PathBuf, Vec<Input>),
}

impl Source {
    /// Checks `text` and lists a folder. Nothing is requested yet.
    pub fn open(text: &str, settings: &FetchSettings) -> anyhow::Result<Self> {
        if !text.contains("://") {
            return Self::local(text.into(), settings);
        }
        // Its text stays out of the errors, since it may hold a key.
        let url = Url::parse(text).context("the URL is not valid")?;
        match url.scheme() {
            "http" | "https" => {
                Ok(Self::Single(Input(Kind::Http(HttpFeed::new(url, settings)?.into()))))
            }
            "file" => {
                let path =
                    url.to_file_path().map_err(|()| anyhow!("write a file URL as file:///path"))?;
                Self::local(path, settings)
            }
            scheme => bail!("{scheme}:// is not supported; use http://, https:// or a path"),
        }
    }

    /// The file or folder at `path`.
    pub fn local(path: PathBuf, settings: &FetchSettings) -> anyhow::Result<Self> {
        let file = |path| Input(Kind::File { path, max_size: settings.feed_max_size });
        let metadata = std::fs::metadata(&path).map_err(|error| files::not_found(&path, error))?;
        if metadata.is_dir() {
            let inputs = files::list(&path)?.into_iter().map(file).collect();
            Ok(Self::Folder(path, inputs))
        } else {
            Ok(Self::Single(file(path)))
        }
    }

    pub fn into_inputs(self) -> Vec<Input> {
        match self {
            Self::Single(input) => vec![input],
            Self::Folder(_, inputs) => inputs,
        }
    }
}

/// One file or URL. It displays without credentials or control characters.
pub struct Input(Kind);

enum Kind {
    File { path: PathBuf, max_size: usize },
    Http(Box<HttpFeed>),
}

impl Input {
    /// The current snapshot, or `None` if the server says that it is still the last one read.
    pub fn read(&mut self) -> Result<Option<Snapshot>, ReadError> {
        match &mut self.0 {
            Kind::File { path, max_size } => files::read(path, *max_size).map(Some),
            Kind::Http(feed) => feed.fetch(),
        }
    }

    pub(crate) fn url(&self) -> Option<&Url> {
        match &self.0 {
            Kind::File { .. } => None,
            Kind::Http(feed) => Some(feed.url()),
        }
    }
}

impl fmt::Display for Input {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&match &self.0 {
            Kind::File { path, .. } => files::shown(path),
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
    Status { status: StatusCode, advice: &'static str, retry_after: Option<Duration> },
    #[error("{0}")]
    Redirect(&'static str),
    #[error(transparent)]
    Decode(#[from] DecodeError),
}

impl ReadError {
    /// How long the server asked to be left alone.
    pub(crate) fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Status { retry_after, .. } => *retry_after,
            _ => None,
        }
    }
}
