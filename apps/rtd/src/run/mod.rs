//! `rtd run`: the feed, the job and the stages after it, in one process.

pub mod backfill;
mod embedded;
mod kafka;
mod live;
mod progress;
mod sinks;
mod stages;

use anyhow::{Context, bail};
use elastic_sink::ElasticSettings;
use kstreams::serdes::Registry;
use kstreams::{Counts, Handle};
use mec_sink::MqttSettings;
use rtd_feed::{Feed, FeedSettings, Snapshot};
use rtd_live::{Gateway, LiveSettings};
use rtd_mqtt::PrioritySettings;
use rtd_pubsub::PubSubSettings;
use rtd_service::{
    ApplicationSettings, KafkaSettings, Monitor, MonitorSettings, Shutdown, TopicSettings,
    UnitSettings, ports,
};
use rtd_stream::{Refusal, RuntimeSettings, StreamSettings, VehicleQueries};

use embedded::EmbeddedJob;
use kafka::KafkaJob;
use progress::Progress;
use stages::Stages;

#[derive(clap::Args)]
pub struct Settings {
    #[command(flatten)]
    feed: FeedSettings,
    #[command(flatten)]
    stream: StreamSettings,
    #[command(flatten)]
    kafka: KafkaSettings,
    #[command(flatten)]
    topics: TopicSettings,
    #[command(flatten)]
    application: ApplicationSettings,
    #[command(flatten)]
    runtime: RuntimeSettings,
    #[command(flatten)]
    elastic: ElasticSettings,
    #[command(flatten)]
    mqtt: MqttSettings,
    #[command(flatten)]
    pubsub: PubSubSettings,
    #[command(flatten)]
    priorities: PrioritySettings,
    #[command(flatten)]
    backlog: sinks::BacklogSettings,
    #[command(flatten)]
    live: LiveSettings,
    /// Serve no map and no channels
    #[arg(long, env, help_heading = "Live map")]
    no_live: bool,
    #[command(flatten)]
    monitor: MonitorSettings,
    #[command(flatten)]
    display: UnitSettings,
}

/// The running job with its way in, embedded or on Kafka.
trait RunningJob {
    fn publish(&mut self, snapshot: &Snapshot) -> kstreams::Result<()>;

    /// Whether all that was published is processed and committed.
    fn is_caught_up(&self) -> kstreams::Result<bool>;

    fn handle(&self) -> Handle;

    /// Commits and stops. Returns the error that stopped the job earlier, if one did.
    fn close(self: Box<Self>) -> anyhow::Result<()>;
}

/// What either kind of job is started from.
struct Launch<'a> {
    topology: kstreams::Topology,
    /// Whether the topology reads the progress topic.
    has_analytics: bool,
    config: kstreams::Config,
    registry: &'a Registry,
    topics: &'a TopicSettings,
    monitor: &'a Monitor,
    shutdown: &'a Shutdown,
    outlet: stages::Outlet,
}

pub fn run(mut settings: Settings) -> anyhow::Result<()> {
    let (shutdown, monitor) = (Shutdown::on_signals()?, Monitor::new());
    let connection =
        settings.kafka.is_configured().then(|| settings.kafka.connection()).transpose()?;
    let registry =
        if connection.is_some() { settings.kafka.registry()? } else { Registry::in_memory() };
    let feed = Feed::open(&settings.feed, &monitor)?;

    // With remembered vehicles, a second replay of a folder would be nothing but old reports.
    let is_replay = feed.length().is_some();
    let is_trial = settings.feed.simulation.simulate || is_replay;
    let temporary_state =
        (is_trial && connection.is_none() && settings.application.state_dir.is_none())
            .then(tempfile::tempdir)
            .transpose()
            .context("cannot create a temporary folder for the state")?;
    if let Some(folder) = &temporary_state {
        settings.application.state_dir = Some(folder.path().into());
        feed.start_simulation_early();
    }
    let config = settings.runtime.config(&settings.application, &settings.topics)?;

    let mut progress = Progress::new(&feed, &shutdown);
    let mut stages = Stages::new(&shutdown);
    stages.overflow = settings.backlog.overflow(&config.state_dir, is_replay);
    stages.add("progress", progress.stage(&registry, &settings.topics.enriched_topic))?;

    let queries = VehicleQueries::default();
    monitor.serve_with(&settings.monitor, ports::RTD, queries.routes(&settings.stream))?;
    let kafka = connection.as_ref();
    let map = live::start(&settings, kafka, &registry, &monitor, &shutdown, &mut stages)?;
    sinks::start(&settings, kafka, &registry, &monitor, &shutdown, &mut stages)?;

    let place = match (&settings.kafka.bootstrap_servers, &temporary_state) {
        (Some(servers), _) => {
            format!("on Kafka at {servers}, into {}", settings.topics.enriched_topic)
        }
        (None, Some(_)) => "embedded, with temporary state".into(),
        (None, None) => format!("embedded, with state in {}", config.state_dir.display()),
    };
    progress.introduce(feed.description(), &place, map.as_ref().map(Gateway::url));

    let launch = Launch {
        topology: rtd_stream::topology(&settings.stream, &settings.topics, &registry)?,
        has_analytics: settings.stream.analytics.is_enabled,
        config,
        registry: &registry,
        topics: &settings.topics,
        monitor: &monitor,
        shutdown: &shutdown,
        outlet: stages.take_outlet(),
    };
    let mut job: Box<dyn RunningJob> = match connection {
        None => Box::new(EmbeddedJob::start(launch)?),
        Some(connection) => match KafkaJob::start(launch, connection)? {
            Some(job) => Box::new(job),
            None => return Ok(()),
        },
    };

    queries.attach(job.handle());
    let fed = feed.run(&shutdown, |snapshot| {
        job.publish(snapshot)?;
        if !snapshot.is_end {
            progress.published(snapshot, &*job);
        }
        Ok(())
    });
    progress.await_end(&*job);
    if fed.is_ok() {
        stages.wind_down();
    }
    let handle = job.handle();
    // The feed's error comes last: when the job or a stage has failed, it is only the echo.
    job.close().and(stages.join()).and(map.map_or(Ok(()), Gateway::close))?;
    progress.summarize(&handle, settings.display.units);
    fed?;
    if is_replay { check_replay(&handle.metrics().counts) } else { Ok(()) }
}

/// A replay has nobody watching its health, so its exit code says that it was refused.
fn check_replay(counts: &Counts) -> anyhow::Result<()> {
    match Refusal::of(counts) {
        Some(refusal) if refusal.loses_reports() => {
            bail!("most of the replay was refused: {refusal}")
        }
        Some(refusal) => tracing::warn!("{refusal}"),
        None => {}
    }
    Ok(())
}
