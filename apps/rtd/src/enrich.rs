//! `rtd enrich`: feed files through the real topology, with temporary state, to JSON lines or to
//! a file for each table.

use std::path::PathBuf;

use anyhow::Context;
use kstreams::embedded::Embedded;
use kstreams::serdes::{Avro, Registry, Serde};
use kstreams::{Config, RawRecord, now_millis};
use rtd_archive::{Export, Format};
use rtd_feed::{PositionEncoder, Snapshot};
use rtd_model::BusPositionSpeed;
use rtd_service::files::TemporaryFolder;
use rtd_service::{Shutdown, TopicSettings, UnitSettings};
use rtd_shelf::Shelf;
use rtd_stream::{Refusal, StreamSettings};

use crate::accuracy::Accuracy;
use crate::json_lines::JsonLines;
use crate::sources::{SourceSettings, Sources, tell};
use crate::totals::Totals;

#[derive(clap::Args)]
pub struct Settings {
    /// Write every table into this folder, instead of positions to standard output
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,

    /// The format of the tables [default: parquet]
    #[arg(long, requires = "out", ignore_case = true)]
    format: Option<Format>,

    #[command(flatten)]
    sources: SourceSettings,

    #[command(flatten)]
    stream: StreamSettings,

    #[command(flatten)]
    display: UnitSettings,
}

pub fn run(settings: Settings) -> anyhow::Result<()> {
    // Even Ctrl-C leaves through here, which removes the state folder.
    let shutdown = Shutdown::on_signals()?;
    let state = TemporaryFolder::new().context("cannot create a temporary folder for the state")?;
    let shelf = Shelf::default();
    let mut sources = Sources::open(&settings.sources, &settings.stream.feeds, &shelf, &shutdown)?;
    let mut job = Enricher::open(
        &settings,
        &Config::new("rtd-enrich", state.path()),
        &shelf,
        sources.has_timetable(),
    )?;

    while !job.out.is_closed()
        && let Some(snapshot) = sources.read(job.totals.output.records)?
    {
        job.process(&snapshot)?;
    }

    if !job.out.is_closed() && job.totals.snapshots > 0 {
        let scores = Vec::from_iter(job.accuracy.summaries());
        let (totals, out) = job.finish()?;
        tell(totals.summary(settings.display.units));
        scores.into_iter().for_each(tell);
        if let Out::Tables(export) = out {
            for (path, rows) in export.finish(&shutdown)? {
                tell(format_args!("wrote {rows:>9} rows to {}", path.display()));
            }
        }
        if let Some(refusal) = Refusal::of(&totals.job) {
            tell(format_args!("warning: {refusal}"));
        }
    }
    sources.finish()
}

struct Enricher {
    job: Embedded,
    /// Whether the topology reads the progress topic.
    has_analytics: bool,
    encoder: PositionEncoder,
    enriched: Avro<BusPositionSpeed>,
    enriched_topic: String,
    out: Out,
    totals: Totals,
    accuracy: Accuracy,
}

enum Out {
    Lines(JsonLines),
    Tables(Box<Export>),
}

impl Out {
    fn is_closed(&self) -> bool {
        matches!(self, Self::Lines(lines) if lines.is_closed())
    }
}

impl Enricher {
    fn open(
        settings: &Settings,
        config: &Config,
        shelf: &Shelf,
        has_timetable: bool,
    ) -> anyhow::Result<Self> {
        let (registry, topics) = (Registry::in_memory(), TopicSettings::default());
        let mut stream = settings.stream.clone();
        // JSON lines hold nothing but positions, but the summary marks the predictions.
        stream.analytics.is_enabled &= settings.out.is_some() || has_timetable;
        let topology = rtd_stream::topology(&stream, &topics, &registry, shelf)?;
        let out = match &settings.out {
            None => Out::Lines(JsonLines::stdout()),
            Some(folder) => {
                let format = settings.format.unwrap_or_default();
                Out::Tables(
                    Export::create(folder, format, &topics.enriched_topic, &registry)?.into(),
                )
            }
        };
        Ok(Self {
            job: Embedded::open(&topology, config)?,
            has_analytics: stream.analytics.is_enabled,
            encoder: PositionEncoder::new(&topics.position_topic, &registry),
            enriched: Avro::new(&registry),
            accuracy: Accuracy::new(&topics.enriched_topic, &registry),
            enriched_topic: topics.enriched_topic,
            out,
            totals: Totals::default(),
        })
    }

    fn process(&mut self, snapshot: &Snapshot) -> anyhow::Result<()> {
        self.totals.add_snapshot(snapshot);
        let job = &mut self.job;
        let mut process = |record: RawRecord| {
            job.process(&record)?;
            if job.needs_commit() { job.commit() } else { Ok(()) }
        };
        let mark = self.encoder.encode_snapshot(snapshot, 1, now_millis(), &mut process)?;
        mark.filter(|_| self.has_analytics).map(process).transpose()?;
        self.job.tick()?;

        let output = self.job.take_output();
        self.accuracy.add(&output)?;
        for record in output.iter().filter(|record| record.topic == self.enriched_topic) {
            let enriched = self.enriched.decode_value(record)?;
            self.totals.output.add(&enriched);
            if let Out::Lines(lines) = &mut self.out {
                lines.write(&enriched)?;
            }
        }
        match &mut self.out {
            Out::Lines(lines) => lines.flush(),
            Out::Tables(export) => export.add(&output),
        }
    }

    fn finish(mut self) -> anyhow::Result<(Totals, Out)> {
        self.job.commit()?;
        Ok((Totals { job: self.job.metrics().counts, ..self.totals }, self.out))
    }
}
