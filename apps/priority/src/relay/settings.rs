//! The relay's settings.

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::{ArgAction, value_parser};
use native_tls::Identity;
use rtd_service::settings::{byte_size, listen_address};
use rtd_service::{MonitorSettings, Secret};
use tokio_native_tls::{TlsAcceptor, TlsConnector};

use rtd_mqtt::{BrokerUrl, tls_connector, trust_file};

#[derive(Debug, clap::Args)]
pub struct RelaySettings {
    /// The broker: mqtt[s]://HOST[:PORT]. Each client logs in to it as itself.
    #[arg(long, env, value_name = "URL")]
    relay_broker_url: Secret,

    /// PEM file of the authorities to trust for mqtts [default: the system's]
    #[arg(long, env, value_name = "FILE")]
    relay_broker_ca_file: Option<PathBuf>,

    /// Where clients connect: HOST:PORT, or a port on loopback
    #[arg(long, env, value_name = "ADDRESS", default_value = "127.0.0.1:1884")]
    #[arg(value_parser = listen_address)]
    pub(super) relay_listen: SocketAddr,

    /// PEM certificate chain, to have clients use TLS
    #[arg(long, env, value_name = "FILE")]
    relay_tls_cert_file: Option<PathBuf>,

    /// Its private key, as PKCS #8 PEM
    #[arg(long, env, value_name = "FILE")]
    relay_tls_key_file: Option<PathBuf>,

    /// XML file of priority rules [default: alerts and signal state, positions, then aggregates]
    #[arg(long, env, value_name = "FILE")]
    pub(super) mqtt_priority_rules: Option<PathBuf>,

    /// Mark packets with the DSCP value of their message's class
    #[arg(long, env, value_name = "BOOL", default_value_t = true, action = ArgAction::Set)]
    #[arg(num_args = 0..=1, default_missing_value = "true")]
    pub(super) mqtt_dscp: bool,

    /// Connections at once
    #[arg(long, env, value_name = "N", default_value = "1000")]
    #[arg(value_parser = value_parser!(u32).range(1..=1_000_000))]
    pub(super) relay_max_clients: u32,

    #[command(flatten)]
    pub(super) limits: Limits,

    #[command(flatten)]
    pub(super) monitor: MonitorSettings,
}

/// For each client.
#[derive(Clone, Copy, Debug, clap::Args)]
pub(super) struct Limits {
    /// QoS 0 messages that may wait for a client; then the least urgent is dropped
    #[arg(long, env, value_name = "N", default_value = "10000")]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    pub relay_queue_messages: u32,

    /// The size of those, and again of QoS 1 and 2 messages, whose excess stays with the broker
    #[arg(long, env, value_name = "SIZE", default_value = "16MiB", value_parser = byte_size)]
    pub relay_queue_bytes: usize,

    /// Drop QoS 1 messages like QoS 0 ones, so that no overload can hold up the urgent
    #[arg(long, env)]
    pub relay_drop_qos1: bool,

    /// Pass on acknowledgements in the client's order and not the broker's. MQTT forbids that, and
    /// Mosquitto allows it
    #[arg(long, env)]
    pub relay_ack_at_once: bool,

    /// Unacknowledged messages at a client, which can no longer be overtaken
    #[arg(long, env, value_name = "N", default_value = "20")]
    #[arg(value_parser = value_parser!(u16).range(1..))]
    pub relay_in_flight: u16,

    /// A larger packet closes its connection
    #[arg(long, env, value_name = "SIZE", default_value = "16MiB", value_parser = byte_size)]
    pub relay_max_packet_bytes: usize,
}

impl RelaySettings {
    pub(super) fn broker(&self) -> Result<(BrokerUrl, Option<TlsConnector>)> {
        let url: BrokerUrl = self.relay_broker_url.expose().parse().context("RELAY_BROKER_URL")?;
        ensure!(
            url.username.is_none() && url.password.is_none(),
            "RELAY_BROKER_URL takes no login: each client's own is passed on"
        );
        let connector = match (&self.relay_broker_ca_file, url.is_tls) {
            (_, false) => None,
            (Some(file), true) => Some(trust_file(file).context("RELAY_BROKER_CA_FILE")?),
            (None, true) => Some(tls_connector(None, None)?),
        };
        Ok((url, connector.map(Into::into)))
    }

    pub(super) fn acceptor(&self) -> Result<Option<TlsAcceptor>> {
        if self.relay_tls_cert_file.is_none() && self.relay_tls_key_file.is_none() {
            return Ok(None);
        }
        let read = |file: &Option<PathBuf>, name: &str| {
            let file = file.as_ref().with_context(|| format!("TLS needs {name} too"))?;
            let pem = std::fs::read(file).map(|pem| rtd_service::settings::plain_pem(&pem));
            pem.with_context(|| format!("{name}: {}", file.display()))
        };
        let chain = read(&self.relay_tls_cert_file, "RELAY_TLS_CERT_FILE")?;
        let key = read(&self.relay_tls_key_file, "RELAY_TLS_KEY_FILE")?;
        let acceptor = Identity::from_pkcs8(&chain, &key).and_then(native_tls::TlsAcceptor::new);
        Ok(Some(acceptor.context("RELAY_TLS_CERT_FILE and RELAY_TLS_KEY_FILE")?.into()))
    }
}
