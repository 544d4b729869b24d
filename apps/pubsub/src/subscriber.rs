//! A subscriber to one of the pipeline's subjects: asks for its topic, and follows that topic.
//!
//! A first attempt that fails is an error, since an address or a login is most likely wrong. After
//! that it outlasts restarts of the broker and of the service.

use std::net::SocketAddr;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use rtd_mqtt::{Endpoint, trust_file};
use rtd_service::settings::listen_address;
use rtd_service::{Backoff, Secret, Shutdown, redact_url};
use rumqttc::{AsyncClient, Event, EventLoop, Packet, QoS, SubscribeReasonCode};
use serde_json::{Map, Value};
use tokio::time::{sleep, timeout};
use url::Url;
use uuid::Uuid;

use crate::allow_list::make_dialable;
use crate::callback::{DEADLINE, root_cause};
use crate::proto::SubscriptionInfoRequest;
use crate::proto::sample_publisher_client::SamplePublisherClient;
use crate::settings::{DEFAULT_LISTEN, broker_url};
use crate::subject::Subject;

/// A service that has lost its state has forgotten the topic, and cannot say so on it.
const ASK_INTERVAL: Duration = Duration::from_secs(5);
const STOP_CHECK: Duration = Duration::from_millis(50);
const KEEP_ALIVE_SECONDS: u16 = 30;

#[derive(Debug, clap::Args)]
pub struct SubscriberSettings {
    /// route/ID, vehicle/ID, h3/CELL or feed/NAME; or in one feed, as feed/NAME/route/ID
    #[arg(value_parser = |text: &str| text.parse::<Subject>().map(|_| text.to_owned()))]
    subject: String,

    /// The service, as http://HOST:PORT [default: PUBSUB_LISTEN]
    #[arg(long, env, value_name = "URL")]
    pubsub_url: Option<Secret>,

    /// Where the service listens, if it is on this machine
    #[arg(long, env, value_name = "ADDRESS", default_value_t = DEFAULT_LISTEN, value_parser = listen_address)]
    pubsub_listen: SocketAddr,

    /// The broker with a login: mqtt[s]://[USER:PASSWORD@]HOST[:PORT] [default: the one that the
    /// service names]
    #[arg(long, env, value_name = "URL")]
    pubsub_broker_url: Option<Secret>,

    /// PEM file of the authorities to trust for mqtts [default: the system's]
    #[arg(long, env, value_name = "FILE")]
    pubsub_ca_file: Option<PathBuf>,
}

type Record = Map<String, Value>;

/// The service's answer.
#[derive(PartialEq)]
struct Offer {
    broker: String,
    topic: String,
}

struct Subscriber<'a> {
    settings: &'a SubscriberSettings,
    service: Url,
}

impl SubscriberSettings {
    /// Gives each record to `take`, until that breaks or a stop is requested.
    pub fn follow(
        &self,
        stop: &Shutdown,
        take: impl FnMut(&Record) -> ControlFlow<()>,
    ) -> Result<()> {
        let subscriber = Subscriber { settings: self, service: self.service()? };
        let stopped = async {
            while !stop.is_requested() {
                sleep(STOP_CHECK).await;
            }
        };
        // The session is clean, so closing the connection ends the subscription.
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            tokio::select! {
                () = stopped => Ok(()),
                ended = subscriber.run(take) => ended,
            }
        })
    }

    fn service(&self) -> Result<Url> {
        let given = self.pubsub_url.as_ref().map(|url| url.expose().to_owned());
        let address = given.unwrap_or_else(|| self.pubsub_listen.to_string());
        let scheme = if address.contains("://") { "" } else { "http://" };
        let url = Url::parse(&format!("{scheme}{address}")).ok().filter(|it| it.scheme() == "http");
        let mut url = url.context("PUBSUB_URL: expected http://HOST:PORT")?;
        make_dialable(&mut url);
        Ok(url)
    }
}

