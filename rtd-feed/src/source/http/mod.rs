//! Fetches a feed over HTTP: one deadline for everything, conditional requests, and credentials
//! that only the configured server sees.

mod client;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::Context;
use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use rtd_service::Secret;
use rtd_service::http::header::{self, HeaderMap, HeaderName, HeaderValue};
use rtd_service::http::{self, Client, Response, StatusCode};
use url::Url;

use super::ReadError;
use crate::{DecodeError, FetchSettings, Snapshot, decode};

const MAX_REDIRECTS: usize = 5;

/// A mistaken `Retry-After` must not silence the feed for days.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);

pub(super) struct HttpFeed {
    client: Arc<Client>,
    url: Url,
    /// The user's headers. Any of them may be a key.
    credentials: HeaderMap,
    /// `If-None-Match` and `If-Modified-Since`, from the last answer that could be decoded.
    conditions: HeaderMap,
    timeout: Duration,
    max_size: usize,
}

impl HttpFeed {
    pub fn new(url: Url, settings: &FetchSettings) -> anyhow::Result<Self> {
        Ok(Self {
            client: client::shared(settings.feed_ca_file.as_deref())?,
            credentials: credentials(&url, settings)?,
            url,
            conditions: HeaderMap::new(),
            timeout: settings.feed_timeout,
            max_size: settings.feed_max_size,
        })
    }

    pub fn url(&self) -> &Url {
        &self.url
    }

    pub fn fetch(&mut self) -> Result<Option<Snapshot>, ReadError> {
        let (answer, is_own_server) = self.follow_redirects()?;
        let (status, headers) = (answer.status(), answer.headers().clone());
        if status == StatusCode::NOT_MODIFIED && !self.conditions.is_empty() {
            return Ok(None);
        }
        if !status.is_success() {
            let advice = match status.as_u16() {
                401 | 403 if !is_own_server => {
                    " after a redirect to another host, which gets no credentials"
                }
                401 | 403 => "; check FEED_USERNAME, FEED_PASSWORD or FEED_HEADERS",
                _ => "",
            };
            let retry_after = retry_after(&headers, SystemTime::now());
            return Err(ReadError::Status { status, advice, retry_after });
        }

        // After a bad body the server must not be able to answer "not modified".
        self.conditions.clear();
        let snapshot = decode(&self.read_body(answer)?, self.max_size)?;
        for (given, asked) in [
            (header::ETAG, header::IF_NONE_MATCH),
            (header::LAST_MODIFIED, header::IF_MODIFIED_SINCE),
        ] {
            if let Some(value) = headers.get(given).filter(|value| value.to_str().is_ok()) {
                self.conditions.insert(asked, value.clone());
            }
        }
        Ok(Some(snapshot))
    }

    /// The final answer, and whether it came from the configured server.
    fn follow_redirects(&self) -> Result<(Response, bool), ReadError> {
        let started = Instant::now();
        let mut url = self.url.clone();
        for _ in 0..=MAX_REDIRECTS {
            let time_left = self.timeout.checked_sub(started.elapsed());
            let answer = self.get(&url, time_left.ok_or(ReadError::Timeout(self.timeout))?)?;
            if !matches!(answer.status().as_u16(), 301..=303 | 307 | 308) {
                return Ok((answer, is_same_server(&self.url, &url)));
            }
            url = answer
                .headers()
                .get(header::LOCATION)
                .and_then(|location| url.join(location.to_str().ok()?).ok())
                .filter(|next| matches!(next.scheme(), "http" | "https"))
                .ok_or(ReadError::Redirect("the server redirected without a usable address"))?;
        }
        Err(ReadError::Redirect("the server redirected too many times"))
    }

    fn get(&self, url: &Url, time_left: Duration) -> Result<Response, ReadError> {
        // Without user info, from which the client would make an `Authorization` of its own.
        let address = &url[url::Position::BeforeHost..url::Position::AfterQuery];
        let mut request = self.client.get(format!("{}://{address}", url.scheme()));
        let credentials = is_same_server(&self.url, url).then_some(&self.credentials);
        for (name, value) in credentials.into_iter().flatten().chain(&self.conditions) {
            request = request.header(name, value);
        }
        request.timeout(time_left).send().map_err(|error| match error.into() {
            http::Error::Timeout => ReadError::Timeout(self.timeout),
            error => ReadError::Request(error.to_string()),
        })
    }

    fn read_body(&self, answer: Response) -> Result<Vec<u8>, ReadError> {
        http::read_body(answer, self.max_size).map_err(|error| match error {
            http::Error::TooLarge(limit) => DecodeError::TooLarge(limit).into(),
            http::Error::Timeout => ReadError::Timeout(self.timeout),
            error => ReadError::CutOff(error.to_string()),
        })
    }
}

/// The same origin, or the usual step from `http` up to `https` on the same host.
fn is_same_server(configured: &Url, other: &Url) -> bool {
    let is_upgrade = other.scheme() == "https"
        && other.host() == configured.host()
        && (configured.port(), other.port()) == (None, None);
    other.origin() == configured.origin() || is_upgrade
}

fn credentials(url: &Url, settings: &FetchSettings) -> anyhow::Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    for line in
        settings.feed_headers.iter().map(Secret::expose).filter(|line| !line.trim().is_empty())
    {
        let (name, value) =
            parse_header(line).context("FEED_HEADERS: expected `Name: value` in ASCII")?;
        headers.append(name, value);
    }

    let part = |setting: &Option<Secret>, in_url: &str| match setting {
        Some(secret) => secret.expose().as_bytes().to_vec(),
        None => percent_decode_str(in_url).collect(),
    };
    let user = part(&settings.feed_username, url.username());
    let password = part(&settings.feed_password, url.password().unwrap_or_default());
    if !(user.is_empty() && password.is_empty()) {
        let pair = BASE64_STANDARD.encode([user, password].join(&b':'));
        headers.entry(header::AUTHORIZATION).or_insert(format!("Basic {pair}").parse()?);
    }
    Ok(headers)
}

fn parse_header(line: &str) -> Option<(HeaderName, HeaderValue)> {
    let (name, value) = line.split_once(':').filter(|_| line.is_ascii())?;
    Some((name.trim().parse().ok()?, value.trim().parse().ok()?))
}

/// `Retry-After` as seconds or as a date, which is taken against the server's clock if it gave it.
fn retry_after(headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
    let text = |name| headers.get(name)?.to_str().ok();
    let date = |name| httpdate::parse_http_date(text(name)?).ok();
    let wait = match text(header::RETRY_AFTER)?.parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => {
            date(header::RETRY_AFTER)?.duration_since(date(header::DATE).unwrap_or(now)).ok()?
        }
    };
    Some(wait.min(LONGEST_RETRY_AFTER))
}
