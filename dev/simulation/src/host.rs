//! A machine with a state folder, and the instance that runs on it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kstreams_core::runtime::{Instance, MemoryDisk, Steward, Supervisor, Worker};
use kstreams_core::{Config, TaskId, Topology};
use rand::RngExt;
use rand_chacha::ChaCha8Rng;

use crate::clock::HostClock;
use crate::cluster::{Connection, SharedCluster, Trouble};
use crate::sharing::View;

pub struct Host {
    /// No process runs here before this.
    down_until: Duration,
    cluster: SharedCluster,
    config: Config,
    /// With the instance id that it holds.
    disk: (MemoryDisk, String),
    process: Option<Process>,
}

struct Process {
    connection: Connection,
    instance: Arc<Instance>,
    workers: Vec<Worker>,
    steward: Steward,
    supervisor: Supervisor,
    survey_at: Duration,
    frozen_until: Duration,
}

impl Host {
    pub fn new(cluster: &SharedCluster, config: Config, down_until: Duration) -> Self {
        let disk = new_disk(cluster);
        Self { down_until, cluster: cluster.clone(), config, disk, process: None }
    }

    /// Gives most of its threads one step.
    pub fn step(&mut self, topology: &Topology, random: &mut ChaCha8Rng) -> Result<()> {
        let now = self.now();
        if self.process.is_none() && now >= self.down_until {
            self.process = Some(self.start(topology)?);
        }
        let Some(process) = self.process.as_mut().filter(|it| now >= it.frozen_until) else {
            return Ok(());
        };
        self.cluster.lock().group.set_silent(process.connection.process, None);
        if random.random_bool(0.85) {
            let _span = tracing::info_span!("", host = self.disk.1, ?now).entered();
            process.steward.step().context("a steward stopped")?;
        }
        for (index, worker) in process.workers.iter_mut().enumerate() {
            let _span = tracing::info_span!("", host = self.disk.1, index, ?now).entered();
            if random.random_bool(0.85) {
                worker.step().context("a worker stopped")?;
            }
        }
        if random.random_bool(0.7) {
            process.connection.take_aside().into_iter().for_each(|job| job());
        }
        if now >= process.survey_at {
            process.supervisor.step().context("a supervisor stopped")?;
            process.survey_at = now + process.supervisor.pause();
        }
        if process.connection.is_cut() {
            self.end();
            self.down_until = now + Duration::from_millis(random.random_range(0..20_000));
        }
        Ok(())
    }

    pub fn arm(&self, trouble: Trouble, after_calls: u32) {
        self.process.iter().for_each(|process| process.connection.arm(trouble, after_calls));
    }

    /// As SIGSTOP does.
    pub fn freeze(&mut self, length: Duration) {
        let now = self.now();
        if let Some(process) = &mut self.process {
            process.frozen_until = now + length;
            self.cluster.lock().group.set_silent(process.connection.process, Some(now));
        }
    }

    /// A clean stop.
    pub fn stop(&mut self, length: Duration) -> Result<()> {
        if let Some(process) = &mut self.process {
            process.instance.handle().stop();
            // The others hear of the stop before or after the workers have let go.
            if self.cluster.lock().random.random() {
                process.steward.step().context("a steward failed to close")?;
            }
            process
                .workers
                .drain(..)
                .try_for_each(Worker::close)
                .context("a worker failed to close")?;
            process.steward.step().context("a steward failed to close")?;
            ensure!(process.steward.is_done(), "a steward outlasts its workers");
            process.steward.close();
        }
        self.end();
        self.down_until = self.now() + length;
        Ok(())
    }

    pub fn replace_disk(&mut self) {
        self.disk = new_disk(&self.cluster);
    }

    /// What is wrong with it, or still to be done.
    pub fn unrest(&self) -> Option<String> {
        let Some(Process { instance, .. }) = &self.process else {
            return Some("it is down".into());
        };
        let is_behind = !instance.is_caught_up().unwrap_or(false);
        instance.handle().health().err().or(is_behind.then(|| "it has not caught up".into()))
    }

    /// Its address and threads, and for each partition who it believes to have it.
    pub fn view(&self) -> View {
        let hosts = self.process.as_ref().map(|it| it.instance.hosts()).unwrap_or_default();
        let holders = (0..).map_while(|partition| hosts.of(TaskId { sub_topology: 0, partition }));
        View { config: self.config.clone(), holders: holders.collect() }
    }

    fn start(&self, topology: &Topology) -> Result<Process> {
        let (id, is_set_back, time) = {
            let mut cluster = self.cluster.lock();
            (cluster.random.random(), cluster.random.random_bool(0.1), cluster.clock.clone())
        };
        let clock = Arc::new(HostClock::new(time));
        let (connection, disk) =
            (Connection::new(&self.cluster, id), (self.disk.0.clone(), &*self.disk.1));
        let instance = Instance::simulated(
            (topology, &self.config),
            disk,
            Arc::new(connection.clone()),
            clock.clone(),
        )?;
        if is_set_back {
            clock.set_back();
        }
        let workers = (0..self.config.threads).map(|index| Worker::new(&instance, index));
        Ok(Process {
            workers: workers.collect::<Result<_, _>>()?,
            steward: Steward::new(&instance)?,
            supervisor: Supervisor::new(&instance),
            connection,
            instance,
            survey_at: Duration::ZERO,
            frozen_until: Duration::ZERO,
        })
    }

    fn end(&mut self) {
        let now = self.now();
        if let Some(process) = self.process.take() {
            self.cluster.lock().group.set_silent(process.connection.process, Some(now));
            // They hold the instance, which holds the connection.
            process.connection.take_aside();
        }
    }

    fn now(&self) -> Duration {
        self.cluster.lock().clock.now()
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        self.end();
    }
}

fn new_disk(cluster: &SharedCluster) -> (MemoryDisk, String) {
    (MemoryDisk::default(), format!("{:08x}", cluster.lock().random.random::<u32>()))
}
