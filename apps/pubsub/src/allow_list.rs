//! Which addresses the service may call back, so that a caller cannot aim it at anything else.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

use ipnet::IpNet;
use url::{Host, Url};

/// Loopback, and these. A name is allowed by its spelling, never by what it resolves to, which
/// could change between the check and the call.
#[derive(Clone, Debug, Default)]
pub(crate) struct AllowList {
    networks: Vec<IpNet>,
    names: Vec<String>,
}

impl AllowList {
    /// The address to dial for a publisher's `callback`, which is rebuilt from what was checked.
    pub fn admit(&self, callback: &str) -> Result<String, Refusal> {
        let mut url = Url::parse(callback).map_err(|_| Refusal::Malformed)?;
        let has_login = !url.username().is_empty() || url.password().is_some();
        if url.scheme() != "http" || has_login {
            return Err(Refusal::Malformed);
        }
        make_dialable(&mut url);
        let allows = |address: IpAddr| {
            address.is_loopback() || self.networks.iter().any(|network| network.contains(&address))
        };
        let is_allowed = match url.host().ok_or(Refusal::Malformed)? {
            Host::Domain(name) => name == "localhost" || self.names.iter().any(|it| it == name),
            Host::Ipv4(address) => allows(address.into()),
            Host::Ipv6(address) => allows(address.to_canonical()),
        };
        is_allowed.then(|| url.origin().ascii_serialization()).ok_or(Refusal::NotAllowed)
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    Malformed,
    NotAllowed,
}

/// Programs give out the address that they listen on. "Every interface" is no place to connect to,
/// so it becomes loopback.
pub(crate) fn make_dialable(url: &mut Url) {
    let loopback: IpAddr = match url.host_str() {
        Some("0.0.0.0") => Ipv4Addr::LOCALHOST.into(),
        Some("[::]") => Ipv6Addr::LOCALHOST.into(),
        _ => return,
    };
    url.set_ip_host(loopback).expect("it has a host");
}

impl FromStr for AllowList {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut list = Self::default();
        for entry in text.split([',', ' ']).filter(|entry| !entry.is_empty()) {
            let network = entry.parse().or_else(|_| entry.parse::<IpAddr>().map(IpNet::from));
            match (network, Host::parse(entry)) {
                (Ok(network), _) => list.networks.push(network),
                (_, Ok(Host::Domain(name))) if !name.contains('*') => list.names.push(name),
                _ => return Err(format!("{entry} is no host name, address or network")),
            }
        }
        Ok(list)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_and_what_is_listed_is_admitted() {
        let list: AllowList = "192.0.2.0/25, Bus.Example,2001:db8::1".parse().unwrap();
        for (callback, dialled) in [
            ("http://127.0.0.1:1/path", "http://127.0.0.1:1"),
            ("HTTP://LocalHost:1", "http://localhost:1"),
            ("http://0.0.0.0:50061", "http://127.0.0.1:50061"),
            ("http://192.0.2.7:1", "http://192.0.2.7:1"),
            ("http://bus.example:1", "http://bus.example:1"),
            ("http://[2001:db8::1]:1", "http://[2001:db8::1]:1"),
        ] {
            assert_eq!(list.admit(callback).as_deref(), Ok(dialled));
        }
        for host in ["192.0.2.200", "[::ffff:192.0.2.200]", "localhost.example", "a.bus.example"] {
            assert_eq!(list.admit(&format!("http://{host}:1")), Err(Refusal::NotAllowed));
        }
        for callback in ["", "127.0.0.1:1", "unix:///socket", "http://localhost@bus.example"] {
            assert_eq!(list.admit(callback), Err(Refusal::Malformed));
        }
        assert_eq!(AllowList::default().admit("http://192.0.2.7:1"), Err(Refusal::NotAllowed));
    }

    #[test]
    fn a_mistyped_entry_is_refused() {
        for entry in ["192.0.2.0/33", "*.example", "bus.example:1", "http://bus.example"] {
            assert!(entry.parse::<AllowList>().is_err(), "{entry}");
        }
    }
}
