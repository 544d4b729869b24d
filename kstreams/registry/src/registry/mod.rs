//! A schema registry behind a bounded cache that all clones share.

mod client;
mod transport;

use std::collections::HashMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::schema::Schema;
use kstreams_core::Result;
use kstreams_core::serdes::SerdeError;

const MAX_CACHED_SCHEMAS: usize = 1000;
/// How long an id stays unknown, so that a run of bad records does not flood the registry.
const UNKNOWN_ID_MEMORY: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum SchemaId {
    Number(u32),
    Guid(uuid::Uuid),
}

impl SchemaId {
    fn unknown(self) -> SerdeError {
        SerdeError::Invalid(format!("{self} is not in the registry"))
    }
}

impl fmt::Display for SchemaId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(id) => write!(f, "schema {id}"),
            Self::Guid(guid) => write!(f, "schema {guid}"),
        }
    }
}

/// How to reach a schema registry.
#[derive(Clone, Default)]
pub struct RegistryConfig {
    /// The base address, or several separated by commas that are tried in order. User info in it
    /// is used when `basic_auth` is `None`.
    pub url: String,
    /// The user name and password.
    pub basic_auth: Option<(String, String)>,
    /// PEM certificates to trust in place of the system's.
    pub ca_file: Option<PathBuf>,
}

/// A Confluent-compatible schema registry. Clones share one cache.
#[derive(Clone)]
pub struct Registry(Arc<Shared>);

struct Shared {
    server: Option<client::Client>,
    cache: Mutex<Cache>,
}

/// An id and the subject it was met under. Each of a registry's contexts has ids of its own.
type Key = (SchemaId, String);

#[derive(Default)]
struct Cache {
    schemas: HashMap<Key, Arc<Schema>>,
    unusable: HashMap<Key, (Instant, SerdeError)>,
    registered: HashMap<(String, &'static str), u32>,
}

impl Registry {
    /// A registry server. Nothing is sent until a schema is needed.
    pub fn connect(config: RegistryConfig) -> Result<Self> {
        Ok(Self::with_server(Some(client::Client::new(&config)?)))
    }

    /// A registry inside this process, for tests and embedded runs. A schema's id comes from its
    /// fingerprint, so it is the same in every run, but it is known only once something was
    /// written with it: give stores another serde.
    pub fn in_memory() -> Self {
        Self::with_server(None)
    }

    fn with_server(server: Option<client::Client>) -> Self {
        Self(Arc::new(Shared { server, cache: Mutex::default() }))
    }

    fn cache(&self) -> MutexGuard<'_, Cache> {
        self.0.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn key(&self, subject: &str, id: SchemaId) -> Key {
        (id, if self.0.server.is_some() { subject.to_owned() } else { String::new() })
    }

    pub(super) fn register(
        &self,
        subject: &str,
        text: &'static str,
    ) -> Result<(u32, Arc<Schema>), SerdeError> {
        let schema = parse(text, &[])?;
        let entry = (subject.to_owned(), text);
        let known = self.cache().registered.get(&entry).copied();
        let id = match (known, &self.0.server) {
            (Some(id), _) => id,
            (None, Some(server)) => server.register(subject, text)?,
            (None, None) => (u64::from_le_bytes(*schema.rabin_fingerprint()) >> 33) as u32,
        };
        let mut cache = self.cache();
        cache.registered.insert(entry, id);
        cache.schemas.insert(self.key(subject, SchemaId::Number(id)), schema.clone());
        Ok((id, schema))
    }

    pub(super) fn schema(&self, subject: &str, id: SchemaId) -> Result<Arc<Schema>, SerdeError> {
        let key = self.key(subject, id);
        if let Some(answer) = self.cache().lookup(&key) {
            return answer;
        }
        let server = self.0.server.as_ref().ok_or_else(|| id.unknown())?;
        let answer = server.schema(subject, id).and_then(|it| parse(&it.main, &it.references));
        self.cache().remember(key, &answer);
        answer
    }
}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Registry").finish_non_exhaustive()
    }
}

impl Cache {
    fn lookup(&self, key: &Key) -> Option<Result<Arc<Schema>, SerdeError>> {
        if let Some(schema) = self.schemas.get(key) {
            return Some(Ok(schema.clone()));
        }
        let (since, error) = self.unusable.get(key)?;
        (since.elapsed() < UNKNOWN_ID_MEMORY).then(|| Err(error.clone()))
    }

    fn remember(&mut self, key: Key, answer: &Result<Arc<Schema>, SerdeError>) {
        if self.schemas.len() + self.unusable.len() >= MAX_CACHED_SCHEMAS {
            self.schemas.clear();
            self.unusable.clear();
        }
        match answer {
            Ok(schema) => drop(self.schemas.insert(key, schema.clone())),
            Err(SerdeError::Unavailable(_)) => {}
            Err(error) => drop(self.unusable.insert(key, (Instant::now(), error.clone()))),
        }
    }
}

fn parse(text: &str, references: &[String]) -> Result<Arc<Schema>, SerdeError> {
    let invalid = |cause| SerdeError::Invalid(format!("not a usable Avro schema: {cause:.300}"));
    Schema::new(text, references).map(Arc::new).map_err(invalid)
}
