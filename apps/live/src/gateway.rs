//! The running gateway: its shared state, its threads, and their start and end.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, anyhow};
use kstreams::kafka::Connection;
use kstreams::now_millis;
use kstreams::serdes::Registry;
use parking_lot::Mutex;
use rtd_service::{ApplicationSettings, Health, Monitor, Shutdown};
use serde::Serialize;

use crate::fleet::{Fleet, Summary, json_payload, names};
use crate::hub::Hub;
use crate::metrics::Metrics;
use crate::server::{self, Policy};
use crate::store::Store;
use crate::{Intake, LiveSettings};

/// How often vehicles expire, cells and status are published, and persistent channels are saved.
const TICK: Duration = Duration::from_secs(1);

/// Open files that the rest of the process may need, beside the connections.
const SPARE_FILES: u64 = 4096;

/// Lock `fleet` before `hub`.
pub(crate) struct Shared {
    pub fleet: Mutex<Fleet>,
    pub hub: Mutex<Hub>,
    pub store: Store,
    pub policy: Policy,
    pub settings: LiveSettings,
    pub tiles: Option<String>,
    pub metrics: Metrics,
    pub monitor: Monitor,
}

pub struct Gateway {
    shared: Arc<Shared>,
    address: SocketAddr,
    runtime: tokio::runtime::Runtime,
    stop: Shutdown,
    threads: Vec<JoinHandle<anyhow::Result<()>>>,
}

impl Gateway {
    /// Restores the persistent channels and starts to serve, with no vehicles yet.
    pub fn start(
        settings: &LiveSettings,
        application: &ApplicationSettings,
        monitor: &Monitor,
    ) -> anyhow::Result<Self> {
        let (policy, tiles) = (Policy::new(settings)?, settings.tiles()?);
        let files = u64::from(settings.live_max_connections) + SPARE_FILES;
        if rlimit::increase_nofile_limit(files).is_ok_and(|allowed| allowed < files) {
            tracing::warn!("the limit on open files is too low for LIVE_MAX_CONNECTIONS");
        }

        let areas = settings.live_area_resolution;
        let mut hub = Hub::new(settings.live_max_channels.into(), move |name| {
            names::is_possible(name, areas)
        });
        let folder = application.state_dir()?.join(format!("{}.live", application.application_id));
        let store = Store::open(&folder, &mut hub)
            .with_context(|| format!("cannot keep channels in {}", folder.display()))?;
        let expire_millis = settings.live_expire_after.as_millis().try_into()?;
        let shared = Arc::new(Shared {
            fleet: Mutex::new(Fleet::new(expire_millis, areas, settings.live_cell_resolution)),
            hub: Mutex::new(hub),
            store,
            policy,
            settings: settings.clone(),
            tiles,
            metrics: Metrics::register(monitor)?,
            monitor: monitor.clone(),
        });

        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(std::thread::available_parallelism().map_or(1, |n| n.get().min(4)))
            .thread_name("live")
            .enable_all()
            .build()?;
        let address = runtime.block_on(async { server::start(shared.clone()) })?;
        let mut gateway =
            Self { shared, address, runtime, stop: Shutdown::new(), threads: Vec::new() };
        gateway.repeat("live-tick", Shared::tick)?;
        // Apart from the tick, so that a slow disk does not hold up the map.
        gateway.repeat("live-store", Shared::save)?;
        tracing::info!("the map is at {}", gateway.url());
        Ok(gateway)
    }

    /// The map's address, for a browser on this machine.
    pub fn url(&self) -> String {
        let mut address = self.address;
        if address.ip().is_unspecified() {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        format!("http://{address}/")
    }

    /// A way in for the enriched records of `topic`.
    pub fn intake(&self, registry: &Registry, topic: &str) -> Intake {
        Intake::new(self.shared.clone(), registry, topic)
    }

    /// Feeds `intake` from Kafka, starting with the records that have not expired. An error that
    /// waiting cannot cure requests `shutdown`, and is returned by [`Gateway::close`].
    pub fn follow(
        &mut self,
        mut intake: Intake,
        connection: Connection,
        shutdown: &Shutdown,
    ) -> anyhow::Result<()> {
        let (stop, shutdown) = (self.stop.clone(), shutdown.clone());
        self.spawn("live-kafka", move || {
            intake.follow(&connection, &stop).inspect_err(|_| shutdown.request())
        })
    }

    /// Drops the connections and saves the persistent channels.
    pub fn close(self) -> anyhow::Result<()> {
        self.stop.request();
        drop(self.runtime);
        let saved = self.shared.store.save(&self.shared.hub);
        for thread in self.threads {
            thread.join().map_err(|_| anyhow!("a thread of the live map panicked"))??;
        }
        saved.context("cannot save the persistent channels")
    }

    fn repeat(&mut self, name: &str, task: fn(&Shared)) -> anyhow::Result<()> {
        let (shared, stop) = (self.shared.clone(), self.stop.clone());
        self.spawn(name, move || {
            task(&shared);
            while stop.sleep(TICK) {
                task(&shared);
            }
            Ok(())
        })
    }

    fn spawn(
        &mut self,
        name: &str,
        body: impl FnOnce() -> anyhow::Result<()> + Send + 'static,
    ) -> anyhow::Result<()> {
        self.threads.push(std::thread::Builder::new().name(name.into()).spawn(body)?);
        Ok(())
    }
}

/// The one object of `rtd/status`. It is also the heartbeat by which a page notices a dead link.
#[derive(Serialize)]
struct Status {
    now: i64,
    #[serde(flatten)]
    fleet: Summary,
    /// The failing health checks of this process.
    problems: BTreeMap<String, String>,
}

impl Shared {
    fn tick(&self) {
        let failing = self.monitor.health().into_iter().filter(|(_, health)| !health.healthy);
        // Details name hosts and paths, which are the operator's business.
        let detail =
            |health: Health| if self.policy.is_local() { health.detail } else { "".into() };
        let problems = failing.map(|(name, health)| (name, detail(health))).collect();

        let (mut fleet, now) = (self.fleet.lock(), now_millis());
        fleet.tick(now, &mut self.hub.lock());
        let status = Status { now, fleet: fleet.summary(), problems };
        drop(fleet);
        self.metrics.vehicles.set(status.fleet.vehicles as i64);
        self.hub.lock().publish(names::STATUS, json_payload("status", &status), now);

        let outboxes = self.hub.lock().outboxes();
        self.metrics.connections.set(outboxes.len() as i64);
        let longest = outboxes.iter().map(|(_, outbox)| outbox.len()).max();
        self.metrics.longest_queue.set(longest.unwrap_or(0) as i64);
    }

    fn save(&self) {
        let health = match self.store.save(&self.hub) {
            Ok(()) => Health::ok("saved"),
            Err(error) => {
                tracing::warn!("cannot save the persistent channels yet: {error}");
                Health::failing(format!("cannot save: {error}"))
            }
        };
        self.monitor.add_check("live-channels", move || health.clone());
    }
}
