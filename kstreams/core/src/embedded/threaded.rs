//! The embedded runner on a thread of its own.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::JoinHandle;
use std::time::Instant;

use crossbeam_channel::{Receiver, RecvError, Sender, bounded, select};

use super::Embedded;
use crate::bell::{Bell, LONGEST_SLEEP};
use crate::error::catch_panic;
use crate::facade::Facade;
use crate::processor::CallStatus;
use crate::query::{Held, Inbox, Router};
use crate::{Config, Error, Handle, RawRecord, Result, RunState, Topology, now_millis};

const QUEUED_BATCHES: usize = 2;
/// Input gets its turn after this many queries.
const QUERIES_PER_TURN: usize = 16;

enum Command {
    /// With their source and the first one's number, if they have numbers.
    Process(Vec<RawRecord>, Option<(String, i64)>),
    Flush(Sender<()>),
}

/// A topology that runs on its own thread, behind a bounded queue. Dropping it stops it.
pub struct EmbeddedStreams {
    input: EmbeddedInput,
    thread: Option<JoinHandle<Result<()>>>,
}

/// Feeds an [`EmbeddedStreams`] from any thread. Each call fails with [`Error::Stopped`] once that
/// has stopped.
#[derive(Clone)]
pub struct EmbeddedInput {
    commands: Sender<Command>,
    /// The calls that are putting a command into the queue. A stop waits for them.
    senders: Arc<AtomicUsize>,
    handle: Handle,
    bell: Bell,
    /// Nothing is sent on it. It disconnects when the thread ends.
    life: Receiver<()>,
}

impl EmbeddedInput {
    /// Queues a batch, waiting while the queue is full, as it soon is during a pause.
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
        self.senders.fetch_add(1, Ordering::SeqCst);
        let is_sent = !self.handle.life.is_stopping() && self.commands.send(command).is_ok();
        self.senders.fetch_sub(1, Ordering::SeqCst);
        self.bell.ring();
        if is_sent { Ok(()) } else { Err(Error::Stopped) }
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
        let (bell, senders) = (Bell::default(), Arc::<AtomicUsize>::default());
        let mailbox = (queue, senders.clone(), bell.clone());
        let body = move || {
            let _alive = alive;
            let runner = JobThread::open(&topology, &config, mailbox, output)?;
            let _ = opened.send(runner.handle.clone());
            runner.run_to_end(Facade::new(&config.application_id))
        };
        let thread = std::thread::Builder::new().name("kstreams".into()).spawn(body);
        let thread = thread.map_err(Error::processor)?;
        let Ok(handle) = wait.recv() else {
            return Err(join(thread).err().unwrap_or(Error::Stopped));
        };
        let input = EmbeddedInput { commands, senders, handle, bell, life };
        Ok(Self { input, thread: Some(thread) })
    }

    /// A handle for sending records.
    pub fn input(&self) -> EmbeddedInput {
        self.input.clone()
    }

    /// To query, watch, pause and stop it from any thread.
    pub fn handle(&self) -> Handle {
        self.input.handle.clone()
    }

    /// Blocks until an error or [`Handle::stop`] has stopped it.
    pub fn wait(mut self) -> Result<()> {
        self.thread.take().map_or(Ok(()), join)
    }

    /// Processes what is queued, commits and stops. Returns the error that stopped it earlier, if
    /// one did.
    pub fn close(self) -> Result<()> {
        self.input.handle.stop();
        self.wait()
    }
}

impl Drop for EmbeddedStreams {
    fn drop(&mut self) {
        self.input.handle.stop();
        // The thread has logged its error.
        let _ = self.thread.take().map(join);
    }
}

fn join(thread: JoinHandle<Result<()>>) -> Result<()> {
    thread.join().unwrap_or(Err(Error::Stopped))
}

/// What the thread owns.
struct JobThread<F> {
    job: Embedded,
    queue: Receiver<Command>,
    senders: Arc<AtomicUsize>,
    bell: Bell,
    queries: Inbox,
    handle: Handle,
    output: F,
}

