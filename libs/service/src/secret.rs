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

/// A URL fit for a log: scheme, host and port. An API key may be anywhere in the rest.
pub fn redact_url(url: &str) -> String {
    match url::Url::parse(url) {
        // An `@` in the rest suggests a login with an unescaped `/`, `?` or `#`, read as the host.
        Ok(url) if url.has_host() && !url[url::Position::BeforePath..].contains('@') => {
            let address = &url[url::Position::BeforeHost..url::Position::AfterPort];
            let rest = if matches!(url.path(), "" | "/") { "" } else { "/..." };
            format!("{}://{address}{rest}", url.scheme())
        }
        _ => "<hidden URL>".to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_keep_only_their_server() {
        assert_eq!(
            redact_url("https://me:hunter2@feed.example:8443/hunter2/vp.pb?key=hunter2#hunter2"),
            "https://feed.example:8443/..."
        );
        assert_eq!(redact_url("http://feed.example/?key=hunter2"), "http://feed.example");
        for malformed in [
            "me:hunter2@feed.example",
            "http://me:12/hunter2@feed.example",
            "http://hunter2?x@feed.example",
        ] {
            assert_eq!(redact_url(malformed), "<hidden URL>");
        }
    }
}
