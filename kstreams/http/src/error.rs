//! Failures in words that are safe to log.

use std::error::Error as StdError;
use std::io;
use std::path::PathBuf;

/// Why there is no client or no answer. It never holds a URL's user, path or query.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The CA file cannot be used.
    #[error("{}: {cause}", path.display())]
    CaFile {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
    /// The deadline passed.
    #[error("timeout: no complete answer in time")]
    Timeout,
    /// The body has more than this many bytes.
    #[error("the answer is larger than {0} bytes")]
    TooLarge(usize),
    /// Anything else, such as a refused connection or an untrusted certificate.
    #[error("{0}")]
    Failed(String),
}

impl From<reqwest::Error> for Error {
    fn from(error: reqwest::Error) -> Self {
        if error.is_timeout() {
            return Self::Timeout;
        }
        let error = error.without_url();
        let mut causes: Vec<String> = Vec::new();
        for cause in std::iter::successors(error.source(), |&cause| cause.source()) {
            let text = cause.to_string();
            // These only name the layer that passed the failure on.
            let is_wrapper = cause.is::<reqwest::Error>() || text.starts_with("client error (");
            if !is_wrapper && !causes.iter().any(|earlier| earlier.contains(&text)) {
                causes.push(text);
            }
        }
        Self::Failed(if causes.is_empty() { error.to_string() } else { causes.join(": ") })
    }
}

impl Error {
    pub(crate) fn from_read(error: io::Error) -> Self {
        match error.downcast::<reqwest::Error>() {
            Ok(error) => error.into(),
            Err(error) => Self::Failed(error.to_string()),
        }
    }
}
