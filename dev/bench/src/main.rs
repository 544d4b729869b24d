//! The benchmarks of `./x bench`, with one module per suite in `suites`. The method is in
//! docs/benchmarks.md.

mod agreement;
mod backlog;
mod contenders;
mod floor;
mod journal;
mod measurement;
mod options;
mod results;
mod statistics;
mod suites;
mod table;
mod traffic;
mod usage;

use std::io::Write;

use anyhow::{Result, ensure};
use clap::Parser;

use journal::Journal;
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
        let needs: Vec<_> = suites.iter().map(|suite| suite.needs(&options)).collect();
        return Ok(std::fs::write(path, needs.join(" "))?);
    }
    let (mut journal, mut failed) = (Journal::open(&options.out)?, Vec::new());
    for suite in suites {
        match suite.run(&options, &mut journal) {
            Ok(report) => {
                if !options.json {
                    writeln!(std::io::stdout(), "{}", report.text)?;
                }
                journal.keep(suite, report)?;
            }
            // The other suites' figures are still worth having.
            Err(error) => {
                eprintln!("{suite:?} failed: {error:#}");
                failed.push(suite);
            }
        }
    }
    if options.json {
        writeln!(std::io::stdout(), "{:#}", journal.figures())?;
    }
    ensure!(failed.is_empty(), "these suites failed: {failed:?}");
    Ok(())
}
