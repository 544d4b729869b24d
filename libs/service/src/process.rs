//! The start and end of every binary.

use std::io::Write;
use std::process::{ExitCode, Termination};

use tracing::level_filters::LevelFilter;

/// Reads the settings, starts logging and calls `run`. Exits with 2 when the settings do not
/// parse, and with 1 after printing the causes when `run` fails.
pub fn main<S: clap::Parser, T: Termination>(run: impl FnOnce(S) -> anyhow::Result<T>) -> ExitCode {
    main_with_log_level(|_| None, run)
}

/// Like [`main`], for a program with a setting that overrides `RUST_LOG`.
pub fn main_with_log_level<S: clap::Parser, T: Termination>(
    level: impl FnOnce(&S) -> Option<LevelFilter>,
    run: impl FnOnce(S) -> anyhow::Result<T>,
) -> ExitCode {
    if let Some(shell) = completions_wanted() {
        let mut command = S::command();
        let name = command.get_name().to_owned();
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut command, name, &mut script);
        return ExitCode::from(u8::from(std::io::stdout().write_all(&script).is_err()));
    }
    let settings = crate::settings::parse();
    crate::logging::init(level(&settings));
    match run(settings) {
        Ok(outcome) => outcome.report(),
        Err(error) => {
            // Standard error may be closed, and then there is nobody left to tell.
            let _ = writeln!(std::io::stderr(), "error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// `--completions SHELL`, as the only arguments.
fn completions_wanted() -> Option<clap_complete::Shell> {
    match &Vec::from_iter(std::env::args_os().skip(1))[..] {
        [flag, shell] if flag == "--completions" => shell.to_str()?.parse().ok(),
        _ => None,
    }
}
