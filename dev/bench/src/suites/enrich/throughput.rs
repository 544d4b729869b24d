//! CPU, memory and start-up time of each contender, on input that is already in Kafka.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use rtd_e2e::Pipeline;
use serde::Serialize;

use super::outputs::{Agreed, check_all, check_start};
use super::table::{KAFKA_STREAMS, Row, Target};
use crate::contenders;
use crate::measurement::{Measurement, Span, measure};
use crate::options::Options;

pub const SPEED: &str = "Records per CPU-second";
pub const MEMORY: &str = "Peak memory (MiB)";
const CPU: &str = "CPU per record (µs)";
/// Quix Streams is stopped after this fraction of the input, since all would take it minutes.
const QUIX_DIVISOR: u32 = 40;

/// Each contender has a measurement for each round.
#[derive(Default, Serialize)]
pub struct Fleet {
    vehicles: u32,
    input_records: u32,
    kstreams: Vec<Measurement>,
    /// `None` for a fleet that only shows how our cost grows.
    #[serde(flatten)]
    peers: Option<Peers>,
}

#[derive(Default, Serialize)]
struct Peers {
    kafka_streams: Vec<Measurement>,
    quix_streams: Vec<Measurement>,
    floor: Vec<Measurement>,
    agreed_with_kafka_streams: Agreed,
    agreed_with_quix_streams: Agreed,
}

pub fn run(options: &Options) -> Result<Vec<Fleet>> {
    let (compared, span) = (&options.enrich.vehicles, options.span());
    let mut fleets = Vec::new();
    for vehicles in with_steps_of_ten(compared) {
        eprintln!("enrich, {vehicles} vehicles: loading the input");
        let input = contenders::pipeline()?;
        input.write_simulated(vehicles as usize, span.end as usize)?;
        let peers = compared.contains(&vehicles).then(Peers::default);
        fleets
            .push((Fleet { vehicles, input_records: span.end, peers, ..Fleet::default() }, input));
    }
    // Fleets and contenders take turns, so that a drift in the machine's speed touches all.
    for round in 1..=options.enrich.rounds {
        for (fleet, input) in &mut fleets {
            fleet.run_round(round, input, options)?;
        }
    }
    Ok(fleets.into_iter().map(|(fleet, _)| fleet).collect())
}

/// The sizes, and those between them that are ten times another.
fn with_steps_of_ten(sizes: &[u32]) -> BTreeSet<u32> {
    let largest = sizes.iter().copied().max().unwrap_or_default();
    let steps = |&size| std::iter::successors(Some(size), |size: &u32| size.checked_mul(10));
    sizes.iter().flat_map(steps).filter(|size| *size <= largest).collect()
}

impl Fleet {
    /// Outputs are compared in the first round.
    fn run_round(&mut self, round: u32, input: &Pipeline, options: &Options) -> Result<()> {
        let (vehicles, span) = (self.vehicles, options.span());
        let begin = |name: &str| {
            eprintln!("enrich, {vehicles} vehicles, round {round}: {name}");
            contenders::reading(input)
        };
        let mut ours = begin("kstreams")?;
        // The job names this topic after its input, so later rounds add to it.
        ours.rejected.clone_from(&input.rejected);
        self.kstreams.push(measure(&ours, contenders::kstreams(&ours)?, span)?);
        let Some(peers) = &mut self.peers else { return Ok(()) };

        let floor = begin("the floor")?;
        peers.floor.push(measure(&floor, contenders::floor(&floor)?, span)?);
        let java = begin(KAFKA_STREAMS)?;
        let command = contenders::kafka_streams(&java, "enrich", options)?;
        peers.kafka_streams.push(measure(&java, command, span)?);
        let quix = begin("Quix Streams")?;
        let share = Span { warm_up: span.warm_up / QUIX_DIVISOR, end: span.end / QUIX_DIVISOR };
        peers.quix_streams.push(measure(&quix, contenders::quix_streams(&quix, options)?, share)?);

        if round == 1 {
            eprintln!("enrich, {vehicles} vehicles: comparing the outputs");
            peers.agreed_with_kafka_streams = check_all(&ours, &java)?;
            peers.agreed_with_quix_streams = check_start(&ours, &quix)?;
            let copied =
                floor.read(&floor.enriched)?.try_fold(0, |n, record| record.map(|_| n + 1))?;
            ensure!(copied == span.end, "the floor copied {copied} of {} records", span.end);
        }
        Ok(())
    }

    /// A line on what was compared, if anything was.
    pub fn summary(&self) -> String {
        let Self { vehicles, input_records, peers: Some(peers), .. } = self else {
            return String::new();
        };
        let (java, quix) = (peers.agreed_with_kafka_streams, peers.agreed_with_quix_streams);
        format!(
            "{input_records} positions of {vehicles} vehicles. Enriched and rejected records that \
             agree: {} and {} of Kafka Streams', {} and {} of Quix Streams'.\n",
            java.enriched, java.rejected, quix.enriched, quix.rejected
        )
    }
}

type Figure = fn(&Measurement) -> f64;
type Runs = fn(&Peers) -> &[Measurement];

pub fn rows(fleets: &[Fleet]) -> Vec<Row> {
    let java: (&str, Runs) = (KAFKA_STREAMS, |peers| &peers.kafka_streams);
    let quix: (&str, Runs) = ("Quix Streams", |peers| &peers.quix_streams);
    let floor: (&str, Runs) = ("The floor", |peers| &peers.floor);
    let cpu: Figure = |run| run.cpu_micros_per_record;
    let comparisons: [(_, Figure, _, _); 5] = [
        (SPEED, Measurement::records_per_cpu_second, java, Target::AtLeast(3.0)),
        (SPEED, Measurement::records_per_cpu_second, quix, Target::AtLeast(10.0)),
        (CPU, cpu, floor, Target::AtMost(2.0)),
        (MEMORY, |run| run.peak_memory_mib, java, Target::AtMost(0.1)),
        ("Start to first record (s)", |run| run.first_record_seconds, java, Target::AtMost(0.2)),
    ];
    let pairs = |ours: &Fleet, theirs: &[Measurement], figure: Figure| -> Vec<_> {
        ours.kstreams.iter().map(figure).zip(theirs.iter().map(figure)).collect()
    };
    let mut rows = Vec::new();
    for (name, figure, (peer, runs), target) in comparisons {
        rows.extend(fleets.iter().filter_map(|fleet| {
            let rounds = pairs(fleet, runs(fleet.peers.as_ref()?), figure);
            Some(Row::new(name, fleet.vehicles, peer, target, rounds))
        }));
    }
    let growth = Target::Under(1.5);
    for fleet in fleets.iter().filter(|fleet| fleet.peers.is_some()) {
        let rounds = fleet.kstreams.iter();
        let rounds = rounds.map(|run| (run.cpu_micros_over_all, run.cpu_micros_over_a_tenth));
        rows.push(Row::new(CPU, fleet.vehicles, "A tenth of the records", growth, rounds));
    }
    rows.extend(fleets.iter().filter_map(|fleet| {
        let is_a_tenth = |small: &&Fleet| small.vehicles.checked_mul(10) == Some(fleet.vehicles);
        let rounds = pairs(fleet, &fleets.iter().find(is_a_tenth)?.kstreams, cpu);
        Some(Row::new(CPU, fleet.vehicles, "A tenth of the vehicles", growth, rounds))
    }));
    rows
}
