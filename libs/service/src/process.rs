//! The start and end of every binary.

use std::fmt::Display;
use std::io::Write;
use std::process::{ExitCode, Termination};

use tracing::level_filters::LevelFilter;

use crate::settings::env_file::EnvFiles;

const BAD_SETTINGS: u8 = 2;

/// What only some programs need at their start.
pub struct Extras<S> {
    /// A setting that overrides `RUST_LOG`.
    pub log_level: fn(&S) -> Option<LevelFilter>,
    /// The variables that it reads by itself, and not as flags.
    pub variables: fn(&S) -> Vec<String>,
}

impl<S> Default for Extras<S> {
    fn default() -> Self {
        Self { log_level: |_| None, variables: |_| Vec::new() }
    }
}

/// Reads the settings, starts logging and calls `run`. Exits with 2 when the settings do not
/// parse, and with 1 after printing the causes when `run` fails.
///
/// It must be the program's first call, since it changes the environment.
pub fn main<S: clap::Parser, T: Termination>(run: impl FnOnce(S) -> anyhow::Result<T>) -> ExitCode {
    main_with(Extras::default(), run)
}

/// Like [`main`], with [`Extras`].
pub fn main_with<S: clap::Parser, T: Termination>(
    extras: Extras<S>,
    run: impl FnOnce(S) -> anyhow::Result<T>,
) -> ExitCode {
    let mut command = crate::settings::command::<S>();
    if let Some(shell) = completions_wanted() {
        let name = command.get_name().to_owned();
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut command, name, &mut script);
        return ExitCode::from(u8::from(std::io::stdout().write_all(&script).is_err()));
    }
    let arguments = Vec::from_iter(std::env::args_os());
    let files = match EnvFiles::read(&arguments, &command, &|name| std::env::var_os(name)) {
        Ok(files) => files,
        Err(error) => {
            tell("error", format_args!("{error:#}"));
            return ExitCode::from(BAD_SETTINGS);
        }
    };
    export(&files);
    let settings = crate::settings::parse();
    for warning in files.warnings(|| (extras.variables)(&settings)) {
        tell("warning", warning);
    }
    crate::logging::init((extras.log_level)(&settings));
    match run(settings) {
        Ok(outcome) => outcome.report(),
        Err(error) => {
            tell("error", format_args!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}

/// Into the real environment, which is where libraries look for `TZ`, a proxy or `SSL_CERT_FILE`.
#[expect(unsafe_code)]
fn export(files: &EnvFiles) {
    for (name, value) in files.beneath(&|name| std::env::var_os(name)) {
        // SAFETY: this is the program's first call, so there is no other thread yet.
        unsafe { std::env::set_var(name, value) };
    }
}

/// Standard error may be closed, and then there is nobody left to tell.
fn tell(kind: &str, message: impl Display) {
    let _ = writeln!(std::io::stderr(), "{kind}: {message}");
}

/// `--completions SHELL`, as the only arguments.
fn completions_wanted() -> Option<clap_complete::Shell> {
    match &Vec::from_iter(std::env::args_os().skip(1))[..] {
        [flag, shell] if flag == "--completions" => shell.to_str()?.parse().ok(),
        _ => None,
    }
}
