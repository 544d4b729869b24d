//! The service's settings, checked and put together.

mod agemo;
mod yaml;

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use rtd_mqtt::{Endpoint, UrlError, trust_file};
use rtd_service::Secret;
use rtd_service::settings::{listen_address, positive_duration};
use url::Url;

pub use self::agemo::AgemoFlags;
use self::agemo::Constants;
use crate::allow_list::{AllowList, make_dialable};
use crate::chariott::Registration;
use crate::hub::Timers;

pub(crate) const DEFAULT_LISTEN: SocketAddr =
    SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 50051);
const DEFAULT_BROKER: &str = "mqtt://127.0.0.1:1883";

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Topics on demand")]
pub struct PubSubSettings {
    /// Mosquitto broker for topics on demand: mqtt[s]://[USER:PASSWORD@]HOST[:PORT] [default: off
    /// in rtd run, mqtt://127.0.0.1:1883 in rtd-pubsub]
    #[arg(long, env, value_name = "URL")]
    pubsub_broker_url: Option<Secret>,

    /// The broker's address as clients are told it [default: the one above, without its login]
    #[arg(long, env, value_name = "URL")]
    pubsub_advertised_broker_url: Option<Secret>,

    /// PEM file of the authorities to trust for mqtts [default: the system's]
    #[arg(long, env, value_name = "FILE")]
    pubsub_ca_file: Option<PathBuf>,

    /// Where to serve gRPC: HOST:PORT, or a port on loopback [default: 50051]
    #[arg(long, env, value_name = "ADDRESS", value_parser = listen_address)]
    pubsub_listen: Option<SocketAddr>,

    /// Host names, addresses and networks that may be called back, besides loopback
    #[arg(long, env, value_name = "LIST")]
    pubsub_callback_allow: Option<AllowList>,

    /// Bearer token that CreateTopic and DeleteTopic must carry [default: none]
    #[arg(long, env, value_name = "TOKEN")]
    pubsub_token: Option<Secret>,

    /// Time between STOP reminders for a topic that nobody listens to
    #[arg(long, env, value_name = "DURATION", default_value = "30s", value_parser = positive_duration)]
    pubsub_remind_after: Duration,

    /// Delete a topic when its publisher has been unreachable, or its subject unwanted, this long
    #[arg(long, env, value_name = "DURATION", default_value = "1h", value_parser = positive_duration)]
    pubsub_expire_after: Duration,
}

#[derive(Debug)]
pub struct Config {
    /// Whether [`Service::publish`](crate::Service::publish) will be called.
    pub has_pipeline: bool,
    pub(crate) listen: SocketAddr,
    /// Without a client id.
    pub broker: Endpoint,
    pub(crate) advertised_broker: String,
    pub(crate) broker_protocol: String,
    pub(crate) deletion_message: String,
    pub(crate) allow_list: AllowList,
    pub(crate) token: Option<Secret>,
    pub(crate) timers: Timers,
    /// Its `uri` is empty unless one was given.
    chariott: Option<Registration>,
}

impl PubSubSettings {
    pub fn is_configured(&self) -> bool {
        self.pubsub_broker_url.is_some()
    }

    pub fn config(&self) -> Result<Config> {
        let broker = self.pubsub_broker_url.as_ref().map_or(DEFAULT_BROKER, Secret::expose);
        let broker = broker_url(broker).context("PUBSUB_BROKER_URL (messaging_uri)")?;
        let mut advertised = match &self.pubsub_advertised_broker_url {
            Some(url) => Url::parse(url.expose()).ok().filter(Url::has_host),
            None => Some(broker.clone()),
        }
        .context("PUBSUB_ADVERTISED_BROKER_URL: expected an address such as mqtt://HOST:PORT")?;
        // Neither fails on a URL with a host.
        let _ = (advertised.set_password(None), advertised.set_username(""));

        let tls =
            self.pubsub_ca_file.as_deref().map(trust_file).transpose().context("PUBSUB_CA_FILE")?;
        let url = broker.as_str().parse().context("PUBSUB_BROKER_URL (messaging_uri)")?;
        let constants = Constants::default();
        Ok(Config {
            has_pipeline: true,
            listen: self.pubsub_listen.unwrap_or(DEFAULT_LISTEN),
            broker: Endpoint { url, client_id: String::new(), tls, greeting: None },
            advertised_broker: advertised.into(),
            broker_protocol: constants.mqtt_v5_kind,
            deletion_message: constants.topic_deletion_message,
            allow_list: self.pubsub_callback_allow.clone().unwrap_or_default(),
            token: self.pubsub_token.clone(),
            timers: Timers { reminder: self.pubsub_remind_after, expiry: self.pubsub_expire_after },
            chariott: None,
        })
    }
}

impl Config {
    /// What to tell Chariott about a service that listens on `address`.
    pub(crate) fn registration(&self, mut address: SocketAddr) -> Option<Registration> {
        let mut registration = self.chariott.clone()?;
        if registration.entry.uri.is_empty() {
            if address.ip().is_unspecified() {
                address.set_ip(Ipv4Addr::LOCALHOST.into());
            }
            registration.entry.uri = format!("http://{address}");
        }
        Some(registration)
    }
}

pub(crate) fn broker_url(text: &str) -> Result<Url, UrlError> {
    let mut url = Url::parse(text).map_err(|_| UrlError)?;
    make_dialable(&mut url);
    Ok(url)
}
