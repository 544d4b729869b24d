//! The enrichment job: `rtd-stream` beside the same job on Kafka Streams and on Quix Streams, and
//! beside the floor. Each part adds rows to one table of targets.

mod latency;
mod outputs;
mod restart;
mod table;
mod throughput;

use anyhow::Result;
use serde_json::json;

use super::Report;
use crate::options::{EnrichOptions, Options, Part};

pub fn run(options: &Options) -> Result<Report> {
    let EnrichOptions { parts, rounds, .. } = &options.enrich;
    let mut text =
        format!("Enrichment, exactly once. Medians of {rounds} rounds, with their range.\n");
    let (mut rows, mut figures) = (Vec::new(), serde_json::Map::new());
    if parts.contains(&Part::Throughput) {
        let fleets = throughput::run(options)?;
        rows = throughput::rows(&fleets);
        text.extend(fleets.iter().map(throughput::Fleet::summary));
        // The headline figures are those of the fleet that flatters us least.
        let ratios = |figure| {
            let against_streams = rows.iter().filter(|row| row.against == table::KAFKA_STREAMS);
            against_streams.filter(move |row| row.figure == figure).map(|row| row.ratio.median)
        };
        let speedup = ratios(throughput::SPEED).reduce(f64::min);
        let memory_ratio = ratios(throughput::MEMORY).reduce(f64::max);
        figures.insert("cpu_speedup_vs_streams".into(), json!(speedup));
        figures.insert("memory_ratio_vs_streams".into(), json!(memory_ratio));
        figures.insert("enrich".into(), json!(fleets));
    }
    if parts.contains(&Part::Restart) {
        rows.push(restart::run(options)?);
    }
    if parts.contains(&Part::Latency) {
        rows.push(latency::run(options)?);
    }
    figures.insert("targets".into(), json!(rows));
    Ok(Report { text: format!("{text}\n{}", table::markdown(&rows)), figures })
}
