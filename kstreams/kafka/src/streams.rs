//! Runs the runtime's workers and its supervisor on threads, against Kafka.

use std::sync::Arc;
use std::thread::{JoinHandle, Scope};
use std::time::Instant;

use super::Connection;
use super::log::{KafkaLog, SystemClock};
use kstreams_core::runtime::catch_panic;
use kstreams_core::runtime::{Instance, Steward, Supervisor, Worker};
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
    /// It outlasts the other threads.
    supervisor: Option<JoinHandle<Result<()>>>,
}

impl KafkaStreams {
    /// Locks the state folder, checks the topics, creates the missing internal and sink topics, and
    /// starts the threads. It fails within seconds if the cluster cannot be reached.
    pub fn start(topology: &Topology, config: &Config, connection: &Connection) -> Result<Self> {
        let (log, clock) = (KafkaLog::new(connection, config)?, SystemClock(Instant::now()));
        let instance = Instance::open((topology, config), Arc::new(log), Arc::new(clock))?;
        let (supervised, threads) = (instance.clone(), config.threads);
        let supervisor = std::thread::Builder::new().name("kstreams-watch".into());
        let supervisor = supervisor.spawn(move || supervise(&supervised, threads));
        Ok(Self { instance, supervisor: Some(supervisor.map_err(Error::processor)?) })
    }

    /// To query, watch, pause and stop it from any thread.
    pub fn handle(&self) -> Handle {
        self.instance.handle()
    }

    /// Whether the instance has been asked to stop, or has met an error that stops it.
    /// [`close`](Self::close) returns that error.
    pub fn has_stopped(&self) -> bool {
        self.instance.is_stopping()
    }

    /// Asks the cluster whether this instance's tasks run and the application has committed all of
    /// its input.
    pub fn is_caught_up(&self) -> Result<bool> {
        self.instance.is_caught_up()
    }

    /// Blocks until an error or [`Handle::stop`] has stopped the instance. Async code awaits
    /// [`Handle::stopped`] instead.
    pub fn wait(mut self) -> Result<()> {
        self.join()
    }

    /// Commits, saves the state and stops.
    pub fn close(mut self) -> Result<()> {
        self.handle().stop();
        self.join()
    }

    fn join(&mut self) -> Result<()> {
        self.supervisor.take().map_or(Ok(()), |it| it.join().unwrap_or(Err(Error::Stopped)))
    }
}

/// Starts the other threads, watches until the stop, and ends the instance after them.
fn supervise(instance: &Arc<Instance>, threads: usize) -> Result<()> {
    let mut supervisor = Supervisor::new(instance);
    std::thread::scope(|scope| {
        spawn(scope, instance, "kstreams-group".into(), || take_part(instance));
        for index in 0..threads {
            spawn(scope, instance, format!("kstreams-{index}"), move || work(instance, index));
        }
        run(instance, || supervisor.run());
    });
    supervisor.close()
}

fn spawn<'scope>(
    scope: &'scope Scope<'scope, '_>,
    instance: &'scope Instance,
    name: String,
    body: impl FnOnce() -> Result<()> + Send + 'scope,
) {
    let thread = std::thread::Builder::new().name(name);
    if let Err(cause) = thread.spawn_scoped(scope, || run(instance, body)) {
        instance.fail(&Error::processor(cause));
    }
}

/// An error or a panic in any thread stops them all.
fn run(instance: &Instance, body: impl FnOnce() -> Result<()>) {
    catch_panic(body).unwrap_or_else(|error| instance.fail(&error));
}

fn work(instance: &Arc<Instance>, index: usize) -> Result<()> {
    let mut worker = Worker::new(instance, index)?;
    while !instance.is_stopping() {
        // At once, since dropping the worker can take seconds.
        worker.step().inspect_err(|error| instance.fail(error))?;
    }
    worker.close()
}

fn take_part(instance: &Arc<Instance>) -> Result<()> {
    let mut steward = Steward::new(instance)?;
    while !steward.is_done() {
        steward.step().inspect_err(|error| instance.fail(error))?;
    }
    steward.close();
    Ok(())
}

impl Drop for KafkaStreams {
    fn drop(&mut self) {
        self.handle().stop();
        if let Err(error) = self.join() {
            tracing::error!("{error}");
        }
    }
}
