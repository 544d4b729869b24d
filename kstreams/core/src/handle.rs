//! A view of a running topology for other threads, and their means to steer it.

use std::sync::Arc;

use crate::bell::Bell;
use crate::life::Life;
use crate::listeners::Announcer;
use crate::metrics::Shared;
use crate::query::Router;
use crate::{Config, Metrics, Result, RunState};

/// Watches, steers and queries a running topology, on Kafka or embedded. It can be cloned and sent
/// anywhere. Its futures run on any async runtime.
#[derive(Clone, Default)]
pub struct Handle {
    pub(crate) metrics: Shared<Metrics>,
    pub(crate) problem: Shared<Option<String>>,
    pub(crate) router: Arc<Router>,
    pub(crate) life: Arc<Life>,
}

impl Handle {
    /// For the threads with these bells.
    pub(crate) fn serving(self, config: &Config, router: Router, bells: &[Bell]) -> Result<Self> {
        let life = Life::new(bells.to_vec(), Announcer::start(config.listeners.clone())?);
        Ok(Self { router: Arc::new(router), life: Arc::new(life), ..self })
    }

    /// The counts as of the last commit, and the state of each task.
    pub fn metrics(&self) -> Metrics {
        self.metrics.lock().clone()
    }

    /// What keeps the instance from doing its work now, if anything: it has stopped, it has been
    /// retrying for 10 s, a partition is blocked behind an open transaction, a thread or a partition
    /// has made no progress for 60 s, the last 10 records of a topic were all refused, or its
    /// repartition topics cannot be purged.
    pub fn health(&self) -> Result<(), String> {
        let stopped = self.life.cause_of_stop().map(|cause| cause.to_string());
        stopped.or_else(|| self.problem.lock().clone()).map_or(Ok(()), Err)
    }

    /// What the instance is doing. [`Config::on_state`] hears of every change.
    pub fn state(&self) -> RunState {
        self.life.state()
    }

    /// Asks the instance to commit and then to process nothing, neither records nor timers. It has
    /// done so when its [`state`](Self::state) is `Paused`. It keeps its tasks, restores state and
    /// answers queries. Other instances go on.
    ///
    /// ```
    /// # use kstreams::{prelude::*, embedded::EmbeddedStreams, RawRecord};
    /// # let builder = StreamsBuilder::new();
    /// # let names = Store::in_memory("names", Utf8, Utf8);
    /// # builder.table("in", Consumed::with(Utf8, Utf8), &names);
    /// # let state_dir = tempfile::tempdir().unwrap();
    /// # let streams = EmbeddedStreams::start(&builder.build()?, &Config::new("app", state_dir.path()), drop)?;
    /// # let (handle, input) = (streams.handle(), streams.input());
    /// handle.pause();
    /// # while handle.state() != kstreams::RunState::Paused { std::thread::yield_now() }
    /// input.send(vec![RawRecord::new("in", "7", "seven", 0)])?;
    /// assert_eq!(handle.get(&names, "7".into())?, None);
    ///
    /// handle.resume();
    /// input.flush()?;
    /// assert_eq!(handle.get(&names, "7".into())?.as_deref(), Some("seven"));
    /// # Ok::<(), kstreams::QueryError>(())
    /// ```
    pub fn pause(&self) {
        self.life.set_pausing(true);
    }

    /// Ends a [`pause`](Self::pause).
    pub fn resume(&self) {
        self.life.set_pausing(false);
    }

    /// Asks the instance to commit, save its state and stop. It returns at once, and can be called
    /// from anywhere and more than once.
    pub fn stop(&self) {
        self.life.stop(None);
    }

    /// Completes when the instance has stopped, with the error that stopped it if one did. Its state
    /// folder is free once the runner has been dropped too.
    ///
    /// ```
    /// # use kstreams::{prelude::*, embedded::EmbeddedStreams};
    /// # let builder = StreamsBuilder::new();
    /// # builder.stream("in", Consumed::with(Utf8, Utf8)).to("out", Produced::with(Utf8, Utf8));
    /// # let state_dir = tempfile::tempdir().unwrap();
    /// # let streams = EmbeddedStreams::start(&builder.build()?, &Config::new("app", state_dir.path()), drop)?;
    /// # futures_executor::block_on(async {
    /// let handle = streams.handle();
    /// std::thread::spawn(move || handle.stop());
    /// streams.handle().stopped().await?;
    /// # Ok::<(), kstreams::Error>(()) })?;
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn stopped(&self) -> impl Future<Output = Result<()>> + Send + use<> {
        self.life.ended()
    }
}
