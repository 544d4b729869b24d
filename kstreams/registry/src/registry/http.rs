//! The two registry calls that the Avro serde needs.
//!
//! Only the registry's own verdict on a schema is `Invalid`. Anything else, a wrong password or
//! address included, is `Unavailable`, so that a bad setting never dead-letters good records.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use base64::Engine;
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use ureq::http::Request;
use ureq::tls::{PemItem, RootCerts, TlsConfig, TlsProvider};
use url::Url;

use super::SchemaId;
use kstreams_core::serdes::SerdeError;
use kstreams_core::{Error, Result};

/// Well under the transaction timeout, since a lookup happens inside a transaction.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
const REGISTER_PAUSES: [Duration; 3] =
    [Duration::from_millis(50), Duration::from_millis(150), Duration::from_millis(400)];
const CONTENT_TYPE: &str = "application/vnd.schemaregistry.v1+json";
const SCHEMA_NOT_FOUND: u32 = 40403;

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

pub(super) struct Client {
    agent: ureq::Agent,
    servers: Vec<Server>,
}

struct Server {
    /// Without user info, so that it can be logged.
    base: Url,
    authorization: Option<String>,
}

#[derive(Default, Deserialize)]
struct Reply {
    id: Option<u32>,
    schema: Option<String>,
    error_code: Option<u32>,
    #[serde(default)]
    message: String,
}

impl Client {
    pub fn new(config: RegistryConfig) -> Result<Self> {
        let servers = config.url.split(',').map(|url| Server::new(url, config.basic_auth.clone()));
        let roots =
            config.ca_file.as_deref().map_or(Ok(RootCerts::PlatformVerifier), read_roots)?;
        let tls = TlsConfig::builder().provider(TlsProvider::NativeTls).root_certs(roots).build();
        let agent = ureq::Agent::config_builder()
            .timeout_global(Some(REQUEST_TIMEOUT))
            .http_status_as_error(false)
            .tls_config(tls)
            .build();
        Ok(Self { agent: agent.into(), servers: servers.collect::<Result<_>>()? })
    }

    /// Of registrations that arrive together, Apicurio fails all but one, some with the 409 that
    /// also means "incompatible". So only a refusal that is repeated counts.
    pub fn register(&self, subject: &str, schema: &str) -> Result<u32, SerdeError> {
        let started = Instant::now();
        let mut answer = self.try_register(subject, schema);
        for pause in REGISTER_PAUSES {
            if answer.is_ok() || started.elapsed() >= 2 * REQUEST_TIMEOUT {
                break;
            }
            std::thread::sleep(pause);
            answer = self.try_register(subject, schema);
        }
        answer
    }

    fn try_register(&self, subject: &str, schema: &str) -> Result<u32, SerdeError> {
        let body = serde_json::json!({ "schema": schema }).to_string();
        match self.call(&["subjects", subject, "versions"], Some(&body))? {
            (200, Reply { id: Some(id), .. }) => Ok(id),
            (409 | 422, Reply { message, .. }) => Err(SerdeError::Invalid(format!(
                "the registry refused the schema for {subject}: {message}"
            ))),
            (status, reply) => Err(unexpected(status, &reply)),
        }
    }

    pub fn schema(&self, id: SchemaId) -> Result<String, SerdeError> {
        let (kind, name) = match id {
            SchemaId::Number(number) => ("ids", number.to_string()),
            SchemaId::Guid(guid) => ("guids", guid.to_string()),
        };
        let unknown = || SerdeError::Invalid(format!("{id} is not in the registry"));
        // Registries keep ids in a Java int, and answer larger ones with a generic error.
        if matches!(id, SchemaId::Number(number) if i32::try_from(number).is_err()) {
            return Err(unknown());
        }
        match self.call(&["schemas", kind, &name], None)? {
            (200, Reply { schema: Some(schema), .. }) => Ok(schema),
            (404, Reply { error_code: Some(SCHEMA_NOT_FOUND), .. }) => Err(unknown()),
            // Older registries have no such path, so no record of theirs can name a GUID.
            (404, _) if matches!(id, SchemaId::Guid(_)) => Err(unknown()),
            (status, reply) => Err(unexpected(status, &reply)),
        }
    }

    fn call(&self, path: &[&str], body: Option<&str>) -> Result<(u16, Reply), SerdeError> {
        let mut failures = Vec::new();
        for server in &self.servers {
            // A path or a query can hold a key.
            let name = server.base.origin().ascii_serialization();
            match server.call(&self.agent, path, body) {
                Ok((status, _)) if status >= 500 => failures.push(format!("{name}: HTTP {status}")),
                Ok(answer) => return Ok(answer),
                Err(cause) => failures.push(format!("{name}: {cause}")),
            }
        }
        let failures = failures.join("; ");
        Err(SerdeError::Unavailable(format!("the schema registry is unavailable: {failures}")))
    }
}

