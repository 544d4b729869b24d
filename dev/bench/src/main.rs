//! The benchmarks of `./x bench`, with one module per suite in `suites`. The method is in
//! docs/benchmarks.md.

mod agreement;
mod comparison;
mod contenders;
mod floor;
mod measurement;
mod options;
mod statistics;
mod suites;
mod traffic;
mod usage;

use std::io::Write;

use anyhow::Result;
use clap::Parser;

use options::Options;

/// As in `rtd-stream`, for the floor's sake.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> Result<()> {
    let options = Options::parse();
    if options.floor {
        return floor::run();
    }
    if let Some(zip) = &options.load_timetable {
        return suites::timetable::load(zip);
    }
    let suites = options.suites();
    if let Some(path) = &options.write_needs {
        let needs: Vec<_> = suites.iter().map(|suite| suite.needs()).collect();
        return Ok(std::fs::write(path, needs.join(" "))?);
    }
    let mut figures = serde_json::Map::new();
    for suite in suites {
        let report = suite.run(&options)?;
        if !options.json {
            writeln!(std::io::stdout(), "{}", report.text)?;
        }
        figures.extend(report.figures);
    }
    if options.json {
        writeln!(std::io::stdout(), "{:#}", serde_json::Value::Object(figures))?;
    }
    Ok(())
}
