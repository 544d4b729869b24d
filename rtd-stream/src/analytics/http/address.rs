//! The address at which the other instances reach this one.

use std::net::{SocketAddr, ToSocketAddrs, UdpSocket};

use reqwest::Url;

/// `HOST:PORT` or a URL, as a URL without a slash at its end. The error does not repeat the text.
pub(crate) fn advertised_url(text: &str) -> Result<String, &'static str> {
    let (text, expected) = (text.trim(), "expected HOST:PORT, or an http or https URL");
    let scheme = if text.contains("://") { "" } else { "http://" };
    let url = Url::parse(&format!("{scheme}{text}")).map_err(|_| expected)?;
    let has_login = !url.username().is_empty() || url.password().is_some();
    match url.host_str() {
        _ if !matches!(url.scheme(), "http" | "https") => Err(expected),
        _ if has_login || url.query().is_some() || url.fragment().is_some() => {
            Err("it is shown to others, so it cannot have a login, a query or a fragment")
        }
        Some("0.0.0.0" | "[::]") => Err("it must name this host as the other instances reach it"),
        _ => Ok(url.as_str().trim_end_matches('/').to_owned()),
    }
}

/// Where it listens. If that is on every interface, the one that leads to the brokers stands for it.
pub(super) fn default_url(mut listening: SocketAddr, bootstrap_servers: &str) -> Option<String> {
    if listening.ip().is_unspecified() {
        let servers = bootstrap_servers.split(',').filter_map(|it| it.trim().rsplit('/').next());
        let brokers = servers.filter_map(|server| server.to_socket_addrs().ok()).flatten();
        // Connecting a UDP socket chooses the interface, and sends nothing.
        let socket = UdpSocket::bind((listening.ip(), 0)).ok()?;
        brokers.into_iter().find(|broker| socket.connect(broker).is_ok())?;
        listening.set_ip(socket.local_addr().ok()?.ip().to_canonical());
    }
    Some(format!("http://{listening}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_taken_as_people_write_it_but_never_with_a_secret() {
        for text in ["job-1:9462", " HTTP://Job-1:9462/ "] {
            assert_eq!(advertised_url(text).as_deref(), Ok("http://job-1:9462"));
        }
        assert_eq!(advertised_url("https://[::1]/a/").as_deref(), Ok("https://[::1]/a"));
        for text in ["", "ftp://job", "job:port", "0.0.0.0:9462", "ann:key@job", "job/?key=1"] {
            assert!(advertised_url(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_listener_on_every_interface_advertises_the_one_that_leads_to_the_brokers() {
        let url = |listening: &str, servers| default_url(listening.parse().unwrap(), servers);
        assert_eq!(url("127.0.0.2:80", "").unwrap(), "http://127.0.0.2:80");
        assert_eq!(url("0.0.0.0:80", ", SSL://127.0.0.1:9092").unwrap(), "http://127.0.0.1:80");
        assert_eq!(url("0.0.0.0:80", ""), None);
    }
}
