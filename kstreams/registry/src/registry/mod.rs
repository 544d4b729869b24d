//! A schema registry behind a bounded cache that all clones share.

mod http;

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

pub use http::RegistryConfig;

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

impl fmt::Display for SchemaId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(id) => write!(f, "schema {id}"),
            Self::Guid(guid) => write!(f, "schema {guid}"),
        }
    }
}

/// A Confluent-compatible schema registry. Clones share one cache.
#[derive(Clone)]
pub struct Registry(Arc<Shared>);

struct Shared {
    server: Option<http::Client>,
    cache: Mutex<Cache>,
}

#[derive(Default)]
struct Cache {
    schemas: HashMap<SchemaId, Arc<Schema>>,
    unusable: HashMap<SchemaId, (Instant, SerdeError)>,
    registered: HashMap<(String, &'static str), u32>,
}

impl Registry {
    /// A registry server. Nothing is sent until a schema is needed.
    pub fn connect(config: RegistryConfig) -> Result<Self> {
        Ok(Self::with_server(Some(http::Client::new(config)?)))
    }

    /// A registry inside this process, for tests and embedded runs. A schema's id comes from its
    /// fingerprint, so it is the same in every run, but it is known only once something was
    /// written with it: give stores another serde.
    pub fn in_memory() -> Self {
        Self::with_server(None)
    }

    fn with_server(server: Option<http::Client>) -> Self {
        Self(Arc::new(Shared { server, cache: Mutex::default() }))
    }

    fn cache(&self) -> MutexGuard<'_, Cache> {
        self.0.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn register(
        &self,
        subject: &str,
        text: &'static str,
    ) -> Result<(u32, Arc<Schema>), SerdeError> {
        let schema = parse(text)?;
        let entry = (subject.to_owned(), text);
        let known = self.cache().registered.get(&entry).copied();
        let id = match (known, &self.0.server) {
            (Some(id), _) => id,
            (None, Some(server)) => server.register(subject, text)?,
            (None, None) => (u64::from_le_bytes(*schema.rabin_fingerprint()) >> 33) as u32,
        };
        let mut cache = self.cache();
        cache.registered.insert(entry, id);
        cache.schemas.insert(SchemaId::Number(id), schema.clone());
        Ok((id, schema))
    }

    pub(super) fn schema(&self, id: SchemaId) -> Result<Arc<Schema>, SerdeError> {
        if let Some(answer) = self.cache().lookup(id) {
            return answer;
        }
        let Some(server) = &self.0.server else {
            return Err(SerdeError::Invalid(format!("{id} is not in the registry")));
        };
        let answer = server.schema(id).and_then(|text| parse(&text));
        self.cache().remember(id, &answer);
        answer
    }
}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Registry").finish_non_exhaustive()
    }
}

impl Cache {
    fn lookup(&self, id: SchemaId) -> Option<Result<Arc<Schema>, SerdeError>> {
        if let Some(schema) = self.schemas.get(&id) {
            return Some(Ok(schema.clone()));
        }
        let (since, error) = self.unusable.get(&id)?;
        (since.elapsed() < UNKNOWN_ID_MEMORY).then(|| Err(error.clone()))
    }

    fn remember(&mut self, id: SchemaId, answer: &Result<Arc<Schema>, SerdeError>) {
        if self.schemas.len() + self.unusable.len() >= MAX_CACHED_SCHEMAS {
            self.schemas.clear();
            self.unusable.clear();
        }
        match answer {
            Ok(schema) => drop(self.schemas.insert(id, schema.clone())),
            Err(SerdeError::Unavailable(_)) => {}
            Err(error) => drop(self.unusable.insert(id, (Instant::now(), error.clone()))),
        }
    }
}

fn parse(text: &str) -> Result<Arc<Schema>, SerdeError> {
    let invalid = |cause| SerdeError::Invalid(format!("not a self-contained Avro schema: {cause}"));
    text.parse().map(Arc::new).map_err(invalid)
}
