//! A relay in front of a stock broker, which reorders and marks what waits for each client.
//!
//! Each client gets a connection of its own to the broker, which keeps the sessions, logins and
//! subscriptions. The relay takes messages as fast as the broker sends them, so that a backlog
//! forms here, where it can be reordered.

mod answers;
mod backlog;
mod dialect;
mod frames;
#[doc(hidden)]
pub mod fuzzing;
mod link;
mod meters;
mod session;
mod settings;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use parking_lot::{Mutex, MutexGuard};
use rtd_service::{Health, Monitor, Shutdown, ports};
pub use settings::RelaySettings;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_native_tls::{TlsAcceptor, TlsConnector};

use meters::Meters;
use rtd_mqtt::{BrokerUrl, Rules};
use settings::Limits;

/// The client's socket, two more handles on it, and the broker's.
const FILES_PER_CLIENT: u64 = 4;
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// What every session goes by.
struct Policy {
    rules: Rules,
    limits: Limits,
    meters: Meters,
}

struct Relay {
    policy: Arc<Policy>,
    marks_packets: bool,
    acceptor: Option<TlsAcceptor>,
    broker: BrokerUrl,
    connector: Option<TlsConnector>,
    /// Why the last attempt to reach the broker failed, if it did.
    problem: Mutex<Option<String>>,
}

impl Relay {
    fn problem(&self) -> MutexGuard<'_, Option<String>> {
        self.problem.lock()
    }
}

/// Relays until `shutdown` is requested.
pub fn run(settings: &RelaySettings, shutdown: &Shutdown) -> Result<()> {
    let monitor = Monitor::new();
    let (broker, connector) = settings.broker()?;
    let rules = Rules::load(settings.mqtt_priority_rules.as_deref(), rtd_model::urgency_tiers())?;
    let policy = Policy { rules, limits: settings.limits, meters: Meters::new(&monitor)? };
    let relay = Arc::new(Relay {
        policy: Arc::new(policy),
        marks_packets: settings.mqtt_dscp,
        acceptor: settings.acceptor()?,
        broker,
        connector,
        problem: Mutex::default(),
    });
    let watched = Arc::clone(&relay);
    monitor.add_check("broker", move || {
        watched.problem().clone().map_or_else(|| Health::ok("no failure"), Health::failing)
    });
    rlimit::increase_nofile_limit(FILES_PER_CLIENT * u64::from(settings.relay_max_clients) + 64)?;

    let runtime = tokio::runtime::Runtime::new()?;
    let address = settings.relay_listen;
    let listener = (runtime.block_on(TcpListener::bind(address)))
        .with_context(|| format!("RELAY_LISTEN: cannot listen on {address}"))?;
    monitor.serve(&settings.monitor, ports::RELAY)?;
    tracing::info!("relaying {} to {}", listener.local_addr()?, relay.broker);
    runtime.spawn(accept(listener, relay, settings.relay_max_clients));
    shutdown.wait();
    runtime.shutdown_background();
    Ok(())
}

async fn accept(listener: TcpListener, relay: Arc<Relay>, max_clients: u32) {
    let places = Arc::new(Semaphore::new(max_clients as usize));
    loop {
        let (stream, peer) = match listener.accept().await {
            Ok(accepted) => accepted,
            Err(error) => {
                tracing::warn!("cannot accept a client: {error}");
                tokio::time::sleep(ACCEPT_PAUSE).await;
                continue;
            }
        };
        let Ok(place) = Arc::clone(&places).try_acquire_owned() else {
            tracing::warn!("{peer}: refused, since RELAY_MAX_CLIENTS is {max_clients}");
            continue;
        };
        let relay = Arc::clone(&relay);
        tokio::spawn(async move {
            relay.policy.meters.clients.inc();
            if let Err(error) = link::serve(&relay, stream).await {
                tracing::info!("{peer}: closed: {error:#}");
            }
            drop(place);
            relay.policy.meters.clients.dec();
        });
    }
}
