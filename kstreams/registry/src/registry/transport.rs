//! Sends the requests that `schema_registry_converter` makes, as its middleware.
//!
//! The crate's own sending reads a reply of any size, quotes whole URLs in errors, has one login for
//! all servers and cannot name a subject with an id. So it is given a stand-in address, and sees no
//! real one.

use std::time::Duration;

use kstreams_core::{Error, Result, Token, TokenSource};
use kstreams_http::header::HeaderMap;
use kstreams_http::{StatusCode, read_body};
use percent_encoding::percent_decode_str;
use reqwest::redirect::Policy;
use reqwest::{Request, Response};
use reqwest_middleware::{Middleware, Next};
use serde::Deserialize;
use url::Url;

use super::RegistryConfig;

/// Nothing is ever sent to it.
pub(super) const STAND_IN_ADDRESS: &str = "http://registry.invalid";
/// Well under the transaction timeout, since a lookup happens inside a transaction.
pub(super) const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
pub(super) const MAX_REPLY_BYTES: usize = 10 << 20;

tokio::task_local! {
    /// Sent with the request. From a subject a registry finds the context that an id belongs to.
    pub(super) static QUERY: Vec<(&'static str, String)>;
}

/// Why a call gave no result. It holds no part of a URL but the origin.
#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("the schema registry is unavailable: {0}")]
    Unreachable(String),
    #[error("the schema registry answered HTTP {0} ({hint}) {message:.300}", hint = hint(*.0), message = .1.message)]
    Answered(u16, Refusal),
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Refusal {
    pub error_code: u32,
    pub message: String,
}

fn hint(status: u16) -> &'static str {
    match status {
        401 | 403 => "check the credentials",
        408 | 429 => "it is busy, or limits the rate of requests",
        _ => "check its URL",
    }
}

/// A login by token.
pub(super) struct Bearer {
    tokens: TokenSource,
    headers: HeaderMap,
}

impl Bearer {
    pub fn new(tokens: &TokenSource, headers: &[(&str, &str)]) -> Result<Self> {
        let headers = headers.iter().map(|(name, value)| {
            name.parse().ok().zip(value.parse().ok()).ok_or_else(|| {
                Error::Config(format!("the registry's header {name:?} has a bad name or value"))
            })
        });
        Ok(Self { tokens: tokens.clone(), headers: headers.collect::<Result<_>>()? })
    }
}

pub(super) struct Transport {
    http: kstreams_http::Client,
    servers: Vec<Server>,
    bearer: Option<Bearer>,
}

struct Server {
    /// Without user info.
    base: Url,
    login: Option<(String, String)>,
}

impl Transport {
    pub fn new(config: &RegistryConfig, bearer: Option<Bearer>) -> Result<Self> {
        let servers = config.url.split(',').map(|url| Server::new(url, config.basic_auth.clone()));
        let servers = servers.collect::<Result<_>>()?;
        let http = kstreams_http::client_builder(REQUEST_TIMEOUT, config.ca_file.as_deref())
            // reqwest keeps a login from other hosts.
            .and_then(|builder| Ok(builder.redirect(Policy::default()).build()?))
            .map_err(|cause| Error::Config(cause.to_string()))?;
        Ok(Self { http, servers, bearer })
    }

    /// The body from the first server that answers.
    fn send(&self, request: &Request) -> Result<Vec<u8>, Failure> {
        let token = self.bearer.as_ref().map(|bearer| bearer.tokens.token()).transpose();
        let token = token.map_err(|cause| Failure::Unreachable(format!("no token: {cause}")))?;
        let mut failures = Vec::new();
        for server in &self.servers {
            // A path or a query can hold a key.
            let name = server.base.origin().ascii_serialization();
            match self.send_to(server, request, token.as_ref()) {
                Ok((status, body)) if status.is_success() => return Ok(body),
                Ok((status, _)) if status.as_u16() >= 500 => {
                    failures.push(format!("{name}: HTTP {}", status.as_u16()));
                }
                Ok((status, body)) => {
                    let mut refusal: Refusal = serde_json::from_slice(&body).unwrap_or_default();
                    if let Some((bearer, token)) = self.bearer.as_ref().zip(token) {
                        refusal.message = refusal.message.replace(token.expose(), "(hidden)");
                        if status == StatusCode::UNAUTHORIZED {
                            bearer.tokens.renew_soon();
                        }
                    }
                    return Err(Failure::Answered(status.as_u16(), refusal));
                }
                Err(cause) => failures.push(format!("{name}: {cause}")),
            }
        }
        Err(Failure::Unreachable(failures.join("; ")))
    }

    fn send_to(
        &self,
        server: &Server,
        request: &Request,
        token: Option<&Token>,
    ) -> Result<(StatusCode, Vec<u8>), kstreams_http::Error> {
        let mut call = (self.http.request(request.method().clone(), server.address(request.url())))
            .headers(request.headers().clone());
        if let Some((bearer, token)) = self.bearer.as_ref().zip(token) {
            call = call.headers(bearer.headers.clone()).bearer_auth(token.expose());
        } else if let Some((user, password)) = &server.login {
            call = call.basic_auth(user, Some(password));
        }
        if let Some(body) = request.body().and_then(|body| body.as_bytes()) {
            call = call.body(body.to_vec());
        }
        let response = call.send()?;
        Ok((response.status(), read_body(response, MAX_REPLY_BYTES)?))
    }
}

#[async_trait::async_trait]
impl Middleware for Transport {
    async fn handle(
        &self,
        request: Request,
        _: &mut http::Extensions,
        _: Next<'_>,
    ) -> reqwest_middleware::Result<Response> {
        let body = self.send(&request).map_err(reqwest_middleware::Error::middleware)?;
        Ok(http::Response::new(body).into())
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
        // Both succeed for every http(s) URL.
        let _ = (base.set_username(""), base.set_password(None));
        Ok(Self { base, login: basic_auth.or(in_url) })
    }

    /// The path and the query of `call`, after this server's own.
    fn address(&self, call: &Url) -> Url {
        let mut url = self.base.clone();
        url.set_path(&format!("{}{}", self.base.path().trim_end_matches('/'), call.path()));
        let more = QUERY.try_with(Vec::clone).unwrap_or_default();
        let more = more.into_iter().map(|(name, value)| (name.into(), value.into()));
        for (name, value) in call.query_pairs().chain(more) {
            url.query_pairs_mut().append_pair(&name, &value);
        }
        url
    }
}
