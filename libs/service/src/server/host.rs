//! Which `Host` a listener on loopback answers.
//!
//! A web site can point its own name at 127.0.0.1, and its pages may then read what is served
//! there. Such a request still has the site's name as its `Host`.

use axum::Router;
use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::IntoResponse;
use url::{Host, Url};

/// Whether `host`, with or without a port, can only mean this machine.
pub fn is_loopback_host(host: &str) -> bool {
    parse(host).is_some_and(|host| match host {
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.is_loopback(),
        Host::Domain(name) => name == "localhost" || name.ends_with(".localhost"),
    })
}

/// The name in a host, a `host:port` or a URL, as [`only_for_hosts`] takes it.
pub fn host_name(text: &str) -> Result<String, String> {
    let host = parse(text.trim().split_once("://").map_or(text.trim(), |(_, rest)| rest));
    host.map(|host| host.to_string()).ok_or_else(|| "expected a name such as jobs.example".into())
}

/// Answers 403 to a `Host` that is neither loopback nor among the `names` that `setting` allows.
pub fn only_for_hosts(routes: Router, setting: &'static str, names: Vec<String>) -> Router {
    routes.layer(middleware::from_fn(move |request: Request, next: Next| {
        // A browser always sends one, and some load balancers' checks do not.
        let is_ours = request.headers().get(header::HOST).is_none_or(|host| {
            let host = host.to_str().unwrap_or_default();
            is_loopback_host(host) || host_name(host).is_ok_and(|name| names.contains(&name))
        });
        async move {
            match is_ours {
                true => next.run(request).await,
                false => (StatusCode::FORBIDDEN, format!("this host is not in {setting}\n"))
                    .into_response(),
            }
        }
    }))
}

fn parse(host: &str) -> Option<Host> {
    Some(Url::parse(&format!("http://{host}")).ok()?.host()?.to_owned())
}
