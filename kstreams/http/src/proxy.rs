//! The proxy that the environment names. reqwest's own reading would send loopback through it.

use reqwest::{NoProxy, Proxy};

const PROXY_VARIABLES: [&str; 6] =
    ["ALL_PROXY", "all_proxy", "HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"];
const LOOPBACK: &str = "localhost,127.0.0.0/8,::1";

/// The first HTTP proxy among the variables, for every host but loopback and those in `NO_PROXY`.
pub(crate) fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Option<Proxy> {
    let direct = variable("NO_PROXY").or_else(|| variable("no_proxy")).unwrap_or_default();
    if direct.split(',').any(|host| host.trim() == "*") {
        return None;
    }
    // reqwest writes `*.example.org` as `.example.org`.
    let direct = NoProxy::from_string(&format!("{LOOPBACK},{}", direct.replace("*.", ".")));
    let mut addresses = PROXY_VARIABLES.into_iter().filter_map(variable);
    let proxy = addresses.find_map(|address| {
        let scheme = address.split_once("://").map_or("http", |(scheme, _)| scheme);
        Proxy::all(&address).ok().filter(|_| matches!(scheme, "http" | "https"))
    })?;
    Some(proxy.no_proxy(direct))
}
