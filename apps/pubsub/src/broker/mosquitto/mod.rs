//! The connector for Mosquitto, which tells of subscriptions only in the log that it publishes.

mod log;
mod sessions;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rtd_mqtt::{Endpoint, Link, Session, next_message, stay_connected};
use rumqttc::{AsyncClient, LastWill, QoS};
use tokio::time::{sleep, timeout};
use uuid::Uuid;

use self::log::Log;
use super::{BrokerConnector, Event};
use crate::outlet::Outlet;

/// A connection that has died unnoticed hides new subscribers for up to twice this.
const KEEP_ALIVE_SECONDS: u16 = 10;
const PROOF_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) struct Mosquitto {
    pub endpoint: Endpoint,
    pub outlet: Arc<Outlet>,
}

impl BrokerConnector for Mosquitto {
    async fn monitor(&self, report: impl Fn(Event) + Send + Sync) {
        stay_connected(&Watcher(report), &mut self.endpoint.clone()).await;
    }

    async fn delete(&self, topic: Uuid, message: &str) -> bool {
        self.outlet.send_last(topic, message).await
    }
}

/// Reads the broker's log, and reports what it says.
struct Watcher<F>(F);

impl<F: Fn(Event)> Session for Watcher<F> {
    const LONGEST_RETRY: Duration = Duration::from_secs(2);
    const LASTING: Duration = Duration::ZERO;

    /// The MQTT session is clean, since log lines expire too soon for a stored one to close a gap.
    async fn run(
        &self,
        endpoint: &Endpoint,
        _: &mut impl Link,
        ready_at: &mut Option<Instant>,
    ) -> Result<()> {
        let report = &self.0;
        let mut options = endpoint.client_options()?;
        let will = "Monitor has lost connection";
        options.set_last_will(LastWill::new(
            "pubsub_monitor_client",
            will,
            QoS::AtLeastOnce,
            false,
        ));
        options.set_keep_alive(KEEP_ALIVE_SECONDS);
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
                if let Some(log) = Log::from_own_line(&line, &endpoint.client_id) {
                    return anyhow::Ok(log);
                }
            }
        };
        let mut log = timeout(PROOF_TIMEOUT, proof).await.context(
            "the broker's log does not show subscriptions: it needs `log_dest topic` and \
             `log_type` subscribe, unsubscribe and notice, and must let us read $SYS/broker/#",
        )??;
        *ready_at = Some(Instant::now());
        report(Event::Watching);
        loop {
            let message = next_message(&mut events).await?;
            let topic = String::from_utf8_lossy(message.topic.as_ref());
            let payload = String::from_utf8_lossy(&message.payload);
            log.read(&topic, &payload, message.retain).into_iter().for_each(report);
            ensure!(!log.is_overfull(), "the broker has more clients than can be tracked");
        }
    }

    async fn recover(&self, problem: String, pause: Duration) -> bool {
        self.0(Event::Blind(problem));
        sleep(pause).await;
        true
    }
}
