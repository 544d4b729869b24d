//! The registry calls that the serdes need, through `schema_registry_converter`.
//!
//! Only the registry's own verdict on a schema is `Invalid`. Anything else, a wrong password or
//! address included, is `Unavailable`, so that a bad setting never dead-letters good records.

mod registration;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::error::Error as _;

use kstreams_core::serdes::SerdeError;
use kstreams_core::{Error, Result};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use schema_registry_converter::async_impl::schema_registry::{self as calls, SrSettings};
use schema_registry_converter::error::SRCError;
use schema_registry_converter::schema_registry_common::{RegisteredSchema, SchemaType};

use super::transport::{
    Bearer, Failure, MAX_REPLY_BYTES, QUERY, Refusal, STAND_IN_ADDRESS, Transport,
};
use super::{Parsed, RegistryConfig, SchemaId};

const MAX_REFERENCES: usize = 100;
const SUBJECT_NOT_FOUND: u32 = 40401;
const VERSION_NOT_FOUND: u32 = 40402;
const SCHEMA_NOT_FOUND: u32 = 40403;

pub(super) struct Client(SrSettings);

/// A schema's text, and those of all that it refers to, each before its first user.
#[derive(Debug, Default)]
pub(crate) struct Texts {
    pub main: String,
    pub references: Vec<String>,
}

impl Client {
    pub fn new(config: &RegistryConfig, bearer: Option<Bearer>) -> Result<Self> {
        let transport = on_own_thread(|| Transport::new(config, bearer))??;
        let mut settings = SrSettings::new_builder(STAND_IN_ADDRESS.into());
        let settings = settings.no_proxy().with_middleware(transport).build();
        settings.map(Self).map_err(|cause| Error::Config(cause.to_string()))
    }

    pub fn schema<P: Parsed>(&self, subject: &str, id: SchemaId) -> Result<Texts, SerdeError> {
        let main = self.find(subject, id, P::QUERY)?;
        // A reply without a type means Avro, but some registries leave every type out.
        let format = match &main.schema_type {
            SchemaType::Protobuf => "PROTOBUF",
            SchemaType::Json => "JSON",
            _ => P::FORMAT,
        };
        if format != P::FORMAT {
            return Err(SerdeError::Invalid(format!("{id} is {format}, not {}", P::FORMAT)));
        }
        let mut references = Vec::new();
        if P::NEEDS_REFERENCES {
            self.add_references(&main, &mut HashSet::new(), &mut references)?;
        }
        Ok(Texts { main: main.schema, references })
    }

    fn find(
        &self,
        subject: &str,
        id: SchemaId,
        query: &[(&'static str, &str)],
    ) -> Result<RegisteredSchema, SerdeError> {
        let query = |subject: Option<&str>| {
            let pairs = query.iter().copied().chain(subject.map(|it| ("subject", it)));
            pairs.map(|(name, value)| (name, value.to_owned())).collect()
        };
        let by_id = |number, subject| {
            wait(QUERY.scope(query(subject), calls::get_schema_by_id(number, &self.0)))
        };
        let answer = match id {
            // Registries keep ids in a Java int, and answer larger ones with a generic error.
            SchemaId::Number(number) if i32::try_from(number).is_err() => return Err(id.unknown()),
            SchemaId::Number(number) => match by_id(number, Some(subject)) {
                // The writer may name its subjects in another way.
                Err(Failure::Answered(403 | 404, _)) => by_id(number, None),
                answer => answer,
            },
            SchemaId::Guid(guid) => {
                let guid = guid.to_string();
                match wait(QUERY.scope(query(None), calls::get_schema_by_guid(&guid, &self.0))) {
                    // An older registry has no such path, and neither has a wrong address. Only the
                    // registry will say that it lacks an id.
                    Err(Failure::Answered(404, it)) if it.error_code != SCHEMA_NOT_FOUND => {
                        Err(by_id(i32::MAX as u32, None).err().ok_or_else(|| id.unknown())?)
                    }
                    answer => answer,
                }
            }
        };
        answer.map_err(|failure| match failure {
            Failure::Answered(404, Refusal { error_code: SCHEMA_NOT_FOUND, .. }) => id.unknown(),
            failure => failure.into(),
        })
    }

    fn add_references(
        &self,
        user: &RegisteredSchema,
        seen: &mut HashSet<(String, u32)>,
        texts: &mut Vec<String>,
    ) -> Result<(), SerdeError> {
        for reference in &user.references {
            let (subject, version) = (in_context_of(user, &reference.subject), reference.version);
            if !seen.insert((subject.clone(), version)) {
                continue;
            }
            if seen.len() > MAX_REFERENCES {
                return Err(SerdeError::Invalid(format!(
                    "the schema has over {MAX_REFERENCES} references"
                )));
            }
            let mut found = self.version(&subject, version)?;
            found.subject = Some(subject);
            // The text waits here while its own references are fetched, so it counts from now.
            let position = texts.len();
            texts.push(std::mem::take(&mut found.schema));
            if texts.iter().map(String::len).sum::<usize>() > MAX_REPLY_BYTES {
                return Err(SerdeError::Invalid(format!(
                    "the schema's references have over {MAX_REPLY_BYTES} bytes"
                )));
            }
            self.add_references(&found, seen, texts)?;
            texts[position..].rotate_left(1);
        }
        Ok(())
    }

    fn version(&self, subject: &str, version: u32) -> Result<RegisteredSchema, SerdeError> {
        let path = escaped(subject);
        match wait(calls::get_schema_by_subject_and_version(&self.0, &path, Some(version))) {
            Err(Failure::Answered(
                404,
                Refusal { error_code: SUBJECT_NOT_FOUND | VERSION_NOT_FOUND, .. },
            )) => Err(SerdeError::Invalid(format!(
                "the schema refers to version {version} of {subject:.200}, which is not in the registry"
            ))),
            answer => Ok(answer?),
        }
    }
}

impl From<Failure> for SerdeError {
    fn from(failure: Failure) -> Self {
        Self::Unavailable(failure.to_string())
    }
}

/// A subject in a context is `:.context:subject`. A reference without one means its user's.
fn in_context_of(user: &RegisteredSchema, subject: &str) -> String {
    let context = user.subject.as_deref().and_then(|it| it.strip_prefix(":.")?.split_once(':'));
    match context {
        Some((context, _)) if !subject.starts_with(":.") => format!(":.{context}:{subject}"),
        _ => subject.to_owned(),
    }
}

/// The crate escapes only slashes.
fn escaped(subject: &str) -> String {
    const SPECIAL: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b':');
    utf8_percent_encode(subject, SPECIAL).to_string()
}

fn wait<T: Send>(call: impl Future<Output = Result<T, SRCError>> + Send) -> Result<T, Failure> {
    let answer = on_own_thread(|| futures_executor::block_on(call));
    answer.map_err(|cause| Failure::Unreachable(cause.to_string()))?.map_err(|error| {
        let failure = match error.source().and_then(|it| it.downcast_ref()) {
            Some(reqwest_middleware::Error::Middleware(it)) => it.downcast_ref().cloned(),
            _ => None,
        };
        failure.unwrap_or_else(not_a_schema)
    })
}

fn not_a_schema() -> Failure {
    let message = "with something other than a schema".into();
    Failure::Answered(200, Refusal { error_code: 0, message })
}

/// A blocking HTTP client panics inside an async runtime, where a serde may well be used.
fn on_own_thread<T: Send>(work: impl FnOnce() -> T + Send) -> Result<T> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, work).map_err(|cause| {
            Error::Config(format!("no thread for the schema registry's client: {cause}"))
        })?;
        Ok(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}
