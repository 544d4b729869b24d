//! CPU, memory and start-up time of each contender, on input that is already in Kafka.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use rtd_e2e::Pipeline;
use serde::Serialize;

use super::outputs::{Agreed, check_all, check_start};
use crate::contenders;
use crate::journal::Journal;
use crate::measurement::{Measurement, Span, measure};
use crate::options::{Engine, Options};
use crate::table::{CPU, MEMORY, Row, SPEED, Target};

/// Quix Streams is stopped after this fraction of the other peers' input, since all would take it minutes.
const QUIX_DIVISOR: u32 = 40;

#[derive(Serialize)]
pub struct Fleet {
    vehicles: u32,
    input_records: u32,
    /// A measurement for each round.
    runs: BTreeMap<Engine, Vec<Measurement>>,
    agreed: BTreeMap<Engine, Agreed>,
    #[serde(skip)]
    input: Pipeline,
}

pub fn load(options: &Options) -> Result<Vec<Fleet>> {
    let input_records = options.span(Engine::Kstreams).end;
    let load = |&vehicles: &u32| {
        eprintln!("enrich, {vehicles} vehicles: loading the input");
        let input = contenders::pipeline()?;
        input.write_simulated(vehicles as usize, input_records as usize)?;
        Ok(Fleet { vehicles, input_records, runs: BTreeMap::new(), agreed: BTreeMap::new(), input })
    };
    options.enrich.vehicles.iter().map(load).collect()
}

impl Fleet {
    /// Outputs are compared in the first round, with ours, which therefore always runs.
    pub fn run_round(
        &mut self,
        round: u32,
        options: &Options,
        journal: &mut Journal,
    ) -> Result<()> {
        let ours = self.run(Engine::Kstreams, round, options, journal)?;
        for engine in [Engine::Floor, Engine::Streams, Engine::Quix] {
            if options.runs(engine, round) {
                let theirs = self.run(engine, round, options, journal)?;
                if round == 1 {
                    self.check(engine, &ours, &theirs)?;
                }
            }
        }
        Ok(())
    }

    fn run(
        &mut self,
        engine: Engine,
        round: u32,
        options: &Options,
        journal: &mut Journal,
    ) -> Result<Pipeline> {
        let name = format!("enrich, {} vehicles, round {round}: {engine}", self.vehicles);
        eprintln!("{name}");
        let (mut pipeline, mut span) = (contenders::reading(&self.input)?, options.span(engine));
        let command = match engine {
            Engine::Kstreams => {
                // The job names this topic after its input, so later rounds add to it.
                pipeline.rejected.clone_from(&self.input.rejected);
                contenders::kstreams(&pipeline)?
            }
            Engine::Floor => contenders::floor(&pipeline)?,
            Engine::Quix => {
                span = Span { warm_up: span.warm_up / QUIX_DIVISOR, end: span.end / QUIX_DIVISOR };
                contenders::quix_streams(&pipeline, options)?
            }
            Engine::Streams | Engine::Flink => {
                contenders::job(engine, &pipeline, "enrich", options)?
            }
        };
        let measurement = measure(&pipeline, command, span)?;
        journal.note(&name, &measurement)?;
        self.runs.entry(engine).or_default().push(measurement);
        Ok(pipeline)
    }

    fn check(&mut self, engine: Engine, ours: &Pipeline, theirs: &Pipeline) -> Result<()> {
        let read = theirs.offsets(&theirs.positions)?.consumed()?;
        if engine == Engine::Floor {
            let copied = theirs.read(&theirs.enriched)?.try_fold(0, |n, it| it.map(|_| n + 1))?;
            ensure!(copied == read, "the floor copied {copied} of {read} records");
        } else {
            let check = if read < self.input_records.into() { check_start } else { check_all };
            let agreed = check(ours, theirs)?;
            // Only the feed's few repeats give no record.
            ensure!(agreed.enriched as i64 > read / 2, "{engine} left out results");
            self.agreed.insert(engine, agreed);
        }
        Ok(())
    }

    /// A line on our saves, and one for each peer whose output was compared.
    pub fn summary(&self) -> String {
        let vehicles = self.vehicles;
        let ours = self.runs.get(&Engine::Kstreams).into_iter().flatten();
        let saves = match ours.map(|run| run.saves).min().flatten() {
            Some(0) | None => "a measured span had NO save to RocksDB: raise --records".into(),
            Some(saves) => format!("saves to RocksDB in each measured span: at least {saves}"),
        };
        let line = |(engine, Agreed { enriched, rejected }): (&Engine, &Agreed)| {
            format!(
                "\n{vehicles} vehicles: {enriched} enriched and {rejected} rejected records of {engine} agree."
            )
        };
        format!(
            "\n{vehicles} vehicles: {saves}.{}",
            self.agreed.iter().map(line).collect::<String>()
        )
    }

    fn figures(&self, engine: Engine, figure: Figure) -> Vec<f64> {
        self.runs.get(&engine).into_iter().flatten().map(figure).collect()
    }

    fn case(&self) -> String {
        format!("{} keys", self.vehicles)
    }
}

type Figure = fn(&Measurement) -> f64;

pub fn rows(fleets: &[Fleet]) -> Vec<Row> {
    let (speed, cpu): (Figure, Figure) =
        (Measurement::records_per_cpu_second, |run| run.cpu_micros_per_record);
    let mut rows = Vec::new();
    for fleet in fleets {
        let speedup = Target::AtLeast(if fleet.vehicles < 100_000 { 2.5 } else { 4.5 });
        let comparisons: [(_, Figure, _, _); 5] = [
            (SPEED, speed, Engine::Streams, Some(speedup)),
            (SPEED, speed, Engine::Quix, Some(Target::AtLeast(10.0))),
            (CPU, cpu, Engine::Floor, None),
            (MEMORY, |run| run.peak_memory_mib, Engine::Streams, Some(Target::AtMost(0.1))),
            (
                "Start to first record (s)",
                |run| run.first_record_seconds,
                Engine::Streams,
                Some(Target::AtMost(0.2)),
            ),
        ];
        let ours = |figure| fleet.figures(Engine::Kstreams, figure);
        for (name, figure, peer, target) in comparisons {
            let row = Row::versus(name, fleet.case(), peer, &fleet.runs, figure);
            rows.extend(row.map(|row| row.aiming(target)));
        }
        let (all, tenth) =
            (ours(|run| run.cpu_micros_over_all), ours(|run| run.cpu_micros_over_a_tenth));
        let smaller =
            fleets.iter().filter(|it| it.vehicles < fleet.vehicles).max_by_key(|it| it.vehicles);
        let growth = [
            Row::new(CPU, fleet.case(), "A tenth of the records", &all, &tenth),
            smaller.and_then(|it| {
                Row::new(
                    CPU,
                    fleet.case(),
                    it.case(),
                    &ours(cpu),
                    &it.figures(Engine::Kstreams, cpu),
                )
            }),
        ];
        rows.extend(growth.into_iter().flatten().map(|row| row.aiming(Target::Under(1.5))));
    }
    rows
}
