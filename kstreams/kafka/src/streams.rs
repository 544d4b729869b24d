//! Runs the runtime's workers and its supervisor on threads, against Kafka.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Instant;

use super::Connection;
use super::log::{KafkaLog, SystemClock};
use kstreams_core::runtime::catch_panic;
use kstreams_core::runtime::{Instance, Supervisor, Worker};
use kstreams_core::{Config, Error, Handle, Result, Topology};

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
    /// Locks the state folder, checks the topics, creates the missing internal and sink topics, and
    /// starts the threads. It fails within seconds if the cluster cannot be reached.
    pub fn start(topology: &Topology, config: &Config, connection: &Connection) -> Result<Self> {
        let (log, clock) = (KafkaLog::new(connection, config)?, SystemClock(Instant::now()));
        let instance = Instance::open((topology, config), Arc::new(log), Arc::new(clock))?;
        let mut streams = Self { instance, workers: Vec::new(), supervisor: None };
        for index in 0..config.threads {
            let thread = streams.spawn(format!("kstreams-{index}"), move |it| work(it, index))?;
            streams.workers.push(thread);
        }
        streams.supervisor = Some(streams.spawn("kstreams-watch".into(), supervise)?);
        Ok(streams)
    }

    /// For metrics, health and queries.
    pub fn handle(&self) -> Handle {
        self.instance.handle()
    }

    /// Whether an error has stopped the instance. [`close`](Self::close) returns that error.
    pub fn has_stopped(&self) -> bool {
        self.instance.is_stopping()
    }

    /// Asks the cluster whether this instance's tasks run and the application has committed all of
    /// its input.
    pub fn is_caught_up(&self) -> Result<bool> {
        self.instance.is_caught_up()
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
        body: impl FnOnce(&Arc<Instance>) -> Result<()> + Send + 'static,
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

fn work(instance: &Arc<Instance>, index: usize) -> Result<()> {
    let mut worker = Worker::new(instance, index)?;
    while !instance.is_stopping() {
        // At once, since dropping the worker can take seconds.
        worker.step().inspect_err(|error| instance.stop(|| error.to_string()))?;
    }
    worker.close()
}

fn supervise(instance: &Arc<Instance>) -> Result<()> {
    let mut supervisor = Supervisor::new(instance);
    loop {
        std::thread::park_timeout(supervisor.pause());
        if instance.is_stopping() {
            return Ok(());
        }
        supervisor.step()?;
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
