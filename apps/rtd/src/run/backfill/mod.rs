//! `rtd backfill`: old captures through the job and into the sinks that keep history.
//!
//! It shares nothing with a live job but those sinks: no topic, no state and no port. The map and
//! MQTT show the present, and get nothing.

mod bookmark;

use std::sync::Arc;

use anyhow::ensure;
use elastic_sink::ElasticSettings;
use kstreams::Config;
use kstreams::serdes::Registry;
use parking_lot::Mutex;
use rtd_archive::ArchiveSettings;
use rtd_feed::Snapshot;
use rtd_inbox::Overflow;
use rtd_service::{ApplicationSettings, Monitor, Shutdown, TopicSettings, UnitSettings};
use rtd_shelf::Shelf;
use rtd_stream::{RuntimeSettings, StreamSettings};

use super::embedded::EmbeddedJob;
use super::job::{self, Launch, RunningJob, check_replay};
use super::progress::summing_stage;
use super::sinks::{backlog_folder, lasting_registry};
use super::stages::Stages;
use crate::sources::{SourceSettings, Sources, tell};
use crate::totals::{Output, Totals};
use bookmark::Bookmark;

#[derive(clap::Args)]
pub struct Settings {
    #[command(flatten)]
    sources: SourceSettings,
    #[command(flatten)]
    stream: StreamSettings,
    #[command(flatten)]
    archive: ArchiveSettings,
    #[command(flatten)]
    elastic: ElasticSettings,
    #[command(flatten)]
    topics: TopicSettings,
    #[command(flatten)]
    application: ApplicationSettings,
    #[command(flatten)]
    runtime: RuntimeSettings,
    #[command(flatten)]
    display: UnitSettings,
}

pub fn run(mut settings: Settings) -> anyhow::Result<()> {
    ensure!(
        settings.archive.archive_dir.is_some() || settings.elastic.is_configured(),
        "there is nowhere to write to: set ARCHIVE_DIR or ELASTICSEARCH_URL, or use `rtd enrich`"
    );
    settings.application.application_id += "-backfill";
    let config = settings.runtime.config(&settings.application, &settings.topics)?;
    let (shutdown, shelf) = (Shutdown::on_signals()?, Shelf::beside(&config));
    let mut sources = Sources::open(&settings.sources, &settings.stream.feeds, &shelf, &shutdown)?;
    let backfill = Backfill { settings, config, shelf, shutdown };

    let (mut next, mut verdict) = (sources.read(0)?, Ok(()));
    while let Some(first) = next {
        let totals;
        (totals, next) = backfill.load(first, &mut sources)?;
        tell(totals.summary(backfill.settings.display.units));
        verdict = verdict.and(check_replay(&totals.job));
    }
    sources.finish().and(verdict)
}

struct Backfill {
    settings: Settings,
    config: Config,
    shelf: Shelf,
    shutdown: Shutdown,
}

impl Backfill {
    /// Loads from `first` on. It ends early at a feed that needs fresh state, and returns that
    /// feed's first snapshot.
    fn load(
        &self,
        first: Snapshot,
        sources: &mut Sources,
    ) -> anyhow::Result<(Totals, Option<Snapshot>)> {
        let Self { settings, config, shelf, shutdown } = self;
        let bookmark =
            Bookmark::read(config).filter(|it| it.is_before(&first, sources.mixes_feeds()));
        match bookmark {
            Some(_) => tracing::info!("going on from where the last backfill ended"),
            None => kstreams::embedded::reset(config)?,
        }
        let (monitor, registry) = (Monitor::new(), lasting_registry(config));
        let output = Arc::new(Mutex::new(Output::default()));
        let mut stages = self.sinks(&registry, &monitor)?;
        stages.add("totals", summing_stage(&output, &registry, &settings.topics.enriched_topic))?;
        let mut job = Box::new(EmbeddedJob::start(Launch::new(
            (&settings.stream, shelf),
            &settings.topics,
            config.clone(),
            &registry,
            &monitor,
            shutdown,
            &mut stages,
        )?)?);
        // Until the sinks have all of it, the state is ahead of them and cannot be gone on from.
        Bookmark::remove(config)?;

        let (mut totals, mut bookmark) =
            (Totals::default(), bookmark.unwrap_or_else(Bookmark::new));
        let mut next = Some(first);
        let mut feed = || {
            while let Some(snapshot) = next.take() {
                totals.add_snapshot(&snapshot);
                bookmark.advance(&snapshot);
                job.publish(&snapshot)?;
                let records = output.lock().records;
                next = sources.read(records)?;
                let begins = next.as_ref().filter(|next| snapshot.is_end && !next.is_end);
                if begins.is_some_and(|first| !bookmark.is_before(first, false)) {
                    break;
                }
            }
            anyhow::Ok(())
        };
        let fed = feed();
        let handle = job::finish(job, stages)?;
        fed?;
        bookmark.write(config)?;
        Ok((Totals { job: handle.metrics().counts, output: *output.lock(), ..totals }, next))
    }

    fn sinks(&self, registry: &Registry, monitor: &Monitor) -> anyhow::Result<Stages> {
        let Settings { archive, elastic, topics, application, .. } = &self.settings;
        let mut stages = Stages::new(&self.shutdown, Overflow::new(backlog_folder(&self.config)));
        if archive.archive_dir.is_some() {
            let sink =
                rtd_archive::Sink::start(archive, topics, registry, monitor, &self.shutdown)?;
            stages.add_archive(sink, monitor)?;
        }
        if elastic.is_configured() {
            let sink = elastic_sink::Sink::new(elastic, topics, None, registry, monitor)?;
            let subscription = sink.subscription(application);
            let index = move |inbox: &_, stop: &_| sink.run(inbox, stop);
            stages.add_sink(elastic_sink::STAGE, None, &subscription, monitor, index)?;
        }
        Ok(stages)
    }
}
