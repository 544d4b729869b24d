//! `./x chaos`: the pipeline under load on three brokers, through seeded faults.

mod cluster;
mod damage;
mod feeds;
mod instance;
mod jobs;
mod messages;
mod network;
mod outputs;
mod plan;
mod poison;
mod reference;
mod sinks;
mod stage;
mod tally;
mod trap;
mod trial;
mod verdict;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::Parser;

use crate::plan::Kind;

/// Runs the pipeline through faults, and compares its output with an undisturbed run's.
#[derive(Parser)]
#[command(
    name = "./x chaos",
    after_help = "\
    ./x also takes --release, for optimized binaries, and --upgrade-from COMMIT, which builds the old ones."
)]
struct Options {
    /// Chooses the fleet, the faults, their order and their victims
    #[arg(long, default_value = "1")]
    seed: u64,
    /// How many faults. The first 39 are one of each kind
    #[arg(long, default_value = "200")]
    faults: usize,
    /// Only the kinds whose names start like one of these, such as KillAt,LoseBroker
    #[arg(long, value_delimiter = ',', value_name = "KINDS")]
    only: Vec<String>,
    /// The size of each of the two fast fleets. A vehicle reports twice a second
    #[arg(long, default_value = "50", value_parser = clap::value_parser!(u16).range(30..))]
    vehicles: u16,
    /// Run the job without transactions, which shows that the check can fail
    #[arg(long)]
    at_least_once: bool,
    /// Begin with the stages in this folder, and upgrade them under load
    #[arg(long, value_name = "FOLDER")]
    old_binaries: Option<PathBuf>,
}

impl Options {
    fn allows(&self, kind: Kind) -> bool {
        let needs_transaction = matches!(
            kind,
            Kind::KillAt("offsets-sent") | Kind::FreezeAt("offsets-sent") | Kind::CrashInCommit
        );
        let is_named = |start: &String| format!("{kind:?}").starts_with(start);
        !(self.at_least_once && needs_transaction)
            && (self.only.is_empty() || self.only.iter().any(is_named))
    }
}

fn main() -> Result<ExitCode> {
    if let Some(trap) = std::env::var_os(trap::VARIABLE) {
        return trap::run_job(trap.as_ref()).map(|()| ExitCode::SUCCESS);
    }
    let options = Options::parse();
    let logs = tempfile::Builder::new().prefix("rtd-chaos-").tempdir()?;
    let outcome = trial::run(&options, logs.path());
    let has_passed = outcome.as_ref().is_ok_and(|tally| tally.is_clean());
    if !has_passed {
        eprintln!("the logs are in {}", logs.keep().display());
    }
    println!("{} faults, {}", options.faults, outcome?);
    Ok(if has_passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// At a slower pace than the tests', since asking costs the processes under test their CPU.
fn wait_until(what: &str, mut condition: impl FnMut() -> Result<bool>) -> Result<()> {
    rtd_e2e::wait_until(what, || {
        let holds = condition()?;
        if !holds {
            std::thread::sleep(Duration::from_millis(150));
        }
        Ok(holds)
    })
}
