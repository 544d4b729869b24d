//! Where a broker is and how to log in to it.

use std::fmt;
use std::str::FromStr;

use native_tls::{Certificate, Identity, TlsConnector};
use percent_encoding::percent_decode_str;
use rtd_service::Secret;
use url::{Host, Url};

/// `mqtt://`, `mqtts://`, `tcp://` or `ssl://`, then `[USER[:PASSWORD]@]HOST[:PORT]`. It is shown
/// without the login.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BrokerUrl {
    pub host: String,
    port: Option<u16>,
    pub is_tls: bool,
    pub username: Option<Secret>,
    pub password: Option<Secret>,
}

/// Never quotes the URL, which may hold a password.
#[derive(Debug, thiserror::Error)]
#[error("expected mqtt://HOST:PORT, or mqtts, tcp or ssl; percent-encode a login")]
pub struct UrlError;

impl BrokerUrl {
    pub fn port(&self) -> u16 {
        self.port.unwrap_or(if self.is_tls { 8883 } else { 1883 })
    }

    pub fn set_port(&mut self, port: u16) {
        self.port = Some(port);
    }
}

impl FromStr for BrokerUrl {
    type Err = UrlError;

    fn from_str(text: &str) -> Result<Self, UrlError> {
        let url = Url::parse(text).map_err(|_| UrlError)?;
        let is_tls = match url.scheme() {
            "mqtt" | "tcp" => false,
            "mqtts" | "ssl" => true,
            _ => return Err(UrlError),
        };
        // Anything after the address is most likely the rest of a password that was not encoded.
        if !matches!(&url[url::Position::BeforePath..], "" | "/") {
            return Err(UrlError);
        }
        let host = match url.host().ok_or(UrlError)? {
            Host::Ipv6(address) => address.to_string(),
            host => host.to_string(),
        };
        let decoded = |text| Secret::new(percent_decode_str(text).decode_utf8_lossy());
        let username = Some(url.username()).filter(|name| !name.is_empty()).map(decoded);
        Ok(Self { host, port: url.port(), is_tls, username, password: url.password().map(decoded) })
    }
}

impl fmt::Display for BrokerUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = if self.is_tls { "mqtts" } else { "mqtt" };
        let (open, close) = if self.host.contains(':') { ("[", "]") } else { ("", "") };
        write!(f, "{scheme}://{open}{}{close}:{}", self.host, self.port())
    }
}

/// TLS that trusts only the authorities in `ca_pem`, or else the system's.
pub fn tls_connector(
    ca_pem: Option<&[u8]>,
    identity: Option<Identity>,
) -> Result<TlsConnector, native_tls::Error> {
    let mut builder = TlsConnector::builder();
    if let Some(pem) = &ca_pem.map(rtd_service::settings::plain_pem) {
        // The stack of a file without certificates is empty rather than an error.
        Certificate::from_pem(pem)?;
        builder.disable_built_in_roots(true);
        for authority in Certificate::stack_from_pem(pem)? {
            builder.add_root_certificate(authority);
        }
    }
    if let Some(identity) = identity {
        builder.identity(identity);
    }
    builder.build()
}

/// A topic on which a broker speaks first, to subscribe to on every connection.
#[derive(Clone, Debug)]
pub struct Greeting {
    pub topic: String,
    /// Whether nothing may be published until [`Link::accept_greeting`] has accepted one.
    pub is_required: bool,
}

/// Everything needed for one connection.
#[derive(Clone, Debug)]
pub struct Endpoint {
    pub url: BrokerUrl,
    pub client_id: String,
    /// Used if the URL asks for TLS. `None` trusts the system's authorities.
    pub tls: Option<TlsConnector>,
    pub greeting: Option<Greeting>,
}

/// Supplies the endpoint anew for each connection, so that address and certificates can change.
/// [`Link::endpoint`] runs outside any async runtime, so it may block.
pub trait Link: Send + 'static {
    /// `failures` counts the attempts in a row that gave no lasting connection. An error is logged
    /// and counts as one more.
    fn endpoint(&mut self, failures: u32) -> Result<Endpoint, String>;

    fn accept_greeting(&mut self, _payload: &[u8]) -> bool {
        true
    }
}

impl Link for Endpoint {
    fn endpoint(&mut self, _: u32) -> Result<Endpoint, String> {
        Ok(self.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn four_schemes_are_read_with_their_default_ports() {
        for (text, shown) in [
            ("mqtt://broker", "mqtt://broker:1883"),
            ("TCP://broker:1/", "mqtt://broker:1"),
            ("ssl://me:hunter2@broker", "mqtts://broker:8883"),
            ("mqtts://[::1]:2", "mqtts://[::1]:2"),
        ] {
            assert_eq!(text.parse::<BrokerUrl>().unwrap().to_string(), shown);
        }
        for text in ["", "broker:1883", "http://broker", "mqtt://", "mqtt://me:1/x@broker"] {
            assert!(text.parse::<BrokerUrl>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_login_is_decoded_and_never_shown() {
        let url: BrokerUrl = "mqtt://me:hunter%2F2@broker".parse().unwrap();
        assert!(!format!("{url} {url:?}").contains("hunter"));
        assert_eq!(url.password, Some(Secret::new("hunter/2")));
    }
}
