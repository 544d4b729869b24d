//! `rtd enrich`: feed files through the real topology to JSON lines, with temporary state.

use std::fmt::Display;
use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use kstreams::embedded::Embedded;
use kstreams::serdes::{Avro, Registry, Serde};
use kstreams::{Config, now_millis};
use rtd_feed::{FetchSettings, Input, PositionEncoder, Sequence, Snapshot, Source};
use rtd_model::BusPositionSpeed;
use rtd_service::{Shutdown, TopicSettings};
use rtd_stream::{Limits, Refusal};

use crate::json_lines::JsonLines;
use crate::totals::Totals;

const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Settings {
    /// Snapshots of one feed, oldest first: files, folders (read in name order), URLs, or - for
    /// standard input
    #[arg(value_name = "SOURCE", required = true)]
    sources: Vec<PathBuf>,

    #[command(flatten)]
    fetch: FetchSettings,

    #[command(flatten)]
    limits: Limits,
}

pub fn run(settings: Settings) -> anyhow::Result<()> {
    // Even Ctrl-C leaves through here, which removes the state folder.
    let shutdown = Shutdown::on_signals()?;
    let state = tempfile::tempdir().context("cannot create a temporary folder for the state")?;
    let mut job = Enricher::open(&settings.limits, &Config::new("rtd-enrich", state.path()))?;

    let (inputs, mut failures) = open_sources(&settings);
    let (input_count, mut last_progress) = (inputs.len(), Instant::now());
    let mut sequence = Sequence::default();
    for (done, mut input) in inputs.into_iter().enumerate() {
        ensure!(!shutdown.is_requested(), "stopped after {done} of {input_count} files");
        if last_progress.elapsed() >= PROGRESS_INTERVAL {
            tell(format_args!(
                "{done} of {input_count} files, {} records",
                job.totals.output.records
            ));
            last_progress = Instant::now();
        }
        match input.read() {
            Ok(snapshot) => {
                let mut snapshot = snapshot.unwrap_or_default();
                sequence.admit(&mut snapshot);
                for warning in snapshot.warnings() {
                    tell(format_args!("warning: {input}: {warning}"));
                }
                job.process(&snapshot)?;
            }
            Err(error) => {
                tell(format_args!("error: {input}: {error}"));
                failures += 1;
            }
        }
        if job.out.is_closed() {
            break;
        }
    }

    if !job.out.is_closed() && job.totals.snapshots > 0 {
        let totals = job.finish()?;
        tell(&totals);
        if let Some(refusal) = Refusal::of(&totals.job) {
            tell(format_args!("warning: {refusal}"));
        }
    }
    ensure!(failures == 0, "{failures} of the inputs could not be read");
    Ok(())
}

/// Every file and URL, and the number of sources that could not be opened.
fn open_sources(settings: &Settings) -> (Vec<Input>, usize) {
    let (mut inputs, mut failures) = (Vec::new(), 0);
    for source in &settings.sources {
        let opened = match source.to_str() {
            Some("-") => Source::local("/dev/stdin".into(), &settings.fetch),
            Some(text) => Source::open(text, &settings.fetch),
            None => Source::local(source.clone(), &settings.fetch),
        };
        match opened {
            Ok(source) => inputs.extend(source.into_inputs()),
            Err(error) => {
                tell(format_args!("error: {error:#}"));
                failures += 1;
            }
        }
    }
    (inputs, failures)
}

struct Enricher {
    job: Embedded,
    encoder: PositionEncoder,
    enriched: Avro<BusPositionSpeed>,
    enriched_topic: String,
    out: JsonLines,
    totals: Totals,
}

impl Enricher {
    fn open(limits: &Limits, config: &Config) -> anyhow::Result<Self> {
        let (registry, topics) = (Registry::in_memory(), TopicSettings::default());
        Ok(Self {
            job: Embedded::open(&rtd_stream::enrichment(limits, &topics, &registry)?, config)?,
            encoder: PositionEncoder::new(&topics.position_topic, &registry),
            enriched: Avro::new(&registry),
            enriched_topic: topics.enriched_topic,
            out: JsonLines::stdout(),
            totals: Totals::default(),
        })
    }

    fn process(&mut self, snapshot: &Snapshot) -> anyhow::Result<()> {
        self.totals.add_snapshot(snapshot);
        let now = now_millis();
        for position in &snapshot.positions {
            self.job.process(&self.encoder.encode(position, now)?)?;
            for record in
                self.job.take_output().iter().filter(|record| record.topic == self.enriched_topic)
            {
                let enriched = self.enriched.decode_value(record)?;
                self.totals.output.add(&enriched);
                self.out.write(&enriched)?;
            }
            if self.job.needs_commit() {
                self.job.commit()?;
            }
        }
        self.out.flush()
    }

    fn finish(mut self) -> anyhow::Result<Totals> {
        self.job.commit()?;
        Ok(Totals { job: self.job.metrics().counts, ..self.totals })
    }
}

/// Unlike `eprintln!`, survives `2>&1 | head`.
fn tell(message: impl Display) {
    let _ = writeln!(std::io::stderr(), "{message}");
}
