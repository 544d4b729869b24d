//! Whether the memory of every program stays flat, with every feature at work.

mod stages;

use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::json;

use self::stages::Stages;
use super::Report;
use crate::options::Options;
use crate::statistics::Spread;
use crate::usage::Usage;

/// The last third's median, over the middle third's. In the first, the caches fill. Single samples
/// say little, since memory rises and falls with each checkpoint and compaction.
const FLAT_UP_TO: f64 = 1.05;

pub fn run(options: &Options) -> Result<Report> {
    let minutes = options.soak_minutes;
    let mut stages = Stages::start()?;
    let (mut samples, started) = (BTreeMap::<_, Vec<_>>::new(), Instant::now());
    let mut rounds = 0;
    for second in 1..=u32::from(minutes) * 60 {
        let due = started + Duration::from_secs(second.into());
        std::thread::sleep(due.saturating_duration_since(Instant::now()));
        // On a busy machine there are fewer rounds, and the soak takes no longer.
        if due.elapsed() < Duration::from_secs(1) {
            rounds += 1;
            stages.use_for_a_second(rounds)?;
        }
        let mut line = String::new();
        for (name, process) in &stages.processes {
            let mib = Usage::of(process)?.anonymous_mib;
            samples.entry(*name).or_default().push(mib);
            let _ = write!(line, ", {name} {mib:.0}");
        }
        if second % 60 == 0 {
            eprintln!("soak: MiB after minute {} of {minutes}{line}", second / 60);
        }
    }
    let work = stages.finish()?;

    let mut text = format!(
        "Soak of {minutes} minutes: {work}. Median memory in each third, in MiB, with its range.\n\n\
         | Program | First | Middle | Last | Last to middle |\n|---|--:|--:|--:|--:|\n"
    );
    let (mut figures, mut highest) = (BTreeMap::new(), 0.0_f64);
    for (name, samples) in samples {
        let spreads =
            |per| Vec::from_iter(samples.chunks(per).map(|it| Spread::of(it.iter().copied())));
        let thirds = spreads(samples.len() / 3);
        let growth = thirds[2].median / thirds[1].median;
        highest = highest.max(growth);
        let _ = writeln!(
            text,
            "| `{name}` | {} | {} | {} | {growth:.3} |",
            thirds[0], thirds[1], thirds[2]
        );
        figures.insert(name, json!({"mib_by_minute": spreads(60), "growth": growth}));
    }
    let _ = writeln!(text, "\nThe highest is {highest:.3}, and the limit is {FLAT_UP_TO}.");
    ensure!(highest <= FLAT_UP_TO, "memory is not flat.\n\n{text}");
    let figures = json!({"programs": figures, "growth": highest});
    Ok(Report { text, figures: [("soak".into(), figures)].into_iter().collect() })
}
