//! A schema registry behind a bounded cache that all clones share.

mod client;
mod definition;
mod folder;
mod transport;

use std::any::Any;
use std::collections::HashMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::MAX_CAUSE_CHARS;
use client::Client;
pub(crate) use client::Texts;
pub(crate) use definition::{Definition, Parsed, Reference};
use folder::Folder;
use kstreams_core::serdes::SerdeError;
use kstreams_core::{Result, TokenSource};
use transport::Bearer;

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
pub struct Registry {
    shared: Arc<Shared>,
    may_register: bool,
}

struct Shared {
    server: Option<Client>,
    /// Only without a server.
    folder: Option<Folder>,
    cache: Mutex<Cache>,
}

/// An id, the subject it was met under and the format it is read as. Each of a registry's contexts
/// has ids of its own.
type Key = (SchemaId, String, &'static str);
/// A [`Parsed`] of the key's format.
type Cached = Arc<dyn Any + Send + Sync>;

#[derive(Default)]
struct Cache {
    schemas: HashMap<Key, Cached>,
    unusable: HashMap<Key, (Instant, SerdeError)>,
    /// By subject and digest.
    registered: HashMap<(String, uuid::Uuid), u32>,
}

impl Registry {
    /// A registry server. Nothing is sent until a schema is needed.
    pub fn connect(config: RegistryConfig) -> Result<Self> {
        Ok(Self::with_server(Some(Client::new(&config, None)?)))
    }

    /// A registry server that takes bearer tokens in place of a user name and password. `headers` go
    /// with each request, such as Confluent Cloud's `target-sr-cluster`.
    pub fn connect_with_tokens(
        config: RegistryConfig,
        tokens: &TokenSource,
        headers: &[(&str, &str)],
    ) -> Result<Self> {
        Ok(Self::with_server(Some(Client::new(&config, Some(Bearer::new(tokens, headers)?))?)))
    }

    /// A registry inside this process, for tests and embedded runs. A schema's id comes from its
    /// fingerprint, so it is the same in every run, but it is known only once something was
    /// written with it: give stores another serde.
    pub fn in_memory() -> Self {
        Self::with_server(None)
    }

    /// As [`in_memory`](Self::in_memory), but each schema that something is written with is also
    /// saved in `folder`. So a later run, or a later release of your program, can read that data.
    pub fn in_folder(folder: impl Into<PathBuf>) -> Self {
        let (folder, cache) = (Some(Folder(folder.into())), Mutex::default());
        Self { shared: Arc::new(Shared { server: None, folder, cache }), may_register: true }
    }

    /// The same server, for serdes that must never register a schema. They look theirs up, and a
    /// write waits until someone else has registered it. A registry in memory is not affected.
    #[must_use]
    pub fn read_only(self) -> Self {
        Self { may_register: false, ..self }
    }

    fn with_server(server: Option<Client>) -> Self {
        let shared = Shared { server, folder: None, cache: Mutex::default() };
        Self { shared: Arc::new(shared), may_register: true }
    }

    fn cache(&self) -> MutexGuard<'_, Cache> {
        self.shared.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn key<P: Parsed>(&self, subject: &str, id: SchemaId) -> Key {
        let subject = if self.shared.server.is_some() { subject } else { "" };
        (id, subject.to_owned(), P::FORMAT)
    }

    /// The id of `definition`. What is written with it is then read with `parsed`, unasked.
    pub(super) fn register<P: Parsed>(
        &self,
        subject: &str,
        definition: &Definition,
        parsed: &Arc<P>,
    ) -> Result<u32, SerdeError> {
        let key = |id| self.key::<P>(subject, SchemaId::Number(id));
        let Some(server) = &self.shared.server else {
            let id = parsed.local_id().unwrap_or(definition.digest.as_fields().0 >> 1);
            let mut cache = self.cache();
            if let Some(folder) = &self.shared.folder
                && !cache.schemas.contains_key(&key(id))
            {
                folder.save(id, definition)?;
            }
            cache.schemas.insert(key(id), parsed.clone());
            return Ok(id);
        };
        let entry = (subject.to_owned(), definition.digest);
        let known = self.cache().registered.get(&entry).copied();
        let id = match known {
            Some(id) => id,
            None => server.register(P::FORMAT, subject, definition, self.may_register)?,
        };
        let mut cache = self.cache();
        if cache.registered.len() >= MAX_CACHED_SCHEMAS {
            cache.registered.clear();
        }
        cache.registered.insert(entry, id);
        cache.remember(key(id), Ok(parsed.clone()));
        Ok(id)
    }

    pub(super) fn schema<P: Parsed>(
        &self,
        subject: &str,
        id: SchemaId,
    ) -> Result<Arc<P>, SerdeError> {
        let key = self.key::<P>(subject, id);
        if let Some(answer) = self.cache().lookup(&key) {
            return answer?.downcast().map_err(|_| id.unknown());
        }
        let texts = match (&self.shared.server, &self.shared.folder) {
            (Some(server), _) => server.schema::<P>(subject, id),
            (None, Some(folder)) => folder.load(id),
            (None, None) => return Err(id.unknown()),
        };
        let unusable = |cause| {
            let format = P::FORMAT;
            SerdeError::Invalid(format!(
                "{id} is no usable {format} schema: {cause:.MAX_CAUSE_CHARS$}"
            ))
        };
        let answer = texts.and_then(|texts| P::parse(&texts).map(Arc::new).map_err(unusable));
        self.cache().remember(key, answer.clone().map(|parsed| parsed as Cached));
        answer
    }

    #[cfg(test)]
    pub(super) fn register_avro(&self, text: &str) -> u32 {
        let parsed = Arc::new(crate::schema::Schema::new(text, &[]).unwrap());
        self.register("t-value", &Definition::new(text.into(), Vec::new()), &parsed).unwrap()
    }
}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Registry").finish_non_exhaustive()
    }
}

impl Cache {
    fn lookup(&self, key: &Key) -> Option<Result<Cached, SerdeError>> {
        if let Some(schema) = self.schemas.get(key) {
            return Some(Ok(schema.clone()));
        }
        let (since, error) = self.unusable.get(key)?;
        (since.elapsed() < UNKNOWN_ID_MEMORY).then(|| Err(error.clone()))
    }

    fn remember(&mut self, key: Key, answer: Result<Cached, SerdeError>) {
        if self.schemas.len() + self.unusable.len() >= MAX_CACHED_SCHEMAS {
            self.schemas.clear();
            self.unusable.clear();
        }
        match answer {
            Ok(schema) => drop(self.schemas.insert(key, schema)),
            Err(SerdeError::Unavailable(_)) => {}
            Err(error) => drop(self.unusable.insert(key, (Instant::now(), error))),
        }
    }
}
