//! Carries out what the hub decides, and keeps the store in step with it.

use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use parking_lot::{Mutex, MutexGuard};
use prometheus::{IntCounterVec, IntGaugeVec, Opts};
use rtd_service::{Health, Monitor};
use tokio::sync::{Notify, SetOnce};
use tonic::Status;
use uuid::Uuid;

use crate::broker::{BrokerConnector, Event};
use crate::hub::{Action, Answer, Hub, Owner, Task};
use crate::store::{Instance, SavedTopic, Store};
use crate::{Config, callback};

/// For the pipeline, and for the other publishers together.
const MAX_TOPICS: usize = 10_000;

pub(crate) struct Manager {
    pub config: Config,
    pub instance_id: String,
    /// Set by the first attempt to watch the broker, however that ends.
    pub has_looked: SetOnce<()>,
    hub: Mutex<Hub>,
    store: Store,
    wake: Notify,
    topics: IntGaugeVec,
    callbacks: IntCounterVec,
}

impl Manager {
    pub fn restore(config: Config, store: Store, monitor: &Monitor) -> Result<Arc<Self>> {
        let instance = store.instance()?;
        let mut hub = Hub::new(config.timers, instance.may_have_wildcard);
        let mut saved = store.topics()?;
        // A subject may have a deleted topic and its successor, which must be the one to keep it.
        saved.sort_by_key(|(_, topic)| !topic.is_deleted);
        for (id, SavedTopic { owner, is_deleted }) in saved {
            let is_barred = matches!(&owner, Owner::Remote { callback, .. }
                if config.allow_list.admit(callback).is_err());
            if is_barred {
                tracing::warn!("topic {id}: PUBSUB_CALLBACK_ALLOW no longer has its callback");
            }
            hub.add(id, owner, Instant::now());
            if is_deleted || is_barred {
                hub.delete(id);
            }
        }
        let topics = Opts::new("rtd_pubsub_topics", "Topics, by whether anybody listens");
        let callbacks = Opts::new("rtd_pubsub_callbacks_total", "Calls to publishers");
        let manager = Arc::new(Self {
            config,
            instance_id: instance.id,
            has_looked: SetOnce::new(),
            hub: Mutex::new(hub),
            store,
            wake: Notify::new(),
            topics: monitor.register(IntGaugeVec::new(topics, &["state"])?)?,
            callbacks: monitor.register(IntCounterVec::new(callbacks, &["action", "outcome"])?)?,
        });
        let watched = Arc::clone(&manager);
        monitor.add_check("pubsub-monitor", move || {
            let problem = watched.hub().blindness().map(Health::failing);
            problem.unwrap_or_else(|| Health::ok("watching subscriptions"))
        });
        Ok(manager)
    }

