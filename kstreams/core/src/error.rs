//! The library's errors, and what a runtime does about each.

use std::path::PathBuf;
use std::{fmt, io};

use crate::Failure;
use crate::serdes::SerdeError;

/// A result with the library's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why something failed. No variant holds credentials.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting is wrong, or does not fit the cluster.
    #[error("invalid configuration: {0}")]
    Config(String),
    /// The topology cannot run as it was built.
    #[error("invalid topology at {node}: {problem}")]
    Topology {
        /// The node or store at fault.
        node: String,
        /// What is wrong with it.
        problem: String,
    },
    /// Kafka is unreachable, or moved this work elsewhere. Trying again can succeed.
    #[error("could not {action}: {cause}")]
    Kafka {
        /// What was being done.
        action: String,
        /// What the client or broker said.
        cause: String,
    },
    /// Kafka refused something that it will refuse again, such as an unauthorized write.
    #[error("Kafka refused to {action}: {cause}")]
    Refused {
        /// What was being done.
        action: String,
        /// What the client or broker said.
        cause: String,
    },
    /// An input record was left untouched because its schema is unavailable for now.
    #[error("cannot read {topic}-{partition} at offset {offset} yet: {cause}")]
    Deferred {
        /// The record's topic.
        topic: String,
        /// The record's partition.
        partition: i32,
        /// The record's offset.
        offset: i64,
        /// What the serde said.
        cause: String,
    },
    /// A key or value could not be converted for a sink or a store.
    #[error("cannot write or read {topic}: {cause}")]
    Serde {
        /// The sink topic, or the store's changelog.
        topic: String,
        /// What the serde said.
        cause: SerdeError,
    },
    /// The state folder cannot be read or written.
    #[error("state in {}: {cause}", path.display())]
    State {
        /// The folder.
        path: PathBuf,
        /// What the file system or the engine said. An [`io::Error`] for a full disk or too many
        /// open files tells the runtime that the state is still sound.
        cause: Failure,
    },
    /// Going on could give wrong results, so a person has to look first.
    #[error("{found}; {advice}")]
    Doubt {
        /// What was found.
        found: String,
        /// What to do about it.
        advice: String,
    },
    /// The application's own code returned an error or panicked.
    #[error("{0}")]
    Processor(#[source] Failure),
    /// A record could not be read, processed or written, and its [`OnError`](crate::OnError) says
    /// to stop.
    #[error("{node} failed{}: {cause}", record.as_ref().map_or(String::new(), |at| format!(" on {at}")))]
    Record {
        /// The operator.
        node: String,
        /// The source record, unless a timer or a store gave the operator its record.
        record: Option<Box<RecordPlace>>,
        /// The error of the application's code, the serde or the broker.
        #[source]
        cause: Failure,
    },
    /// Work was dropped, to try this again later.
    #[error(transparent)]
    Postponed(Box<Error>),
    /// The runtime has stopped and takes no more input.
    #[error("the application has stopped")]
    Stopped,
}

/// What `?` turns into an [`Error`]. For other errors the compiler drops a trait's own notes, but
/// quotes the line that implements it, with its comment.
pub trait IntoError: Into<Failure> {}

impl IntoError for Failure {} // For any other error, write `.map_err(Error::processor)?`.

impl<E: IntoError> From<E> for Error {
    fn from(cause: E) -> Self {
        Self::processor(cause)
    }
}

/// Where a record lies.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RecordPlace {
    /// Its topic.
    pub topic: String,
    /// Its partition.
    pub partition: i32,
    /// Its offset.
    pub offset: i64,
}

impl fmt::Display for RecordPlace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{} at offset {}", self.topic, self.partition, self.offset)
    }
}

/// `EMFILE` and `ENFILE`, for which the standard library has no kind yet.
pub(crate) const TOO_MANY_OPEN_FILES: [i32; 2] = [24, 23];

/// What to do after an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recovery {
    /// Drop uncommitted work, wait, and start again from the last commit.
    Retry,
    /// As `Retry`, but first discard local state, so that it is restored from the changelog.
    Rebuild,
    /// Stop: a person has to change the code, the settings or the cluster.
    Stop,
}

impl Error {
    /// An error from the application's own code, which stops the application. It is kept as the
    /// source.
    pub fn processor(cause: impl Into<Failure>) -> Self {
        Self::Processor(cause.into())
    }

    /// What the Kafka runtime does about this error, and what other callers should do.
    pub fn recovery(&self) -> Recovery {
        match self {
            Self::Kafka { .. }
            | Self::Deferred { .. }
            | Self::Postponed(_)
            | Self::Serde { cause: SerdeError::Unavailable(_), .. } => Recovery::Retry,
            Self::State { .. } => Recovery::Rebuild,
            _ => Recovery::Stop,
        }
    }

    /// Whether the state failed for want of disk space or file handles, and so is still sound.
    pub(crate) fn is_lack_of_room(&self) -> bool {
        let Self::State { cause, .. } = self else { return false };
        cause.find::<io::Error>().is_some_and(|error| {
            matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
                || error.raw_os_error().is_some_and(|code| TOO_MANY_OPEN_FILES.contains(&code))
        })
    }

    pub(crate) fn state(path: impl Into<PathBuf>, cause: impl Into<Failure>) -> Self {
        Self::State { path: path.into(), cause: cause.into() }
    }

    pub(crate) fn doubt(found: impl fmt::Display, advice: impl Into<String>) -> Self {
        Self::Doubt { found: found.to_string(), advice: advice.into() }
    }

    pub(crate) fn topology(node: impl Into<String>, problem: impl Into<String>) -> Self {
        Self::Topology { node: node.into(), problem: problem.into() }
    }
}

/// Runs a runtime thread's body, turning a panic in the application's code into an error.
pub fn catch_panic(body: impl FnOnce() -> Result<()>) -> Result<()> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(body)).unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str);
        let message = message.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
        Err(Error::processor(format!("a processor panicked: {message}")))
    })
}
