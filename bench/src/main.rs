//! The benchmarks of `./x bench`, with one module per suite in `suites`. The method is in
//! docs/benchmarks.md.

mod agreement;
mod comparison;
mod contenders;
mod measurement;
mod options;
mod suites;

use std::io::Write;

use anyhow::Result;
use clap::{Parser, ValueEnum};

use options::Options;
use suites::Suite;

fn main() -> Result<()> {
    let options = Options::parse();
    let suites = options.suite.as_ref().map_or(Suite::value_variants(), std::slice::from_ref);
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
