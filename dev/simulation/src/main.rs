//! Drives the real runtime over a stand-in log, group and clock, with random jobs, input and
//! faults, and compares each result with a batch computation. A run depends on its seed and its
//! number alone.

mod batch;
mod calls;
mod clock;
mod cluster;
mod faults;
mod host;
mod input;
mod job;
mod run;
mod sharing;
mod tables;
mod topology;
mod verdict;

use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result};
use clap::Parser;

use crate::run::{Run, Tally};

const SHOWN_FAILURES: usize = 10;

/// Runs the kstreams runtime through seeded faults, and checks its results.
#[derive(Parser)]
#[command(name = "./x simulate")]
struct Options {
    #[arg(long, default_value_t = 1)]
    seed: u64,
    #[arg(long, default_value_t = 10_000)]
    runs: u64,
    /// Repeat only the run with this number, and show its log
    #[arg(long, value_name = "NUMBER")]
    only: Option<u64>,
}

fn main() -> ExitCode {
    let Options { seed, runs, only } = Options::parse();
    if only.is_some() {
        tracing_subscriber::fmt().without_time().with_target(false).with_ansi(false).init();
    }
    let numbers = only.map_or(0..runs, |number| number..number + 1);
    let (next, outcomes) = (AtomicU64::new(numbers.start), parking_lot::Mutex::new(Vec::new()));
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                let taken = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
                for number in taken.take_while(|number| numbers.contains(number)) {
                    let outcome = simulate(seed, number);
                    outcomes.lock().push((number, outcome));
                }
            });
        }
    });
    let mut outcomes = outcomes.into_inner();
    outcomes.sort_by_key(|(number, _)| *number);

    let failures = outcomes.iter().filter_map(|(number, it)| Some((number, it.as_ref().err()?)));
    for (number, error) in failures.take(SHOWN_FAILURES) {
        println!("--seed {seed} --only {number}: {error:#}\n");
    }
    let agreed: Vec<_> = outcomes.iter().filter_map(|(_, outcome)| outcome.as_ref().ok()).collect();
    let total = |part: fn(&Tally) -> u64| agreed.iter().map(|tally| part(tally)).sum::<u64>();
    println!(
        "{} results through {} faults and {} rebalances, in {} simulated minutes",
        total(|it| it.results as u64),
        total(|it| it.faults as u64),
        total(|it| it.rebalances),
        total(|it| it.length.as_secs()) / 60,
    );
    println!("{} of {} runs agree", agreed.len(), outcomes.len());
    if agreed.len() == outcomes.len() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn simulate(seed: u64, number: u64) -> Result<Tally> {
    let mut run = Run::new(seed, number)?;
    run.finish().with_context(|| format!("{:?}\n", run.job))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_is_the_same_every_time() {
        for number in 0..6 {
            assert_eq!(simulate(1, number).unwrap(), simulate(1, number).unwrap());
        }
    }
}