impl<F: FnMut(Vec<RawRecord>) -> Result<()>> JobThread<F> {
    fn open(
        topology: &Topology,
        config: &Config,
        (queue, senders, bell): (Receiver<Command>, Arc<AtomicUsize>, Bell),
        output: F,
    ) -> Result<Self> {
        let (mut job, bells) = (Embedded::open(topology, config)?, std::slice::from_ref(&bell));
        let stores = topology.sub_topologies().iter().flat_map(|sub| &sub.stores);
        let partitions = stores.map(|store| (store.name.clone(), 1)).collect();
        let (router, mut queries) = Router::new((topology, config), partitions, None, bells);
        let handle = job.handle().serving(config, router, bells)?;
        (job.tasks.topics.bell, job.tasks.topics.handle) = (bell.clone(), Some(handle.clone()));
        handle.life.report(0, RunState::Running);
        Ok(Self { job, queue, senders, bell, queries: queries.remove(0), handle, output })
    }

    fn run_to_end(mut self, mut facade: Facade) -> Result<()> {
        let handle = self.handle.clone();
        if let Err(error) = catch_panic(|| self.run(&mut facade)) {
            tracing::error!("the job has stopped: {error}");
            handle.life.stop(Some(&error));
        }
        drop(self);
        facade.close(&handle);
        handle.life.end()
    }

    fn run(&mut self, facade: &mut Facade) -> Result<()> {
        let (life, started) = (self.handle.life.clone(), Instant::now());
        loop {
            let is_stopping = life.is_stopping();
            // Read before the queue, so that no command can slip in behind the last.
            let may_end = is_stopping && self.senders.load(Ordering::SeqCst) == 0;
            let is_paused = life.is_pausing() && !is_stopping;
            life.report(0, if is_paused { RunState::Paused } else { RunState::Running });
            let command = if is_paused { None } else { self.queue.try_recv().ok() };
            let is_idle = command.is_none();
            match command {
                Some(Command::Process(records, numbers)) => self.process(&records, numbers)?,
                Some(Command::Flush(done)) => {
                    if self.finish_calls()? {
                        let _ = done.send(());
                    }
                }
                None if may_end => return self.finish_calls().map(drop),
                None if is_paused => self.commit(false)?,
                None => self.job.tick().and_then(|()| self.commit(false))?,
            }
            let is_swamped = self.answer_queries();
            facade.tick(&self.handle, started.elapsed());
            if is_idle && !is_swamped {
                let due_in = self.job.due_in(now_millis()).filter(|_| !is_paused);
                self.bell.wait(due_in.map_or(LONGEST_SLEEP, |due_in| due_in.min(LONGEST_SLEEP)));
            }
        }
    }

    /// Says whether more are waiting.
    fn answer_queries(&mut self) -> bool {
        let find = |store: &str, _| self.job.find(store).map_or(Held::Elsewhere, Held::Ready);
        (0..QUERIES_PER_TURN).all(|_| self.queries.answer_next(&find))
    }

    /// Says whether all have ended. The others stay in their store.
    fn finish_calls(&mut self) -> Result<bool> {
        self.job.tick()?;
        self.commit(false)?;
        self.wait_for_calls(CallStatus::is_waiting)?;
        let problem = self.job.tasks.all.iter().find_map(|task| task.calls().problem());
        Ok(problem.inspect(|it| tracing::warn!("stopping with records that wait: {it}")).is_none())
    }

    fn wait_for_calls(&mut self, is_waiting: impl Fn(&CallStatus) -> bool + Copy) -> Result<()> {
        while self.job.must_wait(is_waiting) {
            self.job.await_calls(now_millis)?;
            self.commit(true)?;
            if self.answer_queries() {
                self.bell.ring();
            }
        }
        Ok(())
    }

    fn process(&mut self, records: &[RawRecord], numbers: Option<(String, i64)>) -> Result<()> {
        for (record, index) in records.iter().zip(0..) {
            self.wait_for_calls(CallStatus::is_full)?;
            match &numbers {
                Some((source, first)) => self.job.process_once(source, first + index, record)?,
                None => self.job.process(record)?,
            }
            if self.job.needs_commit() {
                self.commit(true)?;
            }
        }
        self.job.tick()?;
        self.commit(true)
    }

    /// Hands on the output, and commits if anything has changed. Queries fill the caches too.
    fn commit(&mut self, has_read: bool) -> Result<()> {
        let records = self.job.take_output();
        let is_needed =
            has_read || !records.is_empty() || self.job.has_changes() || self.job.needs_commit();
        if !records.is_empty() {
            (self.output)(records)?;
        }
        if is_needed { self.job.commit() } else { Ok(()) }
    }
}
