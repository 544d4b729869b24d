//! Gets the id of a schema of ours: by registering it, or where that is not allowed, by looking it up.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use schema_registry_converter::async_impl::schema_registry::perform_sr_call;
use schema_registry_converter::schema_registry_common::{RawRegisteredSchema, SrCall};
use serde_json::json;

use super::{Client, SCHEMA_NOT_FOUND, SUBJECT_NOT_FOUND, escaped, not_a_schema, wait};
use crate::registry::Definition;
use crate::registry::transport::{Failure, REQUEST_TIMEOUT, Refusal};
use kstreams_core::serdes::SerdeError;

const PAUSES: [Duration; 3] =
    [Duration::from_millis(50), Duration::from_millis(150), Duration::from_millis(400)];

impl Client {
    pub fn register(
        &self,
        format: &str,
        subject: &str,
        definition: &Definition,
        may_register: bool,
    ) -> Result<u32, SerdeError> {
        let mut it = Registration { client: self, format, may_register, versions: HashMap::new() };
        let body = it.body(definition)?;
        Ok(it.place(subject, &body)?.id.ok_or_else(not_a_schema)?)
    }
}

struct Registration<'a> {
    client: &'a Client,
    format: &'a str,
    may_register: bool,
    /// Of the references so far, by subject and digest. Many files can import the same one.
    versions: HashMap<(&'a str, uuid::Uuid), u32>,
}

impl<'a> Registration<'a> {
    /// The request for `definition`, once all that it refers to is in the registry.
    fn body(&mut self, definition: &'a Definition) -> Result<String, SerdeError> {
        let mut body = json!({"schema": definition.text, "schemaType": self.format});
        let references = definition.references.iter().map(|it| {
            let version = self.version(&it.subject, &it.target)?;
            Ok(json!({"name": it.name, "subject": it.subject, "version": version}))
        });
        let references = references.collect::<Result<Vec<_>, SerdeError>>()?;
        if !references.is_empty() {
            body["references"] = references.into();
        }
        Ok(body.to_string())
    }

    fn version(&mut self, subject: &'a str, definition: &'a Definition) -> Result<u32, SerdeError> {
        if let Some(version) = self.versions.get(&(subject, definition.digest)) {
            return Ok(*version);
        }
        let body = self.body(definition)?;
        let version = match self.place(subject, &body)?.version {
            Some(version) => version,
            // The answer to a registration may have only the id.
            None => self.look_up(subject, &body)?.version.ok_or_else(not_a_schema)?,
        };
        self.versions.insert((subject, definition.digest), version);
        Ok(version)
    }

    /// Of registrations that arrive together, Apicurio fails all but one, some with the 409 that
    /// also means "incompatible". So only a refusal that is repeated counts.
    fn place(&self, subject: &str, body: &str) -> Result<RawRegisteredSchema, SerdeError> {
        if !self.may_register {
            return self.look_up(subject, body);
        }
        let (path, started, mut pauses) = (escaped(subject), Instant::now(), PAUSES.into_iter());
        loop {
            let failure = match wait(perform_sr_call(&self.client.0, SrCall::PostNew(&path, body)))
            {
                Ok(registered) => return Ok(registered),
                Err(Failure::Answered(403, _)) => return self.look_up(subject, body),
                Err(failure) => failure,
            };
            // Apicurio 2.3 fails on a Protobuf schema that it already has.
            if started.elapsed() < REQUEST_TIMEOUT
                && let Ok(known) = self.look_up(subject, body)
            {
                return Ok(known);
            }
            match (pauses.next().filter(|_| started.elapsed() < 2 * REQUEST_TIMEOUT), failure) {
                (Some(pause), _) => std::thread::sleep(pause),
                (None, Failure::Answered(409 | 422, Refusal { message, .. })) => {
                    return Err(SerdeError::Invalid(format!(
                        "the registry refused the schema for {subject}: {message}"
                    )));
                }
                (None, failure) => return Err(failure.into()),
            }
        }
    }

    /// A missing schema is no fault of the record, and someone may yet register it.
    fn look_up(&self, subject: &str, body: &str) -> Result<RawRegisteredSchema, SerdeError> {
        let path = escaped(subject);
        match wait(perform_sr_call(&self.client.0, SrCall::PostForVersion(&path, body))) {
            Err(Failure::Answered(
                404,
                Refusal { error_code: SUBJECT_NOT_FOUND | SCHEMA_NOT_FOUND, .. },
            )) => Err(SerdeError::Unavailable(format!(
                "the schema is not registered under {subject}, and this client may not register it"
            ))),
            answer => Ok(answer?),
        }
    }
}
