//! `rtd run`: the feed, the job and the stages after it, in one process.

pub mod backfill;
pub mod doctor;
mod embedded;
mod job;
mod kafka;
mod live;
mod progress;
mod resume;
mod sinks;
mod stages;

use anyhow::Context;
use elastic_sink::ElasticSettings;
use kstreams::serdes::Registry;
use mec_sink::MqttSettings;
use rtd_archive::ArchiveSettings;
use rtd_feed::{DEFAULT_FEED_LICENCE, FeedSettings, Feeds};
use rtd_live::LiveSettings;
use rtd_mqtt::PrioritySettings;
use rtd_pubsub::PubSubSettings;
use rtd_service::files::TemporaryFolder;
use rtd_service::{
    ApplicationSettings, KafkaSettings, Monitor, MonitorSettings, Shutdown, TopicSettings,
    UnitSettings, ports,
};
use rtd_shelf::Shelf;
use rtd_stream::{RuntimeSettings, StreamSettings, VehicleQueries};

use embedded::EmbeddedJob;
use job::{Launch, RunningJob, check_replay};
use kafka::KafkaJob;
use progress::Progress;
use resume::Replay;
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
    archive: ArchiveSettings,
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

pub fn run(mut settings: Settings) -> anyhow::Result<()> {
    let (shutdown, monitor) = (Shutdown::on_signals()?, Monitor::new());
    let connection =
        settings.kafka.is_configured().then(|| settings.kafka.connection()).transpose()?;
    let registry = connection.is_some().then(|| settings.kafka.registry()).transpose()?;
    let mut feeds = Feeds::open(&settings.feed, &settings.stream.feeds, &monitor)?;

    // With remembered vehicles, a second replay of a folder would be nothing but old reports.
    let is_replay = feeds.iter().all(|feed| feed.is_replay);
    let is_trial = feeds.iter().all(|feed| feed.is_simulated || feed.is_replay);
    let temporary_state =
        (is_trial && connection.is_none() && settings.application.state_dir.is_none())
            .then(TemporaryFolder::new)
            .transpose()
            .context("cannot create a temporary folder for the state")?;
    if let Some(folder) = &temporary_state {
        settings.application.state_dir = Some(folder.path().into());
        feeds.start_simulations_early();
    }
    let mut config = settings.runtime.config(&settings.application, &settings.topics)?;
    let registry = registry.unwrap_or_else(|| match sinks::has_any(&settings) {
        true => sinks::lasting_registry(&config),
        false => Registry::in_memory(),
    });
    let shelf = match &connection {
        Some(connection) => Shelf::on_kafka(connection, &settings.topics),
        None => Shelf::beside(&config),
    };
    shelf.report_to(&monitor);
    feeds.put_timetables_on(&shelf);

    let mut progress = Progress::new(&feeds, settings.display.units, &shutdown);
    let mut stages = Stages::new(&shutdown, settings.backlog.overflow(&config, is_replay));
    stages.add("progress", progress.stage(&registry, &settings.topics.enriched_topic))?;

    let queries = VehicleQueries::new(&config)?;
    let routes = queries.routes(&settings.stream).merge(feeds.health().routes());
    let listen = (&settings.monitor, ports::RTD);
    rtd_stream::serve(&monitor, listen, routes, &settings.kafka, &mut config)?;
    let kafka = connection.as_ref();
    let sources = rtd_live::Sources {
        registry: registry.clone(),
        shelf: shelf.clone(),
        archive: settings.archive.archive_dir.clone(),
        units: settings.display.units,
        on_time: rtd_live::OnTime::read(settings.stream.analytics.on_time, &settings.stream.feeds)?,
    };
    let map = live::start(&settings, &feeds, kafka, sources, &monitor, &shutdown, &mut stages)?;
    sinks::start(&settings, kafka, &registry, &monitor, &shutdown, &mut stages)?;

    let place = match (&settings.kafka.bootstrap_servers, &temporary_state) {
        (Some(servers), _) => {
            format!("on Kafka at {servers}, into {}", settings.topics.enriched_topic)
        }
        (None, Some(_)) => "embedded, with temporary state".into(),
        (None, None) => format!("embedded, with state in {}", config.state_dir.display()),
    };
    let licence =
        settings.feed.is_default_feed(&settings.stream.feeds).then_some(DEFAULT_FEED_LICENCE);
    progress.introduce(licence, &place, map.as_ref().map(live::Map::url));

    let replay = (is_replay && connection.is_none()).then(|| Replay::of(&config));
    let (stream, topics) = (&settings.stream, &settings.topics);
    let launch =
        Launch::new((stream, &shelf), topics, config, &registry, &monitor, &shutdown, &mut stages)?;
    let mut job: Box<dyn RunningJob> = match connection {
        None => {
            let mut job = EmbeddedJob::start(launch)?;
            job.numbering = replay.as_ref().map(Replay::begin).transpose()?;
            Box::new(job)
        }
        Some(connection) => match KafkaJob::start(launch, connection)? {
            Some(job) => Box::new(job),
            None => return Ok(()),
        },
    };

    queries.attach(job.handle());
    map.iter().try_for_each(|map| map.resume(&queries))?;
    progress.watch(job.handle())?;
    feeds.hold_replays_while(job::congestion(job.handle(), &stages));
    let fed = feeds.run(&shutdown, |snapshots| {
        job.publish_all(snapshots)?;
        snapshots.iter().for_each(|snapshot| map.iter().for_each(|map| map.published(snapshot)));
        for snapshot in snapshots.iter().filter(|snapshot| !snapshot.is_end) {
            progress.published(snapshot, &*job);
        }
        Ok(())
    });
    progress.await_end(&*job);
    let finished =
        job::finish(job, stages).inspect(|handle| progress.summarize(handle, replay.is_some()));
    replay
        .filter(|_| finished.is_ok() && !shutdown.is_requested())
        .map(Replay::finish)
        .transpose()?;
    let map_closed = map.map_or(Ok(()), |map| map.close(finished.is_ok(), &shutdown));
    let handle = finished?;
    map_closed?;
    fed?;
    if is_replay { check_replay(&handle.metrics().counts) } else { Ok(()) }
}
