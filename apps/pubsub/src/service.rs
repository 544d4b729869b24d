//! Starts the parts, and stops them.

use std::sync::Arc;

use anyhow::{Context, Result};
use kstreams::serdes::{Avro, Registry};
use rtd_inbox::{Inbox, Start, Subscription};
use rtd_mqtt::{Endpoint, PrioritySettings};
use rtd_service::server::Listener;
use rtd_service::{ApplicationSettings, Monitor, Shutdown, TopicSettings};
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;

use crate::broker::mosquitto::Mosquitto;
use crate::chariott::Registration;
use crate::manager::Manager;
use crate::outlet::Outlet;
use crate::pipeline::Pipeline;
use crate::store::Store;
use crate::{Config, grpc};

/// Serves until it is dropped. Its topics stay, for the next start.
pub struct Service {
    manager: Arc<Manager>,
    outlet: Arc<Outlet>,
    chariott: Option<(Registration, JoinHandle<()>)>,
    runtime: Runtime,
}

impl Service {
    pub const STAGE: &str = "pubsub";

    /// Listens at once, and connects to the broker in the background.
    pub fn start(
        config: Config,
        priorities: &PrioritySettings,
        application: &ApplicationSettings,
        monitor: &Monitor,
    ) -> Result<Self> {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        let runtime = builder.worker_threads(2).thread_name(Self::STAGE).enable_all().build()?;
        let listener = Listener::bind(config.listen)
            .with_context(|| format!("PUBSUB_LISTEN: cannot listen on {}", config.listen))?;
        let address = listener.address();

        let folder =
            application.state_dir()?.join(format!("{}.pubsub", application.application_id));
        let manager = Store::open(&folder)
            .and_then(|store| Manager::restore(config, store, monitor))
            .with_context(|| format!("cannot keep topics in {}", folder.display()))?;
        let endpoint = |role: &str| Endpoint {
            client_id: format!("pubsub_{role}_{}", manager.instance_id),
            ..manager.config.broker.clone()
        };
        let outlet = Outlet::start(endpoint("sender"), priorities, monitor)?;
        let connector = Mosquitto { endpoint: endpoint("watch"), outlet: Arc::clone(&outlet) };
        runtime.spawn(Arc::clone(&manager).run(connector));
        runtime.spawn(grpc::serve(Arc::clone(&manager), listener));
        tracing::info!("topics on demand: gRPC at {address}");

        let chariott = manager.config.registration(address).map(|registration| {
            (registration.clone(), runtime.spawn(async move { registration.register().await }))
        });
        Ok(Self { manager, outlet, chariott, runtime })
    }

    /// Every instance has its own topics, so each needs every record, and a group to itself. The
    /// group lasts, so that subscribers miss nothing over a restart.
    pub fn subscription(
        &self,
        application: &ApplicationSettings,
        topics: &TopicSettings,
    ) -> Subscription {
        let stage = format!("{}-{}", Self::STAGE, self.manager.instance_id);
        Subscription::shared(application, &stage, [&topics.enriched_topic], Start::End)
    }

    /// Publishes the enriched records that are asked for, until the inbox ends or a stop. If
    /// `records_keep`, as on Kafka, a stop leaves the rest unread.
    pub fn publish(
        self,
        inbox: &Inbox,
        records_keep: bool,
        registry: &Registry,
        stop: &Shutdown,
    ) -> Result<()> {
        let (manager, outlet) = (&*self.manager, &*self.outlet);
        Pipeline { manager, outlet, serde: Avro::new(registry), records_keep, stop }.run(inbox)
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        if let Some((registration, registering)) = &self.chariott {
            registering.abort();
            self.runtime.block_on(registration.unregister());
        }
        self.outlet.close();
    }
}