    pub fn hub(&self) -> MutexGuard<'_, Hub> {
        self.hub.lock()
    }

    /// A new topic, or the one that the pipeline's subject has. It is on disk before anybody learns
    /// its name.
    pub fn create(&self, owner: Owner) -> Result<Uuid, Status> {
        let mut hub = self.hub();
        if let Owner::Pipeline(subject) = &owner
            && let Some(id) = hub.renew(subject, Instant::now())
        {
            return Ok(id);
        }
        if hub.len(matches!(owner, Owner::Pipeline(_))) >= MAX_TOPICS {
            return Err(Status::resource_exhausted(format!("the limit is {MAX_TOPICS} topics")));
        }
        let (id, saved) = (Uuid::new_v4(), SavedTopic { owner, is_deleted: false });
        self.store.save(id, &saved).map_err(unsaved)?;
        hub.add(id, saved.owner, Instant::now());
        self.wake.notify_one();
        Ok(id)
    }

    /// Deletes the topic, if there is one, and if `check` lets its owner's topic be deleted.
    pub fn delete(
        &self,
        id: Uuid,
        check: impl FnOnce(&Owner) -> Result<(), Status>,
    ) -> Result<(), Status> {
        let mut hub = self.hub();
        let Some(owner) = hub.owner(id).cloned() else { return Ok(()) };
        check(&owner)?;
        self.store.save(id, &SavedTopic { owner, is_deleted: true }).map_err(unsaved)?;
        hub.delete(id);
        self.wake.notify_one();
        Ok(())
    }

    /// Runs until it is dropped.
    pub async fn run(self: Arc<Self>, connector: impl BrokerConnector) {
        let connector = Arc::new(connector);
        let sweeping = async {
            loop {
                self.sweep(&connector);
                let pause = self.hub().pause();
                let _ = tokio::time::timeout(pause, self.wake.notified()).await;
            }
        };
        tokio::join!(connector.monitor(|event| self.observe(event)), sweeping);
    }

    fn observe(&self, event: Event) {
        let mut hub = self.hub();
        match &event {
            Event::Watching => tracing::info!("watching the broker's subscriptions"),
            Event::Blind(cause) if hub.blindness() == Some(cause) => return,
            Event::Blind(cause) => tracing::warn!("{cause}; every topic counts as wanted for now"),
            event => tracing::debug!("{event:?}"),
        }
        let had_wildcard = hub.may_have_wildcard();
        hub.observe(event);
        let may_have_wildcard = hub.may_have_wildcard();
        if may_have_wildcard != had_wildcard {
            let instance = Instance { id: self.instance_id.clone(), may_have_wildcard };
            log_unsaved(self.store.save_instance(&instance));
        }
        let _ = self.has_looked.set(());
        self.wake.notify_one();
    }

    fn sweep(self: &Arc<Self>, connector: &Arc<impl BrokerConnector>) {
        let mut hub = self.hub();
        for (id, task) in hub.due(Instant::now()) {
            let (manager, connector) = (Arc::clone(self), Arc::clone(connector));
            tokio::spawn(async move {
                let answer = match task {
                    Task::Call { callback, action } => manager.call(id, &callback, action).await,
                    Task::Delete => manager.announce_deletion(id, &*connector).await,
                };
                let mut hub = manager.hub();
                hub.finish(id, answer, Instant::now());
                if hub.owner(id).is_none() {
                    log_unsaved(manager.store.remove(id));
                    tracing::info!("topic {id} is deleted");
                }
                manager.wake.notify_one();
            });
        }
        let counts = hub.counts();
        for (state, count) in
            [("idle", counts.idle), ("subscribed", counts.subscribed), ("assumed", counts.assumed)]
        {
            self.topics.with_label_values(&[state]).set(count as i64);
        }
    }

    async fn call(&self, id: Uuid, address: &str, action: Action) -> Answer {
        let name = callback::name(action);
        let (answer, outcome) = match callback::call(address, id, action).await {
            Ok(()) => (Answer::Done, "done"),
            Err((answer, cause)) => {
                if !self.hub().is_retrying(id) {
                    tracing::warn!("topic {id}: {name} to {address} failed: {cause}");
                }
                (answer, if answer == Answer::Refused { "refused" } else { "unreachable" })
            }
        };
        self.callbacks.with_label_values(&[name, outcome]).inc();
        answer
    }

    async fn announce_deletion(&self, id: Uuid, connector: &impl BrokerConnector) -> Answer {
        // So that a restart before the broker's confirmation does not bring the topic back.
        drop(self.delete(id, |_| Ok(())));
        let is_sent = connector.delete(id, &self.config.deletion_message).await;
        if is_sent { Answer::Done } else { Answer::Unreachable }
    }
}

fn log_unsaved(outcome: std::io::Result<()>) {
    drop(outcome.map_err(unsaved));
}

fn unsaved(error: std::io::Error) -> Status {
    tracing::error!("cannot write to STATE_DIR: {error}");
    Status::unavailable("the service cannot save its topics")
}
