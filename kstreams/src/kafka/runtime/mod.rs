//! The Kafka runtime: worker threads that share a consumer group, and a supervisor that watches
//! them.

mod active;
mod globals;
mod inputs;
mod layout;
mod membership;
mod output;
mod owned;
mod restore;
mod steps;
mod supervisor;
mod times;
mod turns;
mod watermarks;
mod worker;

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;

use self::layout::Layout;
use self::supervisor::WorkerStatus;
use super::Connection;
use super::cluster::Cluster;
use crate::error::catch_panic;
use crate::metrics::Shared;
use crate::query::Router;
use crate::state::StateDirectory;
use crate::{Config, Error, Handle, Result, TaskId, Topology};

/// What the threads of one instance share.
struct Instance {
    topology: Topology,
    config: Config,
    connection: Connection,
    cluster: Cluster,
    layout: Layout,
    directory: StateDirectory,
    /// The tasks whose stores some thread has open.
    claimed: Shared<HashSet<TaskId>>,
    workers: Vec<Shared<WorkerStatus>>,
    handle: Handle,
    is_stopping: AtomicBool,
}

impl Instance {
    fn is_stopping(&self) -> bool {
        self.is_stopping.load(Ordering::Relaxed)
    }

    /// For a worker's tasks, and again for its global tables if there are any.
    fn cache_budget(&self) -> usize {
        let has_globals = self.topology.sub_topologies().iter().any(|sub| sub.is_global());
        self.config.cache_bytes / self.config.threads / (1 + usize::from(has_globals))
    }

    fn stop(&self, reason: impl FnOnce() -> String) {
        let mut problem = self.handle.problem.lock();
        if !self.is_stopping.swap(true, Ordering::Relaxed) {
            *problem = Some(reason());
        }
    }
}

/// A topology that runs on Kafka. Start more instances with the same application id to share the
/// work. Dropping it stops it.
///
/// Outages and rebalances are ridden out. It stops by itself only on an error whose
/// [`recovery`](Error::recovery) is `Stop`.
///
/// ```no_run
/// # use kstreams::{prelude::*, kafka::{Connection, KafkaStreams}};
/// let builder = StreamsBuilder::new();
/// builder.stream("in", Consumed::with(Bytes, Bytes)).to("out", Produced::with(Bytes, Bytes));
///
/// let config = Config::new("copy", "/var/lib/copy");
/// KafkaStreams::start(&builder.build()?, &config, &Connection::new("localhost:9092"))?.wait()?;
/// # Ok::<(), kstreams::Error>(())
/// ```
pub struct KafkaStreams {
    instance: Arc<Instance>,
    workers: Vec<JoinHandle<Result<()>>>,
    supervisor: Option<JoinHandle<Result<()>>>,
}

impl KafkaStreams {
    /// Locks the state folder, creates the missing topics, checks their partition counts and starts
    /// the threads. It fails within seconds if the cluster cannot be reached.
    pub fn start(topology: &Topology, config: &Config, connection: &Connection) -> Result<Self> {
        config.validate()?;
        let directory = StateDirectory::lock(config)?;
        let cluster = Cluster::new(connection)?;
        let layout = Layout::prepare(topology, config, &cluster)?;
        let (router, queries) =
            Router::new(&config.application_id, layout.store_partitions(topology), config.threads);
        let instance = Arc::new(Instance {
            layout,
            topology: topology.clone(),
            config: config.clone(),
            connection: connection.clone(),
            cluster,
            directory,
            claimed: Shared::default(),
            workers: (0..config.threads).map(|_| Shared::default()).collect(),
            handle: Handle { router: Arc::new(router), ..Handle::default() },
            is_stopping: AtomicBool::new(false),
        });
        let mut streams = Self { instance, workers: Vec::new(), supervisor: None };
        for (index, queries) in queries.into_iter().enumerate() {
            let thread = streams.spawn(format!("kstreams-{index}"), move |instance| {
                worker::run(instance, index, &queries)
            })?;
            streams.workers.push(thread);
        }
        streams.supervisor = Some(streams.spawn("kstreams-watch".into(), supervisor::run)?);
        Ok(streams)
    }

    /// For metrics, health and queries.
    pub fn handle(&self) -> Handle {
        self.instance.handle.clone()
    }

    /// Whether an error has stopped the instance. [`close`](Self::close) returns that error.
    pub fn has_stopped(&self) -> bool {
        self.instance.is_stopping()
    }

    /// Asks the cluster whether this instance has committed all the input of its partitions.
    pub fn is_caught_up(&self) -> Result<bool> {
        supervisor::is_caught_up(&self.instance)
    }

    /// Blocks until an error stops the instance.
    pub fn wait(mut self) -> Result<()> {
        self.join()
    }

    /// Commits, saves the state and stops.
    pub fn close(mut self) -> Result<()> {
        self.instance.stop(|| Error::Stopped.to_string());
        self.join()
    }

    fn spawn(
        &self,
        name: String,
        body: impl FnOnce(&Instance) -> Result<()> + Send + 'static,
    ) -> Result<JoinHandle<Result<()>>> {
        let instance = self.instance.clone();
        let run = move || {
            catch_panic(|| body(&instance)).inspect_err(|error| instance.stop(|| error.to_string()))
        };
        std::thread::Builder::new().name(name).spawn(run).map_err(Error::processor)
    }

    fn join(&mut self) -> Result<()> {
        let join = |thread: JoinHandle<_>| thread.join().unwrap_or(Err(Error::Stopped));
        let mut results: Vec<_> = self.workers.drain(..).map(join).collect();
        if let Some(supervisor) = self.supervisor.take() {
            supervisor.thread().unpark();
            results.push(join(supervisor));
        }
        results.into_iter().collect()
    }
}

impl Drop for KafkaStreams {
    fn drop(&mut self) {
        self.instance.stop(|| Error::Stopped.to_string());
        if let Err(error) = self.join() {
            tracing::error!("{error}");
        }
    }
}
