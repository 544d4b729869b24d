//! What a request carries that only the configured server may see, and that no log may show.

use anyhow::Context;
use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use rtd_service::Secret;
use rtd_service::http::header::{self, HeaderMap, HeaderName, HeaderValue};
use url::Url;

use crate::FetchSettings;

/// Shorter words turn up inside others by chance.
const SHORTEST_PART: usize = 6;

/// The user's headers, and basic authentication.
pub(super) fn credentials(url: &Url, settings: &FetchSettings) -> anyhow::Result<HeaderMap> {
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

/// The words of a request that a server might repeat in its answer, as in "unknown key 4f2a".
#[derive(Clone, Default)]
pub(super) struct Words(Vec<String>);

impl Words {
    pub fn of(url: &Url, headers: &HeaderMap, settings: &FetchSettings) -> Self {
        let mut words = Self::default();
        words.add_url(url);
        headers.values().for_each(|value| words.add_header(value));
        let given = [&settings.feed_username, &settings.feed_password, &settings.feed_body];
        given.into_iter().flatten().for_each(|secret| words.add(secret.expose()));
        words
    }

    pub fn add_url(&mut self, url: &Url) {
        let parts = [url.username(), url.password().unwrap_or_default(), url.path()];
        parts.into_iter().chain(url.query()).for_each(|part| self.add(part));
    }

    pub fn add_header(&mut self, value: &HeaderValue) {
        self.add(&String::from_utf8_lossy(value.as_bytes()));
    }

    fn add(&mut self, text: &str) {
        for text in [text, &percent_decode_str(text).decode_utf8_lossy()] {
            let words = text.split(|it: char| !it.is_alphanumeric()).filter(|it| !it.is_empty());
            self.0.extend(words.map(str::to_lowercase));
        }
    }

    /// `text` with `***` for each word that is one of these, holds one or is part of one.
    pub fn hide_in(&self, text: &str) -> String {
        let holds = |whole: &str, part: &str| part.len() >= SHORTEST_PART && whole.contains(part);
        let mut hidden = String::new();
        for piece in text.split_inclusive(|it: char| !it.is_alphanumeric()) {
            let word = piece.trim_end_matches(|it: char| !it.is_alphanumeric());
            let lower = word.to_lowercase();
            let is_secret =
                self.0.iter().any(|it| *it == lower || holds(&lower, it) || holds(it, &lower));
            hidden.extend([if is_secret { "***" } else { word }, &piece[word.len()..]]);
        }
        hidden
    }
}
