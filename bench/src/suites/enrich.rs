//! The enrichment job: `rtd-stream` beside the same job on Kafka Streams.

use std::fmt;

use anyhow::{Result, ensure};
use kstreams::serdes::{Avro, Serde};
use rtd_e2e::Pipeline;
use rtd_model::BusPositionSpeed;
use serde::Serialize;
use serde_json::json;

use super::Report;
use crate::agreement::{close, compare};
use crate::comparison::Comparison;
use crate::contenders;
use crate::measurement::measure;
use crate::options::Options;

const PARTITIONS: i32 = 6;

#[derive(Serialize)]
struct Fleet {
    vehicles: u32,
    input_records: usize,
    enriched_records: usize,
    rejected_records: usize,
    #[serde(flatten)]
    comparison: Comparison,
}

pub fn run(options: &Options) -> Result<Report> {
    let fleets = options.vehicles.iter().map(|&vehicles| run_fleet(vehicles, options));
    let fleets = fleets.collect::<Result<Vec<_>>>()?;
    // The headline figures are those of the fleet that flatters us least.
    let comparisons = || fleets.iter().map(|fleet| &fleet.comparison);
    let speedup = comparisons().map(|c| c.cpu_speedup_vs_streams).reduce(f64::min);
    let memory_ratio = comparisons().map(|c| c.memory_ratio_vs_streams).reduce(f64::max);
    Ok(Report {
        text: fleets.iter().map(Fleet::to_string).collect::<Vec<_>>().join("\n"),
        figures: serde_json::Map::from_iter([
            ("cpu_speedup_vs_streams".into(), json!(speedup)),
            ("memory_ratio_vs_streams".into(), json!(memory_ratio)),
            ("enrich".into(), json!(fleets)),
        ]),
    })
}

fn run_fleet(vehicles: u32, options: &Options) -> Result<Fleet> {
    let (mut ours, mut theirs) = (Pipeline::new("bench")?, Pipeline::new("bench-peer")?);
    theirs.positions.clone_from(&ours.positions);
    for pipeline in [&mut ours, &mut theirs] {
        pipeline.partitions = PARTITIONS;
        pipeline.create_topics()?;
    }
    let input_records = options.warm_up as usize + options.records as usize;
    let step = |what| eprintln!("enrich, {vehicles} vehicles: {what}");

    step("loading the input");
    ours.write_simulated(vehicles as usize, input_records)?;
    step("running Kafka Streams");
    let peer = contenders::kafka_streams(&theirs, "enrich", options)?;
    let their_figures = measure(&theirs, peer, options.warm_up)?;
    step("running kstreams");
    let our_figures = measure(&ours, contenders::kstreams(&ours)?, options.warm_up)?;
    step("comparing the outputs");
    Ok(Fleet {
        vehicles,
        input_records,
        enriched_records: compare_enriched(&ours, &theirs)?,
        rejected_records: compare_rejected(&ours, &theirs)?,
        comparison: Comparison::new(our_figures, their_figures),
    })
}

fn compare_enriched(ours: &Pipeline, theirs: &Pipeline) -> Result<usize> {
    let mut our_serde = Avro::<BusPositionSpeed>::new(&ours.servers.registry()?);
    let mut their_serde = our_serde.clone();
    let pairs = compare(ours.read(&ours.enriched)?, theirs.read(&theirs.enriched)?, |a, b| {
        ensure!(a.timestamp == b.timestamp, "their record timestamps differ");
        let (our, mut their) = (our_serde.decode_value(a)?, their_serde.decode_value(b)?);
        if close(our.meters, their.meters) && close(our.miles_per_hour, their.miles_per_hour) {
            (their.meters, their.miles_per_hour) = (our.meters, our.miles_per_hour);
        }
        ensure!(our == their, "ours: {our:?}\ntheirs: {their:?}");
        Ok(())
    })?;
    ensure!(pairs > 0, "neither job wrote anything");
    Ok(pairs)
}

fn compare_rejected(ours: &Pipeline, theirs: &Pipeline) -> Result<usize> {
    compare(ours.read(&ours.rejected)?, theirs.read(&theirs.rejected)?, |our, their| {
        ensure!(our.value == their.value, "they rejected different reports");
        Ok(())
    })
}

impl fmt::Display for Fleet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { vehicles, input_records, enriched_records, rejected_records, comparison } = self;
        writeln!(f, "Enrichment of {input_records} positions of {vehicles} simulated vehicles.")?;
        writeln!(f, "Outputs agree: {enriched_records} enriched, {rejected_records} rejected.")?;
        write!(f, "\n{comparison}")
    }
}
