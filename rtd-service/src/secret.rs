//! Keeps credentials out of help, errors and logs.

use std::convert::Infallible;
use std::fmt;
use std::str::FromStr;

/// A setting that is never printed.
///
/// Parsing cannot fail, because clap quotes a value that it refuses. Check the content afterwards.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    /// The text, for the one place that must send it.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl FromStr for Secret {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(Self::new(text))
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("<secret>")
    }
}

/// A URL fit for a log: without user info, query and fragment, where API keys travel.
pub fn redact_url(url: &str) -> String {
    match url::Url::parse(url) {
        // An `@` in the path suggests a password with an unescaped `/`.
        Ok(url) if url.has_host() && !url.path().contains('@') => {
            let address = &url[url::Position::BeforeHost..url::Position::AfterPath];
            format!("{}://{address}", url.scheme())
        }
        _ => "<hidden URL>".to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_lose_user_info_and_query() {
        assert_eq!(
            redact_url("https://me:hunter2@feed.example:8443/vp.pb?key=hunter2#hunter2"),
            "https://feed.example:8443/vp.pb"
        );
        for malformed in ["me:hunter2@feed.example", "http://me:12/hunter2@feed.example"] {
            assert_eq!(redact_url(malformed), "<hidden URL>");
        }
    }
}