impl Subscriber<'_> {
    async fn run(&self, mut take: impl FnMut(&Record) -> ControlFlow<()>) -> Result<()> {
        let mut subscription = self.subscribe().await?;
        loop {
            let (offer, _client, events) = &mut subscription;
            let problem = tokio::select! {
                received = receive(events, &mut take) => match received {
                    Ok(()) => return Ok(()),
                    Err(error) => format!("the broker is lost: {error}"),
                },
                () = self.withdrawal(offer) => "the service has changed the topic".to_owned(),
            };
            tracing::warn!("{problem}; records are missed until it is subscribed again");
            let (mut backoff, mut told) = (Backoff::new(STOP_CHECK, ASK_INTERVAL), String::new());
            subscription = loop {
                sleep(backoff.next_delay()).await;
                match self.subscribe().await.map_err(|error| format!("{error:#}")) {
                    Ok(subscription) => break subscription,
                    Err(cause) if cause == told => {}
                    Err(cause) => {
                        tracing::warn!("{cause}");
                        told = cause;
                    }
                }
            };
        }
    }

    async fn subscribe(&self) -> Result<(Offer, AsyncClient, EventLoop)> {
        let offer = self.ask().await?;
        let endpoint = self.endpoint(&offer)?;
        let mut options = endpoint.client_options()?;
        options.set_keep_alive(KEEP_ALIVE_SECONDS);
        let (client, mut events) = AsyncClient::builder(options).capacity(1).try_build()?;
        let granted = async {
            events.poll().await?;
            client.try_subscribe(offer.topic.as_str(), QoS::AtLeastOnce)?;
            loop {
                if let Event::Incoming(Packet::SubAck(answer)) = events.poll().await? {
                    let is_refused = answer.return_codes.contains(&SubscribeReasonCode::Failure);
                    ensure!(!is_refused, "it refuses the subscription");
                    return Ok(());
                }
            }
        };
        patiently(granted).await.with_context(|| {
            format!(
                "cannot subscribe at {}; PUBSUB_BROKER_URL gives another address or a login",
                endpoint.url
            )
        })?;
        tracing::info!("subscribed to {} at {}", offer.topic, endpoint.url);
        Ok((offer, client, events))
    }

    async fn ask(&self) -> Result<Offer> {
        let asking = async {
            let service = tonic::transport::Endpoint::try_from(self.service.to_string())?;
            let mut client = SamplePublisherClient::new(service.connect().await?);
            let request = SubscriptionInfoRequest { subject: self.settings.subject.clone() };
            let answer = client.get_subscription_info(request).await;
            let answer = answer.map_err(|status| anyhow!("{}", status.message()))?.into_inner();
            let metadata: Value = serde_json::from_str(&answer.subscription_metadata)?;
            let topic = metadata["topic"].as_str().context("its answer names no topic")?.into();
            Ok(Offer { broker: answer.subscription_uri, topic })
        };
        patiently(asking).await.with_context(|| {
            let service = redact_url(self.service.as_str());
            format!("no topic from {service}, where `rtd-pubsub`, or `rtd run` with PUBSUB_BROKER_URL, should be")
        })
    }

    /// Ends when the service offers something else. While it is away, its topic may well last.
    async fn withdrawal(&self, offer: &Offer) {
        let mut is_away = false;
        loop {
            sleep(ASK_INTERVAL).await;
            match self.ask().await {
                Ok(new) if new != *offer => return,
                Ok(_) => is_away = false,
                Err(error) if !std::mem::replace(&mut is_away, true) => tracing::warn!("{error:#}"),
                Err(_) => {}
            }
        }
    }

    /// A login goes only to the broker that it was given with, never to one that the service names.
    fn endpoint(&self, offer: &Offer) -> Result<Endpoint> {
        let SubscriberSettings { pubsub_broker_url, pubsub_ca_file, .. } = self.settings;
        let url = broker_url(pubsub_broker_url.as_ref().map_or(&offer.broker, |it| it.expose()));
        let tls = pubsub_ca_file.as_deref().map(trust_file).transpose();
        Ok(Endpoint {
            url: url.and_then(|url| url.as_str().parse()).context("PUBSUB_BROKER_URL")?,
            client_id: format!("rtdsub{:016x}", Uuid::new_v4().as_u64_pair().1),
            tls: tls.context("PUBSUB_CA_FILE")?,
            greeting: None,
        })
    }
}

async fn receive(
    events: &mut EventLoop,
    take: &mut impl FnMut(&Record) -> ControlFlow<()>,
) -> Result<(), rumqttc::ConnectionError> {
    loop {
        match serde_json::from_slice(&rtd_mqtt::next_message(events).await?.payload) {
            Ok(record) if take(&record).is_break() => return Ok(()),
            Ok(_) => {}
            Err(_) => tracing::warn!("a message on the topic is no record, and is passed over"),
        }
    }
}

/// Gives `attempt` a deadline, and keeps only the root of its error, since clients repeat it.
async fn patiently<T>(attempt: impl Future<Output = Result<T>>) -> Result<T> {
    match timeout(DEADLINE, attempt).await {
        Ok(outcome) => outcome.map_err(|error| anyhow!(root_cause(error))),
        Err(_) => bail!("no answer within {DEADLINE:?}"),
    }
}
