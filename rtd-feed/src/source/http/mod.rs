//! Fetches a feed over HTTP: one deadline for everything, conditional requests, and credentials
//! that only the configured server sees.

mod client;
mod secrets;
#[cfg(test)]
mod tests;

use std::fmt::Display;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::ensure;
use reqwest::cookie::{CookieStore, Jar};
use rtd_service::Secret;
use rtd_service::http::header::{self, HeaderMap, HeaderValue};
use rtd_service::http::{self, Client, Method, Response, StatusCode};
use url::Url;

use super::{ReadError, quoted};
use crate::{DecodeError, FetchSettings, Snapshot, decode};
use secrets::Words;

/// As much of an error page as is read, to show how it starts.
const ERROR_PAGE_BYTES: usize = 64 << 10;
const MAX_REDIRECTS: usize = 5;

/// A mistaken `Retry-After` must not silence the feed for days.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);

pub(crate) struct HttpFeed {
    client: Arc<Client>,
    url: Url,
    /// The user's headers. Any of them may be a key.
    credentials: HeaderMap,
    /// The body of a POST. Without one, the request is a GET.
    body: Option<Secret>,
    secret_words: Words,
    /// `If-None-Match` and `If-Modified-Since`, from the last answer that could be decoded.
    conditions: HeaderMap,
    timeout: Duration,
    max_size: usize,
}

impl HttpFeed {
    pub fn new(url: Url, settings: &FetchSettings) -> anyhow::Result<Self> {
        ensure!(
            settings.feed_body.is_none() || settings.feed_method != Some(Method::GET),
            "FEED_BODY needs FEED_METHOD=POST"
        );
        let empty = || (settings.feed_method == Some(Method::POST)).then(|| Secret::new(""));
        let credentials = secrets::credentials(&url, settings)?;
        Ok(Self {
            client: client::shared(settings.feed_ca_file.as_deref())?,
            body: settings.feed_body.clone().or_else(empty),
            secret_words: Words::of(&url, &credentials, settings),
            credentials,
            url,
            conditions: HeaderMap::new(),
            timeout: settings.feed_timeout,
            max_size: settings.feed_max_size,
        })
    }

    pub fn url(&self) -> &Url {
        &self.url
    }

    /// Makes the next request ask for the whole body.
    pub fn forget_validators(&mut self) {
        self.conditions.clear();
    }

    pub fn fetch(&mut self) -> Result<Option<Snapshot>, ReadError> {
        let max_size = self.max_size;
        self.fetch_with(|status, body| match status {
            // The date keeps a feed that rests at night from counting as frozen. It is not the
            // feed's own clock, so it moves no window.
            StatusCode::NO_CONTENT => {
                Ok(Snapshot { timestamp: Some(kstreams::now_millis()), ..Snapshot::default() })
            }
            _ => decode(body, max_size),
        })
    }

    /// What `read` makes of the body, or `None` if that is still the last one that it could read.
    pub fn fetch_with<T, E: Display>(
        &mut self,
        read: impl FnOnce(StatusCode, &[u8]) -> Result<T, E>,
    ) -> Result<Option<T>, ReadError> {
        let mut secret_words = self.secret_words.clone();
        let (answer, is_own_server) = self.follow_redirects(&mut secret_words)?;
        let (status, headers) = (answer.status(), answer.headers().clone());
        if status == StatusCode::NOT_MODIFIED && !self.conditions.is_empty() {
            return Ok(None);
        }
        if !status.is_success() {
            let mut advice = String::from(match status.as_u16() {
                401 | 403 if !is_own_server => {
                    " after a redirect to another host, which gets no credentials"
                }
                401 | 403 => "; check FEED_USERNAME, FEED_PASSWORD or FEED_HEADERS",
                405 => "; check FEED_METHOD",
                _ => "",
            });
            if let Ok(page @ [_, ..]) = http::read_body(answer, ERROR_PAGE_BYTES).as_deref() {
                advice += &format!(" ({})", describe(&headers, page, &secret_words));
            }
            let retry_after = retry_after(&headers, SystemTime::now());
            return Err(ReadError::Status { status, advice, retry_after });
        }

        // After a bad body the server must not be able to answer "not modified".
        self.conditions.clear();
        let body = self.read_body(answer)?;
        let content = read(status, &body).map_err(|error| {
            // Parsers quote what they refuse.
            let error = error.to_string();
            let (said, quotation) = error.split_at(error.find('"').unwrap_or(error.len()));
            let cause = said.to_owned() + &secret_words.hide_in(quotation);
            let body = describe(&headers, &body, &secret_words);
            ReadError::Unreadable(format!("{cause} ({status}, {body})"))
        })?;
        // To a POST, these would mean "change nothing unless".
        for (given, asked) in [
            (header::ETAG, header::IF_NONE_MATCH),
            (header::LAST_MODIFIED, header::IF_MODIFIED_SINCE),
        ] {
            let value = headers.get(given).filter(|value| value.to_str().is_ok());
            if let (Some(value), None) = (value, &self.body) {
                self.conditions.insert(asked, value.clone());
            }
        }
        Ok(Some(content))
    }

