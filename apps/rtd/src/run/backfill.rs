//! `rtd backfill`: an archive through the job and into the sinks that keep history.
//!
//! It shares nothing with a live job but those sinks: no topic, no state and no port. The map and
//! MQTT show the present, and get nothing.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, ensure};
use elastic_sink::ElasticSettings;
use kstreams::Config;
use kstreams::serdes::Registry;
use parking_lot::Mutex;
use rtd_service::{ApplicationSettings, Monitor, Shutdown, TopicSettings, UnitSettings};
use rtd_shelf::Shelf;
use rtd_stream::{RuntimeSettings, StreamSettings};
use serde::{Deserialize, Serialize};

use super::embedded::EmbeddedJob;
use super::job::{self, Launch, RunningJob, check_replay};
use super::progress::summing_stage;
use super::stages::Stages;
use crate::sources::{SourceSettings, Sources, tell};
use crate::totals::{Output, Totals};

#[derive(clap::Args)]
pub struct Settings {
    #[command(flatten)]
    sources: SourceSettings,
    #[command(flatten)]
    stream: StreamSettings,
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
        settings.elastic.is_configured(),
        "there is nowhere to write to: set ELASTICSEARCH_URL, or use `rtd enrich` for JSON lines"
    );
    settings.application.application_id += "-backfill";
    let config = settings.runtime.config(&settings.application, &settings.topics)?;
    let (shutdown, monitor, registry) =
        (Shutdown::on_signals()?, Monitor::new(), Registry::in_memory());
    let shelf = Shelf::beside(&config);
    let mut sources = Sources::open(&settings.sources, &settings.stream.feeds, &shelf, &shutdown)?;
    let Some(first) = sources.read(0)? else { return sources.finish() };

    let bookmark = Bookmark::of(&config);
    if bookmark.is_before(first.time) {
        tracing::info!("going on from where the last backfill ended");
    } else {
        kstreams::embedded::reset(&config)?;
    }
    let output = Arc::new(Mutex::new(Output::default()));
    let mut stages = Stages::new(&shutdown);
    stages.add("totals", summing_stage(&output, &registry, &settings.topics.enriched_topic))?;
    stages.overflow.folder.clone_from(&config.state_dir);
    let sink =
        elastic_sink::Sink::new(&settings.elastic, &settings.topics, None, &registry, &monitor)?;
    let subscription = sink.subscription(&settings.application);
    let index = move |inbox: &_, stop: &_| sink.run(inbox, stop);
    stages.add_sink(elastic_sink::STAGE, None, &subscription, &monitor, index)?;
    let mut job = Box::new(EmbeddedJob::start(Launch::new(
        (&settings.stream, &shelf),
        &settings.topics,
        config,
        &registry,
        &monitor,
        &shutdown,
        &mut stages,
    )?)?);
    // Until the sinks have all of it, the state is ahead of them and cannot be gone on from.
    bookmark.remove()?;

    let (mut totals, mut reached, mut next) = (Totals::default(), None, Some(first));
    let mut feed = || {
        while let Some(snapshot) = next.take() {
            totals.add_snapshot(&snapshot);
            reached = reached.max(snapshot.time);
            job.publish(&snapshot)?;
            let records = output.lock().records;
            next = sources.read(records)?;
        }
        anyhow::Ok(())
    };
    let fed = feed();
    let handle = job::finish(job, stages)?;
    fed?;
    reached.map_or(Ok(()), |time| bookmark.write(time))?;

    let totals = Totals { job: handle.metrics().counts, output: *output.lock(), ..totals };
    tell(totals.summary(settings.display.units));
    sources.finish().and(check_replay(&totals.job))
}

/// Where the last complete backfill ended. One that starts later goes on from its state, so an
/// archive can be given in parts; any other starts afresh, so it can be given again.
struct Bookmark(PathBuf);

#[derive(Serialize, Deserialize)]
struct Place {
    format: u8,
    /// Of the last snapshot, in epoch milliseconds.
    time: i64,
}

impl Bookmark {
    const FORMAT: u8 = 1;

    fn of(config: &Config) -> Self {
        Self(config.state_dir.join(format!("{}.json", config.application_id)))
    }

    fn is_before(&self, time: Option<i64>) -> bool {
        let place = std::fs::read(&self.0).ok().and_then(|json| serde_json::from_slice(&json).ok());
        place.is_some_and(|it: Place| it.format == Self::FORMAT && Some(it.time) < time)
    }

    fn remove(&self) -> anyhow::Result<()> {
        match std::fs::remove_file(&self.0) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => removed.with_context(|| format!("cannot remove {}", self.0.display())),
        }
    }

    fn write(&self, time: i64) -> anyhow::Result<()> {
        let json = serde_json::to_vec(&Place { format: Self::FORMAT, time })?;
        std::fs::write(&self.0, json).with_context(|| format!("cannot write {}", self.0.display()))
    }
}
