//! Who may connect, and who may write.

use anyhow::ensure;
use axum::http::{HeaderMap, header};
use rtd_service::Secret;
use rtd_service::server::is_loopback_host;
use subtle::ConstantTimeEq;

use crate::hub::Access;
use crate::{LiveSettings, limits};

pub struct Policy {
    is_loopback: bool,
    is_read_only: bool,
    origins: Vec<String>,
    token: Option<Secret>,
    admin_token: Option<Secret>,
}

impl Policy {
    pub fn new(settings: &LiveSettings) -> anyhow::Result<Self> {
        let policy = Self {
            is_loopback: settings.live_listen.is_none_or(|address| address.ip().is_loopback()),
            is_read_only: settings.live_read_only,
            origins: settings.live_allowed_origins.clone(),
            token: settings.live_token.clone(),
            admin_token: settings.live_admin_token.clone(),
        };
        ensure!(
            policy.is_loopback || policy.is_read_only || policy.token.is_some(),
            "LIVE_LISTEN is not on loopback, so anybody could write: \
             set LIVE_TOKEN, or LIVE_READ_ONLY=true"
        );
        let tokens = [("LIVE_TOKEN", &policy.token), ("LIVE_ADMIN_TOKEN", &policy.admin_token)];
        for (name, token) in tokens {
            let is_long = |token: &Secret| token.expose().len() >= limits::SHORTEST_SECRET;
            ensure!(token.as_ref().is_none_or(is_long), "{name} needs at least 16 characters");
        }
        Ok(policy)
    }

    /// Whether only this machine's users can see the map.
    pub fn is_local(&self) -> bool {
        self.is_loopback && self.origins.is_empty()
    }

    /// Whether to serve a request with these headers. Only browsers must send an `Origin`.
    pub fn admits(&self, host: &str, origin: Option<&str>) -> bool {
        if self.origins.iter().any(|allowed| allowed == "*") {
            return true;
        }
        // A site can point its own name at 127.0.0.1, and is then its own origin here.
        let is_our_host = !self.is_loopback
            || is_loopback_host(host)
            || self.origins.iter().any(|allowed| authority(allowed).eq_ignore_ascii_case(host));
        let is_our_origin = |origin: &str| {
            authority(origin).eq_ignore_ascii_case(host) || self.origins.iter().any(|o| o == origin)
        };
        is_our_host && origin.is_none_or(is_our_origin)
    }

    /// Whether a token could give more than a client has without one.
    pub fn takes_token(&self) -> bool {
        !self.is_read_only && (self.token.is_some() || self.admin_token.is_some())
    }

    /// What a client with this token may do. `None` is a wrong token.
    pub fn access(&self, offered: Option<&str>) -> Option<Access> {
        let is = |token: &Option<Secret>| {
            let pair = token.as_ref().zip(offered);
            pair.is_some_and(|(ours, theirs)| {
                ours.expose().as_bytes().ct_eq(theirs.as_bytes()).into()
            })
        };
        if self.is_read_only {
            Some(Access::Read)
        } else if is(&self.admin_token) {
            Some(Access::Admin)
        } else if self.token.is_none() || is(&self.token) {
            Some(Access::Write)
        } else {
            offered.is_none().then_some(Access::Read)
        }
    }
}

pub fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    headers.get(header::AUTHORIZATION)?.to_str().ok()?.strip_prefix("Bearer ")
}

/// Some Java clients send an origin with no scheme.
fn authority(origin: &str) -> &str {
    origin.split_once("://").map_or(origin, |(_, authority)| authority)
}

#[cfg(test)]
mod tests {
    use super::*;

    const TOKEN: &str = "sixteen-letters!";
    const EVERYWHERE: (&str, &str) = ("LIVE_LISTEN", "0.0.0.0:8080");

    fn policy(variables: &[(&str, &str)]) -> anyhow::Result<Policy> {
        Policy::new(&crate::settings::for_test(variables))
    }

    #[test]
    fn listening_widely_needs_a_token_or_read_only() {
        assert!(policy(&[EVERYWHERE]).err().unwrap().to_string().contains("LIVE_TOKEN"));
        assert!(policy(&[EVERYWHERE, ("LIVE_ADMIN_TOKEN", TOKEN)]).is_err());
        assert!(policy(&[EVERYWHERE, ("LIVE_TOKEN", "short")]).is_err());

        let read_only = policy(&[EVERYWHERE, ("LIVE_READ_ONLY", "true"), ("LIVE_TOKEN", TOKEN)]);
        assert_eq!(read_only.unwrap().access(Some(TOKEN)), Some(Access::Read));
        let guarded = policy(&[EVERYWHERE, ("LIVE_TOKEN", TOKEN)]).unwrap();
        let accesses = [Some(TOKEN), None, Some("")].map(|token| guarded.access(token));
        assert_eq!(accesses, [Some(Access::Write), Some(Access::Read), None]);
        assert!(guarded.admits("map.example", Some("https://map.example")));
        assert!(!guarded.admits("map.example", Some("https://other.example")));
    }

    #[test]
    fn on_loopback_only_our_own_page_and_listed_sites_are_admitted() {
        let origins = "https://a.example, HTTPS://Maps.Example:443/";
        let policy = policy(&[("LIVE_ALLOWED_ORIGINS", origins)]).unwrap();
        for (host, origin, is_admitted) in [
            ("127.0.0.1:8080", None, true),
            ("[::1]:8080", Some("http://[::1]:8080"), true),
            ("localhost:8080", Some("localhost:8080"), true),
            ("localhost:8080", Some("https://maps.example"), true),
            ("maps.example", Some("https://maps.example"), true),
            ("localhost:8080", Some("http://maps.example"), false),
            ("localhost:8080", Some("http://localhost:3000"), false),
            ("localhost:8080", Some("null"), false),
            ("rebound.example:8080", Some("http://rebound.example:8080"), false),
            ("rebound.example:8080", None, false),
        ] {
            assert_eq!(policy.admits(host, origin), is_admitted, "{host} {origin:?}");
        }
    }
}
