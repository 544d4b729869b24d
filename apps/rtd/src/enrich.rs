//! `rtd enrich`: feed files through the real topology to JSON lines, with temporary state.

use anyhow::Context;
use kstreams::embedded::Embedded;
use kstreams::serdes::{Avro, Registry, Serde};
use kstreams::{Config, now_millis};
use rtd_feed::{PositionEncoder, Snapshot};
use rtd_model::BusPositionSpeed;
use rtd_service::{Shutdown, TopicSettings, UnitSettings};
use rtd_stream::{Refusal, StreamSettings};

use crate::json_lines::JsonLines;
use crate::sources::{SourceSettings, Sources, tell};
use crate::totals::Totals;

#[derive(clap::Args)]
pub struct Settings {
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
    let state = tempfile::tempdir().context("cannot create a temporary folder for the state")?;
    let mut job = Enricher::open(&settings.stream, &Config::new("rtd-enrich", state.path()))?;

    let mut sources = Sources::open(&settings.sources, &settings.stream.feeds, &shutdown)?;
    while !job.out.is_closed()
        && let Some(snapshot) = sources.read(job.totals.output.records)?
    {
        job.process(&snapshot)?;
    }

    if !job.out.is_closed() && job.totals.snapshots > 0 {
        let totals = job.finish()?;
        tell(totals.summary(settings.display.units));
        if let Some(refusal) = Refusal::of(&totals.job) {
            tell(format_args!("warning: {refusal}"));
        }
    }
    sources.finish()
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
    fn open(stream: &StreamSettings, config: &Config) -> anyhow::Result<Self> {
        let (registry, topics) = (Registry::in_memory(), TopicSettings::default());
        Ok(Self {
            job: Embedded::open(&rtd_stream::enrichment(stream, &topics, &registry)?, config)?,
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
