//! One connection of the test client. It is never reopened: a break would spoil a measurement.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use bytes::Bytes;
use jiff::Timestamp;
use rtd_service::Secret;
use rumqttc5::{
    AckMode, AsyncClient, Event, EventLoop, Outgoing, Packet, PublishOptions, QoS, UnsubAckReason,
};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use rtd_mqtt::{BrokerUrl, Endpoint, Lane, Marker, trust_file};

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_PACKET_BYTES: u32 = 16 << 20;
const REQUESTS: usize = 16;
/// Room for a kept session's backlog, which can come before the answer to SUBSCRIBE.
const UNREAD_MESSAGES: usize = 1 << 16;

#[derive(Debug, clap::Args)]
pub(super) struct Broker {
    /// A host, or mqtt[s]://[USER:PASSWORD@]HOST[:PORT]
    #[arg(short, long, env = "MQTT_URL", value_name = "ADDRESS", default_value = "127.0.0.1")]
    broker_address: Secret,
    /// [default: the address's, or 1883]
    #[arg(short = 'P', long)]
    port: Option<u16>,
    /// PEM file of the authorities to trust for mqtts [default: the system's]
    #[arg(long, env = "MQTT_CA_FILE", value_name = "FILE")]
    ca_file: Option<PathBuf>,
}

#[derive(Default)]
pub(super) struct Session {
    pub client_id: Option<String>,
    pub is_kept: bool,
    /// Acknowledges nothing, so that the session's messages stay for its owner.
    pub leaves_messages: bool,
    /// A connection publishes on one topic, so it has one mark.
    pub lane: Lane,
}

impl Session {
    /// Nobody could come back for the session of a random id.
    pub fn kept(client_id: Option<String>) -> Self {
        Self { is_kept: client_id.is_some(), client_id, ..Self::default() }
    }
}

impl From<Lane> for Session {
    fn from(lane: Lane) -> Self {
        Self { lane, ..Self::default() }
    }
}

pub(super) struct Received {
    pub topic: String,
    pub payload: Bytes,
    pub is_retained: bool,
    pub sequence: Option<(String, u64)>,
    pub at: Timestamp,
}

pub(super) struct Connection {
    client: AsyncClient,
    messages: mpsc::Receiver<Received>,
    driver: JoinHandle<()>,
    /// Why the connection ended.
    ending: Arc<OnceLock<String>>,
}

impl Broker {
    fn url(&self) -> Result<BrokerUrl> {
        let url = match self.broker_address.expose() {
            url if url.contains("://") => url.parse(),
            host if host.parse::<std::net::Ipv6Addr>().is_ok() => {
                format!("mqtt://[{host}]").parse()
            }
            host => format!("mqtt://{host}").parse(),
        };
        url.context("--broker-address")
    }

    pub async fn connect(&self, session: Session) -> Result<Connection> {
        let mut url = self.url()?;
        url.set_port(self.port.unwrap_or(url.port()));
        let client_id = session.client_id.unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
        let tls = self.ca_file.as_deref().filter(|_| url.is_tls).map(trust_file).transpose()?;
        let endpoint = Endpoint { url, client_id, tls, greeting: None };
        let mut options = endpoint.v5_client_options()?;
        options.set_max_packet_size(Some(MAX_PACKET_BYTES));
        if session.leaves_messages {
            options.set_ack_mode(AckMode::Manual);
        }
        if session.is_kept {
            super::resume::keep_session(&mut options);
        }
        options.set_socket_connector(move |host, network| async move {
            let stream = rumqttc5::default_socket_connect(host, network).await?;
            Marker::new(&stream, true)?.mark(session.lane)?;
            Ok(stream)
        });

        let (client, mut events) = AsyncClient::builder(options).capacity(REQUESTS).try_build()?;
        let (host, port) = (&endpoint.url.host, endpoint.url.port());
        let refuse = |error| anyhow!("cannot connect to {host}, port {port}: {error}");
        events.poll().await.map_err(refuse)?;
        let (sender, messages) = mpsc::channel(UNREAD_MESSAGES);
        let ending = Arc::<OnceLock<String>>::default();
        let driver = tokio::spawn(drive(events, sender, Arc::clone(&ending)));
        Ok(Connection { client, messages, driver, ending })
    }
}

async fn drive(
    mut events: EventLoop,
    sender: mpsc::Sender<Received>,
    ending: Arc<OnceLock<String>>,
) {
    loop {
        match events.poll().await {
            Ok(Event::Incoming(Packet::Publish(publish))) => {
                let message = Received {
                    at: Timestamp::now(),
                    topic: String::from_utf8_lossy(&publish.topic).into_owned(),
                    sequence: publish.properties.as_ref().and_then(super::stamp::sequence),
                    payload: publish.payload,
                    is_retained: publish.retain,
                };
                if sender.send(message).await.is_err() {
                    return;
                }
            }
            Ok(Event::Outgoing(Outgoing::Disconnect)) => return,
            Ok(_) => {}
            Err(error) => return drop(ending.set(error.to_string())),
        }
    }
}

impl Connection {
    /// Returns once the message is queued, with a future for its delivery.
    pub async fn publish(
        &self,
        topic: &str,
        payload: String,
        options: PublishOptions,
    ) -> Result<impl Future<Output = Result<()>> + use<>> {
        let notice = self.client.publish_tracked(topic, payload.into_bytes(), options).await;
        let notice = notice.map_err(|_| self.ended())?;
        Ok(async { answer(notice.wait_completion_async()).await.context("cannot publish") })
    }

    pub async fn subscribe(&self, filter: &str, qos: QoS) -> Result<()> {
        let notice = self.client.subscribe_tracked(filter, qos).await?;
        (answer(notice.wait_completion_async()).await)
            .with_context(|| format!("cannot subscribe to {filter}"))?;
        tracing::info!("subscribed to {filter}");
        Ok(())
    }

    /// Returns whether there was such a subscription.
    pub async fn unsubscribe(&self, filter: &str) -> Result<bool> {
        let notice = self.client.unsubscribe_tracked(filter).await?;
        let reasons = answer(notice.wait_async()).await.context("cannot unsubscribe")?.reasons;
        let was_missing = reasons == [UnsubAckReason::NoSubscriptionExisted];
        ensure!(was_missing || reasons == [UnsubAckReason::Success], "refused: {reasons:?}");
        Ok(!was_missing)
    }

    pub async fn receive(&mut self) -> Result<Received> {
        self.messages.recv().await.ok_or_else(|| self.ended())
    }

    /// The goodbye is a courtesy, so its failure is not one of the command.
    pub async fn close(mut self) {
        if self.client.try_disconnect_now().is_ok() {
            let _ = timeout(Duration::from_secs(1), &mut self.driver).await;
        }
    }

    fn ended(&self) -> anyhow::Error {
        anyhow!("the connection ended: {}", self.ending.get().map_or("closed", String::as_str))
    }
}

async fn answer<T, E: Into<anyhow::Error>>(
    notice: impl Future<Output = Result<T, E>>,
) -> Result<T> {
    timeout(TIMEOUT, notice).await.context("the broker does not answer")?.map_err(Into::into)
}
