//! `elastic-sink` beside a plain bulk load of the same documents into the same OpenSearch.

use std::sync::Mutex;
use std::time::Instant;

use anyhow::{Context, Result, anyhow, ensure};
use kstreams::serdes::{Avro, Serde};
use rtd_e2e::{Pipeline, Process, Search, wait_until};
use serde::Serialize;
use serde_json::json;

use super::Report;
use crate::options::Options;
use crate::usage::Usage;

// The sink's defaults.
const BATCH_SIZE: usize = 2000;
const CONCURRENCY: usize = 2;

/// The server's JIT takes several loads to settle.
const WARM_UP_LOADS: usize = 4;
const ROUNDS: usize = 5;
const INDEXED: &str = r#"rtd_elastic_records_total{outcome="indexed"}"#;

#[derive(Serialize)]
struct Round {
    sink: SinkRun,
    bulk_documents_per_second: f64,
}

#[derive(Serialize)]
struct SinkRun {
    documents_per_second: f64,
    cpu_micros_per_document: f64,
    peak_memory_mib: f64,
}

struct Load {
    pipeline: Pipeline,
    /// Ready to send, so that the plain load spends nothing on making them.
    requests: Vec<Vec<u8>>,
    documents: usize,
}

pub fn run(options: &Options) -> Result<Report> {
    eprintln!("elastic: loading the input");
    let load = Load::prepare(options.documents as usize)?;
    eprintln!("elastic: warming up the server");
    (0..WARM_UP_LOADS).try_for_each(|_| load.bulk().map(drop))?;
    let mut rounds = Vec::new();
    for round in 0..ROUNDS {
        eprintln!("elastic: round {} of {ROUNDS}", round + 1);
        // Taking turns to go first cancels any drift in the server's speed.
        let before = (round % 2 == 0).then(|| load.bulk()).transpose()?;
        let sink = load.sink(round)?;
        let bulk_documents_per_second = before.map_or_else(|| load.bulk(), Ok)?;
        eprintln!(
            "  {:.0} against {bulk_documents_per_second:.0} a second",
            sink.documents_per_second
        );
        rounds.push(Round { sink, bulk_documents_per_second });
    }

    let ratio = |round: &Round| round.sink.documents_per_second / round.bulk_documents_per_second;
    rounds.sort_by(|a, b| ratio(a).total_cmp(&ratio(b)));
    let median = &rounds[ROUNDS / 2];
    let memory = rounds.iter().map(|round| round.sink.peak_memory_mib).fold(0.0, f64::max);
    let text = format!(
        "Indexing {} enriched positions, in the median of {ROUNDS} rounds.\n\n\
         | | elastic-sink | Plain bulk load | Ratio |\n|---|--:|--:|--:|\n\
         | Documents per second | {:.0} | {:.0} | {:.2} ({:.2} to {:.2}) |\n\
         | CPU per document (µs) | {:.1} | | |\n| Peak memory (MiB) | {memory:.0} | | |\n",
        load.documents,
        median.sink.documents_per_second,
        median.bulk_documents_per_second,
        ratio(median),
        ratio(&rounds[0]),
        ratio(&rounds[ROUNDS - 1]),
        median.sink.cpu_micros_per_document,
    );
    let figures = serde_json::Map::from_iter([
        ("elastic_rate_vs_bulk".into(), json!(ratio(median))),
        ("elastic_peak_memory_mib".into(), json!(memory)),
        ("elastic".into(), json!(rounds)),
    ]);
    Ok(Report { text, figures })
}

impl Load {
    fn prepare(positions: usize) -> Result<Self> {
        let pipeline = Pipeline::new("bench-elastic")?;
        pipeline.create_topics()?;
        pipeline.write_simulated(1000, positions)?;
        pipeline.run_job()?;

        let mut serde = Avro::any(&pipeline.servers.registry()?);
        let (mut requests, mut documents) = (Vec::<Vec<u8>>::new(), 0);
        for record in pipeline.read(&pipeline.enriched)? {
            let record = record?;
            let document = serde.decode_value(&record)?;
            let (vehicle, time) = (document["id"].as_str().zip(document["timestamp"].as_i64()))
                .context("a record is no position")?;
            let day = elastic_sink::naming::day(time).context("an undated record")?;
            let index = elastic_sink::naming::routed_topic(&record.topic, day);
            let id = format!("{index}+{vehicle}+{time}");
            let action = json!({"index": {"_index": index, "_id": id, "version": 1, "version_type": "external_gte"}});
            if documents % BATCH_SIZE == 0 {
                requests.push(Vec::new());
            }
            let lines = format!("{action}\n{document}\n");
            requests[documents / BATCH_SIZE].extend_from_slice(lines.as_bytes());
            documents += 1;
        }
        Ok(Self { pipeline, requests, documents })
    }

    /// A cluster with our template and none of our documents.
    fn empty_cluster(&self) -> Result<Search> {
        let search = Search::new(&self.pipeline.servers, &self.pipeline)?;
        let mut setup = search.command(&self.pipeline, "elastic-sink")?;
        Process::run(setup.arg("setup").env("ELASTICSEARCH_TOPICS", &self.pipeline.enriched))?;
        Ok(search)
    }

    fn rate(&self, search: &Search, seconds: f64) -> Result<f64> {
        let found = search.count(&self.pipeline.enriched)?;
        ensure!(found == self.documents, "{found} of {} documents are indexed", self.documents);
        Ok(self.documents as f64 / seconds)
    }

    fn bulk(&self) -> Result<f64> {
        let (search, waiting) = (self.empty_cluster()?, Mutex::new(self.requests.iter()));
        let next = || waiting.lock().ok()?.next();
        let send = || {
            std::iter::from_fn(next).try_for_each(|body| {
                search.call("POST", "_bulk?filter_path=errors", body).map(drop)
            })
        };
        let started = Instant::now();
        std::thread::scope(|scope| {
            let senders = [(); CONCURRENCY].map(|()| scope.spawn(send));
            senders.into_iter().try_for_each(|it| it.join().map_err(|_| anyhow!("it panicked"))?)
        })?;
        self.rate(&search, started.elapsed().as_secs_f64())
    }

    /// Timed from launch, so joining the group counts against the sink.
    fn sink(&self, round: usize) -> Result<SinkRun> {
        let search = self.empty_cluster()?;
        let mut command = search.command(&self.pipeline, "elastic-sink")?;
        command.env("ELASTICSEARCH_GROUP_ID", format!("{}-{round}", self.pipeline.name));
        command.env("ELASTICSEARCH_TOPICS", &self.pipeline.enriched);
        let started = Instant::now();
        let mut sink = Process::spawn(&mut command)?;
        wait_until("the sink is done", || Ok(sink.metric(INDEXED)? as usize >= self.documents))?;
        let seconds = started.elapsed().as_secs_f64();

        let usage = Usage::of(&sink)?;
        sink.stop()?;
        Ok(SinkRun {
            documents_per_second: self.rate(&search, seconds)?,
            cpu_micros_per_document: usage.cpu_seconds * 1e6 / self.documents as f64,
            peak_memory_mib: usage.peak_mib,
        })
    }
}
