//! The enrichment job: `rtd-stream` beside the same job on Kafka Streams and on Quix Streams, and
//! beside the floor. Each part adds rows to one table.

mod outputs;
mod restart;
mod throughput;

use anyhow::Result;
use serde_json::json;

use super::Report;
use crate::journal::Journal;
use crate::options::{Engine, Options, Part, Suite};
use crate::table::{self, MEMORY, Row, SPEED};
use throughput::Fleet;

pub fn run(options: &Options, journal: &mut Journal) -> Result<Report> {
    let parts = &options.enrich.parts;
    let mut fleets = Vec::new();
    if parts.contains(&Part::Throughput) {
        fleets = throughput::load(options)?;
        // Fleets and contenders take turns, so that a drift in the machine's speed touches all.
        for round in 1..=options.rounds {
            fleets.iter_mut().try_for_each(|fleet| fleet.run_round(round, options, journal))?;
            journal.keep(Suite::Enrich, report(&fleets, None, options))?;
        }
    }
    let restart = if parts.contains(&Part::Restart) { restart::run(options)? } else { None };
    Ok(report(&fleets, restart, options))
}

fn report(fleets: &[Fleet], restart: Option<Row>, options: &Options) -> Report {
    let mut rows = throughput::rows(fleets);
    rows.extend(restart);
    // The headline figures are those of the fleet that flatters us least.
    let ratios = |figure| {
        let against_streams = rows.iter().filter(|row| row.against == Engine::Streams.to_string());
        against_streams.filter(move |row| row.figure == figure).map(|row| row.ratio.median)
    };
    let figures = json!({
        "cpu_speedup_vs_streams": ratios(SPEED).reduce(f64::min),
        "memory_ratio_vs_streams": ratios(MEMORY).reduce(f64::max),
        "enrich": fleets,
    });
    let mut heading = "Enrichment, exactly once. Medians, with their range.".to_owned();
    heading.extend(fleets.iter().map(Fleet::summary));
    table::report(&heading, &rows, figures, options)
}