    /// The final answer, and whether it came from the configured server. The addresses and cookies
    /// on the way join `secret_words`.
    fn follow_redirects(&self, secret_words: &mut Words) -> Result<(Response, bool), ReadError> {
        let started = Instant::now();
        let (mut url, mut body) = (self.url.clone(), self.body.as_ref());
        // Cookies last for one poll, so no server can make them pile up.
        let cookies = Jar::default();
        for _ in 0..=MAX_REDIRECTS {
            let time_left = self.timeout.checked_sub(started.elapsed());
            let time_left = time_left.ok_or(ReadError::Timeout(self.timeout))?;
            let cookie = cookies.cookies(&url).inspect(|it| secret_words.add_header(it));
            let answer = self.send(&url, body, cookie, time_left)?;
            let status = answer.status().as_u16();
            if !matches!(status, 301..=303 | 307 | 308) {
                return Ok((answer, is_same_server(&self.url, &url)));
            }
            cookies.set_cookies(&mut answer.headers().get_all(header::SET_COOKIE).iter(), &url);
            url = answer
                .headers()
                .get(header::LOCATION)
                .and_then(|location| url.join(location.to_str().ok()?).ok())
                .filter(|next| matches!(next.scheme(), "http" | "https"))
                .ok_or(ReadError::Redirect("the server redirected without a usable address"))?;
            secret_words.add_url(&url);
            // As in a browser, only these two repeat a POST.
            body = body.filter(|_| matches!(status, 307 | 308));
            if body.is_some_and(|it| !it.expose().is_empty()) && !is_same_server(&self.url, &url) {
                return Err(ReadError::Redirect(
                    "the server redirected to another host, which does not get FEED_BODY",
                ));
            }
        }
        Err(ReadError::Redirect("the server redirected too many times"))
    }

    fn send(
        &self,
        url: &Url,
        body: Option<&Secret>,
        cookie: Option<HeaderValue>,
        time_left: Duration,
    ) -> Result<Response, ReadError> {
        let mut headers = HeaderMap::new();
        if is_same_server(&self.url, url) {
            headers.clone_from(&self.credentials);
        }
        headers.extend(self.conditions.clone());
        if let Some(cookie) = cookie {
            // A request has one such header, and FEED_HEADERS may have filled it.
            let all = headers.get_all(header::COOKIE).iter().chain([&cookie]);
            let joined = all.map(HeaderValue::as_bytes).collect::<Vec<_>>().join(&b"; "[..]);
            headers.insert(header::COOKIE, HeaderValue::from_bytes(&joined).unwrap_or(cookie));
        }
        // Without user info, from which the client would make an `Authorization` of its own.
        let address = &url[url::Position::BeforeHost..url::Position::AfterQuery];
        let address = format!("{}://{address}", url.scheme());
        let request = match body.map(Secret::expose) {
            Some(body) => {
                headers.entry(header::CONTENT_TYPE).or_insert(content_type(body));
                // Servers insist on a length even for an empty body.
                headers.insert(header::CONTENT_LENGTH, body.len().into());
                self.client.post(address).body(body.to_owned())
            }
            None => self.client.get(address),
        };
        request.headers(headers).timeout(time_left).send().map_err(|error| match error.into() {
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

fn content_type(body: &str) -> HeaderValue {
    HeaderValue::from_static(match body.trim_start().chars().next() {
        Some('{' | '[') => "application/json",
        Some('<') => "application/xml",
        _ => "application/x-www-form-urlencoded",
    })
}

/// A body's type, size and first characters.
fn describe(headers: &HeaderMap, body: &[u8], secret_words: &Words) -> String {
    let given = headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let kind = given.and_then(|value| value.split(';').next()).unwrap_or("no type");
    let start = quoted(&secret_words.hide_in(&decode::opening(body)));
    format!("{kind:.60}, {} bytes, starting {start}", body.len())
}

/// The same origin, or the usual step from `http` up to `https` on the same host.
fn is_same_server(configured: &Url, other: &Url) -> bool {
    let is_upgrade = other.scheme() == "https"
        && other.host() == configured.host()
        && (configured.port(), other.port()) == (None, None);
    other.origin() == configured.origin() || is_upgrade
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
