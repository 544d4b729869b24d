//! The job as `rtd run` and `rtd backfill` see it: what it starts from, its way in, and its end.

use kstreams::serdes::Registry;
use kstreams::{Config, Counts, Handle, Topology};
use rtd_feed::Snapshot;
use rtd_service::{Monitor, Shutdown, TopicSettings};
use rtd_shelf::Shelf;
use rtd_stream::{Refusal, StreamSettings};

use super::stages::{Outlet, Stages};

/// Records that wait for the job or for a sink. Either works through this many in seconds.
const CONGESTED_FROM: u64 = 50_000;

/// The running job with its way in, embedded or on Kafka.
pub(super) trait RunningJob {
    /// Takes at most one snapshot of each feed.
    fn publish_all(&mut self, snapshots: &[Snapshot]) -> kstreams::Result<()>;

    fn publish(&mut self, snapshot: &Snapshot) -> kstreams::Result<()> {
        self.publish_all(std::slice::from_ref(snapshot))
    }

    /// Whether all that was published is processed and committed.
    fn is_caught_up(&self) -> kstreams::Result<bool>;

    fn handle(&self) -> Handle;

    /// Commits and stops. Returns the error that stopped the job earlier, if one did.
    fn close(self: Box<Self>) -> anyhow::Result<()>;
}

/// What either kind of job is started from.
pub(super) struct Launch<'a> {
    pub topology: Topology,
    /// Whether the topology reads the progress topic.
    pub has_analytics: bool,
    pub config: Config,
    pub registry: &'a Registry,
    pub topics: &'a TopicSettings,
    pub monitor: &'a Monitor,
    pub shutdown: &'a Shutdown,
    pub outlet: Outlet,
}

impl<'a> Launch<'a> {
    /// The job's output goes to the `stages` added so far.
    pub fn new(
        (stream, shelf): (&StreamSettings, &Shelf),
        topics: &'a TopicSettings,
        config: Config,
        registry: &'a Registry,
        monitor: &'a Monitor,
        shutdown: &'a Shutdown,
        stages: &mut Stages,
    ) -> anyhow::Result<Self> {
        Ok(Self {
            topology: rtd_stream::topology(stream, topics, registry, shelf)?,
            has_analytics: stream.analytics.is_enabled,
            config,
            registry,
            topics,
            monitor,
            shutdown,
            outlet: stages.take_outlet(),
        })
    }
}

/// Tells whether new records would have to wait for long.
pub(super) fn congestion(job: Handle, stages: &Stages) -> impl Fn() -> bool + use<> {
    let waiting = stages.waiting();
    move || {
        let lag: u64 = job.metrics().tasks.values().filter_map(|task| task.lag).sum();
        lag.max(waiting()) >= CONGESTED_FROM
    }
}

/// Closes the job and lets the stages finish, also after a file that could not be read. Report
/// this error before the feed's, which is only its echo when the job or a stage has failed.
pub(super) fn finish(job: Box<dyn RunningJob>, stages: Stages) -> anyhow::Result<Handle> {
    stages.wind_down();
    let handle = job.handle();
    job.close().and(stages.join())?;
    Ok(handle)
}

/// A replay has nobody watching its health, so its exit code says that it was refused.
pub(super) fn check_replay(counts: &Counts) -> anyhow::Result<()> {
    match Refusal::of(counts) {
        Some(refusal) if refusal.loses_reports() => {
            anyhow::bail!("most of the replay was refused: {refusal}")
        }
        Some(refusal) => tracing::warn!("{refusal}"),
        None => {}
    }
    Ok(())
}