impl Server {
    fn new(url: &str, basic_auth: Option<(String, String)>) -> Result<Self> {
        let mut base = Url::parse(url.trim())
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or(Error::Config("the schema registry URL must be an http(s):// address".into()))?;
        let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let in_url = (!base.username().is_empty())
            .then(|| (decode(base.username()), decode(base.password().unwrap_or_default())));
        let authorization = basic_auth.or(in_url).map(|(user, password)| {
            let pair = base64::prelude::BASE64_STANDARD.encode(format!("{user}:{password}"));
            format!("Basic {pair}")
        });
        // Both succeed for every http(s) URL.
        let _ = (base.set_username(""), base.set_password(None));
        Ok(Self { base, authorization })
    }

    fn call(
        &self,
        agent: &ureq::Agent,
        path: &[&str],
        body: Option<&str>,
    ) -> Result<(u16, Reply), ureq::Error> {
        let mut url = self.base.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        let mut request = Request::builder().uri(url.as_str());
        if let Some(authorization) = &self.authorization {
            request = request.header("Authorization", authorization);
        }
        let mut response = match body {
            Some(body) => {
                agent.run(request.method("POST").header("Content-Type", CONTENT_TYPE).body(body)?)
            }
            None => agent.run(request.body(())?),
        }?;
        let reply = serde_json::from_slice(&response.body_mut().read_to_vec()?).unwrap_or_default();
        Ok((response.status().as_u16(), reply))
    }
}

fn unexpected(status: u16, reply: &Reply) -> SerdeError {
    let hint = if matches!(status, 401 | 403) { "check the credentials" } else { "check its URL" };
    let message = &reply.message;
    SerdeError::Unavailable(format!(
        "the schema registry answered HTTP {status} ({hint}) {message}"
    ))
}

/// The authorities in a PEM file.
fn read_roots(file: &Path) -> Result<RootCerts> {
    let problem =
        |cause: &dyn std::fmt::Display| Error::Config(format!("{}: {cause}", file.display()));
    let pem = kstreams_http::plain_pem(&std::fs::read(file).map_err(|cause| problem(&cause))?);
    let mut certificates = Vec::new();
    for item in ureq::tls::parse_pem(&pem) {
        if let PemItem::Certificate(certificate) = item.map_err(|cause| problem(&cause))? {
            certificates.push(certificate);
        }
    }
    if certificates.is_empty() {
        return Err(problem(&"it holds no PEM certificate"));
    }
    Ok(RootCerts::new_with_certs(&certificates))
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;
    use std::thread::JoinHandle;

    use super::*;

    /// Answers one request, and returns its head.
    fn answering(status: u16, body: &'static str) -> (Client, JoinHandle<String>) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://ann:p%40ss@{}/api/", listener.local_addr().unwrap());
        let server = std::thread::spawn(move || {
            let (mut socket, _) = listener.accept().unwrap();
            let lines = BufReader::new(&socket).lines().map(Result::unwrap);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            write!(socket, "HTTP/1.1 {status} X\r\nContent-Length: {}\r\n\r\n{body}", body.len())
                .unwrap();
            head.join("\n")
        });
        (Client::new(RegistryConfig { url, ..Default::default() }).unwrap(), server)
    }

    #[test]
    fn the_base_path_and_user_info_of_the_url_are_used() {
        let (client, server) = answering(200, r#"{"schema": "\"long\""}"#);
        assert_eq!(client.schema(SchemaId::Number(7)).unwrap(), "\"long\"");
        let head = server.join().unwrap();
        assert!(head.starts_with("GET /api/schemas/ids/7 "), "{head}");
        assert!(head.contains("Basic YW5uOnBAc3M="), "{head}");
    }

    #[test]
    fn only_the_registrys_own_verdict_makes_a_record_invalid() {
        let (client, _) = answering(404, r#"{"error_code": 40403}"#);
        assert!(matches!(client.schema(SchemaId::Number(7)), Err(SerdeError::Invalid(_))));
        for (status, body) in [(404, "<html>"), (401, "{}"), (503, ""), (200, "<html>")] {
            let error = answering(status, body).0.schema(SchemaId::Number(7)).unwrap_err();
            assert!(matches!(error, SerdeError::Unavailable(_)), "{status}: {error}");
            assert!(!["p%40ss", "/api"].iter().any(|it| error.to_string().contains(it)), "{error}");
        }
    }

    #[test]
    fn a_bundle_that_an_editor_saved_keeps_every_authority() {
        let one = "\u{feff}-----BEGIN CERTIFICATE-----\r\nAAAA\r\n-----END CERTIFICATE-----\r\n";
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, one.repeat(2)).unwrap();
        assert!(matches!(read_roots(file.path()), Ok(RootCerts::Specific(all)) if all.len() == 2));
    }
}
