//! The embedded runner on a thread of its own.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvError, Sender, bounded, select};

use super::Embedded;
use crate::error::catch_panic;
use crate::query::{Held, Query, Router};
use crate::{Config, Error, Handle, RawRecord, Result, Topology};

const QUEUED_BATCHES: usize = 2;
const TICK: Duration = Duration::from_millis(100);

enum Command {
    /// With their source and the first one's number, if they have numbers.
    Process(Vec<RawRecord>, Option<(String, i64)>),
    Flush(Sender<()>),
    Stop,
}

/// A topology that runs on its own thread, behind a bounded queue. Dropping it stops it.
pub struct EmbeddedStreams {
    input: EmbeddedInput,
    handle: Handle,
    thread: Option<JoinHandle<Result<()>>>,
}

/// Feeds an [`EmbeddedStreams`] from any thread. Each call fails with [`Error::Stopped`] once that
/// has stopped.
#[derive(Clone)]
pub struct EmbeddedInput {
    commands: Sender<Command>,
    is_closing: Arc<AtomicBool>,
    /// Nothing is sent on it. It disconnects when the thread ends.
    life: Receiver<()>,
}

impl EmbeddedInput {
    /// Queues a batch, waiting while the queue is full.
    pub fn send(&self, records: Vec<RawRecord>) -> Result<()> {
        self.command(Command::Process(records, None))
    }

    /// Like [`send`](Self::send), for records that are numbered from `first` on. See
    /// [`Embedded::process_once`].
    pub fn send_once(&self, source: &str, first: i64, records: Vec<RawRecord>) -> Result<()> {
        self.command(Command::Process(records, Some((source.into(), first))))
    }

    /// Waits until all that was sent is processed, handed on and committed.
    pub fn flush(&self) -> Result<()> {
        let (done, wait) = bounded(1);
        self.command(Command::Flush(done))?;
        // A command that is still queued when the thread ends is never dropped.
        select! {
            recv(wait) -> answer => answer,
            recv(self.life) -> _ => wait.try_recv().map_err(|_| RecvError),
        }
        .map_err(|_| Error::Stopped)
    }

    fn command(&self, command: Command) -> Result<()> {
        if self.is_closing.load(Ordering::SeqCst) {
            return Err(Error::Stopped);
        }
        self.commands.send(command).map_err(|_| Error::Stopped)
    }
}

impl EmbeddedStreams {
    /// Opens the state and starts the thread. It calls `output` with each batch of output before it
    /// commits that batch's state, so a slow `output` holds back the input.
    pub fn start(
        topology: &Topology,
        config: &Config,
        mut output: impl FnMut(Vec<RawRecord>) + Send + 'static,
    ) -> Result<Self> {
        Self::start_fallible(topology, config, move |records| {
            output(records);
            Ok(())
        })
    }

    /// Like [`start`](Self::start). When `output` fails, the job stops without that commit.
    pub fn start_fallible(
        topology: &Topology,
        config: &Config,
        output: impl FnMut(Vec<RawRecord>) -> Result<()> + Send + 'static,
    ) -> Result<Self> {
        let (commands, queue) = bounded(QUEUED_BATCHES);
        let ((opened, wait), (alive, life)) = (bounded(1), bounded(0));
        let (topology, config) = (topology.clone(), config.clone());
        let stores = topology
            .sub_topologies()
            .iter()
            .flat_map(|sub| &sub.stores)
            .map(|store| (store.name.clone(), 1));
        let (router, queries) = Router::new(&config.application_id, stores.collect(), 1);
        let body = move || {
            let _alive = alive;
            let job = Embedded::open(&topology, &config)?;
            let handle = Handle { router: Arc::new(router), ..job.handle() };
            let _ = opened.send(handle.clone());
            // `handle` keeps the query queue open for as long as this runs.
            let result = catch_panic(|| run(job, &queue, &queries[0], output));
            if let Err(error) = &result {
                tracing::error!("the job has stopped: {error}");
            }
            *handle.problem.lock() =
                Some(result.as_ref().err().unwrap_or(&Error::Stopped).to_string());
            result
        };
        let thread = std::thread::Builder::new()
            .name("kstreams".into())
            .spawn(body)
            .map_err(Error::processor)?;
        let input = EmbeddedInput { commands, is_closing: Arc::default(), life };
        match wait.recv() {
            Ok(handle) => Ok(Self { input, handle, thread: Some(thread) }),
            Err(_) => Err(join(thread).err().unwrap_or(Error::Stopped)),
        }
    }

    /// A handle for sending records.
    pub fn input(&self) -> EmbeddedInput {
        self.input.clone()
    }

    /// For metrics, health and queries.
    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Processes what is queued, commits and stops. Returns the error that stopped it earlier, if
    /// one did.
    pub fn close(mut self) -> Result<()> {
        self.stop()
    }

    fn stop(&mut self) -> Result<()> {
        self.input.is_closing.store(true, Ordering::SeqCst);
        let _ = self.input.commands.send(Command::Stop);
        self.thread.take().map_or(Ok(()), join)
    }
}

impl Drop for EmbeddedStreams {
    fn drop(&mut self) {
        if let Err(error) = self.stop() {
            tracing::error!("{error}");
        }
    }
}

fn join(thread: JoinHandle<Result<()>>) -> Result<()> {
    thread.join().unwrap_or(Err(Error::Stopped))
}

fn run(
    mut job: Embedded,
    queue: &Receiver<Command>,
    queries: &Receiver<Query>,
    mut output: impl FnMut(Vec<RawRecord>) -> Result<()>,
) -> Result<()> {
    let mut commit = |job: &mut Embedded, is_needed: bool| {
        let records = job.take_output();
        let is_needed = is_needed || !records.is_empty();
        if !records.is_empty() {
            output(records)?;
        }
        if is_needed { job.commit() } else { Ok(()) }
    };
    loop {
        let mut has_read = false;
        let command = select! {
            recv(queue) -> command => Some(command.unwrap_or(Command::Stop)),
            recv(queries) -> query => {
                query.into_iter().for_each(|query| query(&|store, _| job.find(store).map_or(Held::Elsewhere, Held::Ready)));
                None
            }
            default(TICK) => None,
        };
        match command {
            Some(Command::Process(records, numbers)) => {
                has_read = true;
                for (record, index) in records.iter().zip(0..) {
                    match &numbers {
                        Some((source, first)) => job.process_once(source, first + index, record)?,
                        None => job.process(record)?,
                    }
                    let is_full = job.needs_commit();
                    if is_full {
                        commit(&mut job, true)?;
                    }
                }
            }
            Some(Command::Flush(done)) => drop(done.send(())),
            Some(Command::Stop) => return Ok(()),
            None => {}
        }
        job.tick()?;
        let is_needed = has_read || job.has_changes();
        commit(&mut job, is_needed)?;
    }
}
