//! Requests to Elasticsearch and Kibana: addresses, credentials and trust.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use rtd_service::http::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use rtd_service::http::{self, Method};
use rtd_service::{Secret, redact_url};
use url::Url;

use crate::ElasticSettings;

pub const JSON: &str = "application/json";
const MAX_REPLY_BYTES: usize = 16 << 20;
/// Load balancers forget an idle connection without closing it.
const LONGEST_IDLE: Duration = Duration::from_secs(15);
const QUOTED_BYTES: usize = 400;
/// Hiding a shorter part of the path wherever it occurs would garble the server's words.
const SHORTEST_KEY: usize = 6;

/// An answer other than 2xx.
#[derive(Debug, thiserror::Error)]
#[error("{server} answered HTTP {status}: {body}")]
pub struct Refusal {
    pub server: String,
    pub status: u16,
    pub body: String,
}

impl Refusal {
    pub fn status_of(error: &anyhow::Error) -> Option<u16> {
        error.downcast_ref::<Self>().map(|refusal| refusal.status)
    }
}

/// One or more equivalent servers. A failure moves on to the next.
pub struct Client {
    client: http::Client,
    servers: Vec<Server>,
    current: AtomicUsize,
}

struct Server {
    /// Without user info or a final slash.
    base: String,
    /// What a message may say of it.
    shown: String,
    /// The path and its longer parts. They may be a key, and error pages quote them.
    hidden: Vec<String>,
    authorization: Option<HeaderValue>,
}

impl Client {
    /// A client for the comma-separated `urls` of the setting `name`. Nothing is contacted.
    pub fn new(name: &str, urls: &Secret, settings: &ElasticSettings) -> anyhow::Result<Self> {
        let given = authorization(settings)?;
        let servers = urls.expose().split(',').map(|url| Server::new(url, given.clone()));
        let servers = servers.collect::<anyhow::Result<_>>().context(name.to_owned())?;
        let ca_file = settings.elasticsearch_ca_file.as_deref();
        let client = http::client_builder(settings.elasticsearch_timeout, ca_file)
            .context("ELASTICSEARCH_CA_FILE")?
            .pool_max_idle_per_host(settings.elasticsearch_concurrency.into())
            .pool_idle_timeout(LONGEST_IDLE)
            .build()?;
        Ok(Self { client, servers, current: AtomicUsize::new(0) })
    }

    /// The body of a successful answer.
    pub fn call(
        &self,
        method: &str,
        path: &str,
        content_type: &str,
        body: &[u8],
    ) -> anyhow::Result<Vec<u8>> {
        let turn = self.current.load(Ordering::Relaxed);
        let Server { base, shown, hidden, authorization } =
            &self.servers[turn % self.servers.len()];
        let mut request = self.client.request(method.parse::<Method>()?, format!("{base}/{path}"));
        request = request.header("kbn-xsrf", "true");
        if let Some(authorization) = authorization {
            request = request.header(AUTHORIZATION, authorization);
        }
        if !body.is_empty() {
            request = request.header(CONTENT_TYPE, content_type).body(body.to_vec());
        }
        let exchange = || {
            let response = request.send()?;
            Ok::<_, http::Error>((response.status(), http::read_body(response, MAX_REPLY_BYTES)?))
        };
        let outcome = exchange();
        if !outcome.as_ref().is_ok_and(|(status, _)| status.as_u16() < 500) {
            self.current.store(turn.wrapping_add(1), Ordering::Relaxed);
        }
        let (status, reply) = outcome.with_context(|| format!("cannot reach {shown}"))?;
        if !status.is_success() {
            let text = String::from_utf8_lossy(&reply).into_owned();
            let text = hidden.iter().fold(text, |text, part| text.replace(part, "..."));
            let body =
                text[..text.floor_char_boundary(QUOTED_BYTES)].replace(char::is_control, " ");
            bail!(Refusal { server: shown.clone(), status: status.as_u16(), body });
        }
        Ok(reply)
    }
}

impl Server {
    fn new(text: &str, given: Option<String>) -> anyhow::Result<Self> {
        let url = Url::parse(text.trim())
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https") && !url.path().contains('@'))
            .context("expected an address such as http://localhost:9200")?;
        let decode = |text| percent_decode_str(text).decode_utf8_lossy();
        let in_url = (!url.username().is_empty())
            .then(|| basic(&decode(url.username()), &decode(url.password().unwrap_or_default())));
        let mut authorization = given.or(in_url).map(HeaderValue::try_from).transpose()?;
        authorization.iter_mut().for_each(|value| value.set_sensitive(true));
        let path = url.path().trim_end_matches('/');
        let parts = path.split('/').filter(|part| part.len() >= SHORTEST_KEY);
        let hidden = std::iter::once(path).filter(|path| !path.is_empty()).chain(parts);
        Ok(Self {
            base: format!("{}{path}", url.origin().ascii_serialization()),
            shown: redact_url(url.as_str()),
            hidden: hidden.flat_map(|part| [part.to_owned(), decode(part).into_owned()]).collect(),
            authorization,
        })
    }
}

fn authorization(settings: &ElasticSettings) -> anyhow::Result<Option<String>> {
    let login = (&settings.elasticsearch_username, &settings.elasticsearch_password);
    Ok(match (&settings.elasticsearch_api_key, login) {
        (None, (None, None)) => None,
        (None, (Some(user), Some(password))) => Some(basic(user.expose(), password.expose())),
        (None, _) => bail!("set both ELASTICSEARCH_USERNAME and ELASTICSEARCH_PASSWORD"),
        (Some(key), (None, None)) => {
            let key = key.expose();
            ensure!(
                key.bytes().all(|byte| byte.is_ascii_graphic()),
                "ELASTICSEARCH_API_KEY must be the encoded key, or ID:KEY"
            );
            let encoded = if key.contains(':') { BASE64_STANDARD.encode(key) } else { key.into() };
            Some(format!("ApiKey {encoded}"))
        }
        (Some(_), _) => bail!("set ELASTICSEARCH_API_KEY or ELASTICSEARCH_USERNAME, not both"),
    })
}

fn basic(user: &str, password: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")))
}

#[cfg(test)]
pub(crate) mod tests {
    use std::io::{BufRead, BufReader, Read, Write};
    use std::net::TcpListener;
    use std::sync::mpsc::{Receiver, channel};

    use clap::{Args, FromArgMatches};

    use super::*;

    /// A client of a server that gives `answer` each request's first line and body, and the requests.
    pub fn scripted(
        answer: impl Fn(&str) -> (u16, &'static str) + Send + 'static,
    ) -> (Client, Receiver<String>) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("--elasticsearch-url=http://{}", listener.local_addr().unwrap());
        let (seen, requests) = channel();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let mut input = BufReader::new(&client);
                let lines = input.by_ref().lines().map_while(Result::ok);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let length =
                    head.iter().find_map(|it| it.strip_prefix("content-length: ")?.parse().ok());
                let mut request = head[0].clone();
                input.take(length.unwrap_or(0)).read_to_string(&mut request).unwrap();
                let (status, body) = answer(&request);
                seen.send(request).unwrap();
                write!(&client, "HTTP/1.1 {status} X\r\nConnection: close\r\n\r\n{body}").unwrap();
            }
        });
        let command = ElasticSettings::augment_args(clap::Command::new("test"));
        let flags = command.mut_args(|flag| flag.env(None)).get_matches_from(["test", &url]);
        (ElasticSettings::from_arg_matches(&flags).unwrap().client().unwrap(), requests)
    }
}
