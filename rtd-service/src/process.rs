//! The start and end of every binary.

use std::io::Write;
use std::process::{ExitCode, Termination};

/// Reads the settings, starts logging and calls `run`. Exits with 2 when the settings do not
/// parse, and with 1 after printing the causes when `run` fails.
pub fn main<S: clap::Parser, T: Termination>(run: impl FnOnce(S) -> anyhow::Result<T>) -> ExitCode {
    let settings = crate::settings::parse();
    crate::logging::init();
    match run(settings) {
        Ok(outcome) => outcome.report(),
        Err(error) => {
            // Standard error may be closed, and then there is nobody left to tell.
            let _ = writeln!(std::io::stderr(), "error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
