//! The connector for Mosquitto, which tells of subscriptions only in the log that it publishes.

mod log;
mod sessions;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rtd_mqtt::Endpoint;
use rtd_service::Backoff;
use rumqttc::{AsyncClient, EventLoop, LastWill, Packet, Publish, QoS};
use tokio::time::{sleep, timeout};
use uuid::Uuid;

use self::log::Log;
use super::{BrokerConnector, Event};
use crate::outlet::Outlet;

/// A connection that has died unnoticed hides new subscribers for up to twice this.
const KEEP_ALIVE_SECONDS: u16 = 10;
const PROOF_TIMEOUT: Duration = Duration::from_secs(5);
/// Any client can publish where wills go, and a packet over the limit ends the connection.
const MAX_PACKET_BYTES: usize = 1 << 20;

pub(crate) struct Mosquitto {
    pub endpoint: Endpoint,
    pub outlet: Arc<Outlet>,
}

impl BrokerConnector for Mosquitto {
    async fn monitor(&self, report: impl Fn(Event) + Send + Sync) {
        let mut backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(2));
        loop {
            let Err(cause) = self.watch(&report, &mut backoff).await;
            report(Event::Blind(format!("{}: {cause}", self.endpoint.url)));
            sleep(backoff.next_delay()).await;
        }
    }

    async fn delete(&self, topic: Uuid, message: &str) -> bool {
        self.outlet.send_last(topic, message).await
    }
}

impl Mosquitto {
    /// One connection's life. The session is clean, since log lines expire too soon for a stored
    /// one to close a gap.
    async fn watch(
        &self,
        report: &(impl Fn(Event) + Sync),
        backoff: &mut Backoff,
    ) -> Result<Infallible> {
        let mut options = self.endpoint.client_options()?;
        let will = "Monitor has lost connection";
        options.set_last_will(LastWill::new(
            "pubsub_monitor_client",
            will,
            QoS::AtLeastOnce,
            false,
        ));
        options.set_keep_alive(KEEP_ALIVE_SECONDS);
        options.set_max_packet_size(MAX_PACKET_BYTES, MAX_PACKET_BYTES);
        let (client, mut events) =
            AsyncClient::builder(options).capacity(log::TOPICS.len()).try_build()?;
        events.poll().await?;
        // At QoS 0 a burst of lines does not wait in the broker's short queue for acknowledgements.
        for topic in log::TOPICS {
            client.try_subscribe(topic, QoS::AtMostOnce)?;
        }

        let proof = async {
            loop {
                let message = next_message(&mut events).await?;
                let line = String::from_utf8_lossy(&message.payload);
                if let Some(log) = Log::from_own_line(&line, &self.endpoint.client_id) {
                    return anyhow::Ok(log);
                }
            }
        };
        let mut log = timeout(PROOF_TIMEOUT, proof).await.context(
            "the broker's log does not show subscriptions: it needs `log_dest topic` and \
             `log_type` subscribe, unsubscribe and notice, and must let us read $SYS/broker/#",
        )??;
        backoff.reset();
        report(Event::Watching);
        loop {
            let message = next_message(&mut events).await?;
            let topic = String::from_utf8_lossy(message.topic.as_ref());
            let payload = String::from_utf8_lossy(&message.payload);
            log.read(&topic, &payload, message.retain).into_iter().for_each(report);
            ensure!(!log.is_overfull(), "the broker has more clients than can be tracked");
        }
    }
}

async fn next_message(events: &mut EventLoop) -> Result<Publish> {
    loop {
        if let rumqttc::Event::Incoming(Packet::Publish(message)) = events.poll().await? {
            return Ok(message);
        }
    }
}
