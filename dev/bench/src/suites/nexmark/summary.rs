//! The suite's tables and headline figures.

use std::fmt::Write;

use serde_json::json;

use super::{NexmarkOptions, Query, Runs};
use crate::backlog::Run;
use crate::options::{Engine, Options};
use crate::statistics::Spread;
use crate::suites::Report;
use crate::table::{self, MEMORY, Row, SPEED, Target};

const MEAN: &str = "Geometric mean of the queries";

pub fn report(runs: &Runs, options: &Options) -> Report {
    let compare = |name, figure: fn(&Run) -> f64, peer, target| -> Vec<_> {
        let rows =
            runs.iter().filter_map(|(query, runs)| Row::versus(name, query, peer, runs, figure));
        rows.map(|row| row.aiming(target)).collect()
    };
    let speed = Run::records_per_cpu_second;
    let against_streams = compare(SPEED, speed, Engine::Streams, Some(Target::AtLeast(2.5)));
    let memory =
        compare(MEMORY, |run| run.peak_memory_mib, Engine::Streams, Some(Target::AtMost(0.2)));
    let [streams_mean, flink_mean] = [(Engine::Streams, 5.0), (Engine::Flink, 2.0)]
        .map(|(peer, bound)| Some(mean_row(runs, peer)?.aiming(Target::AtLeast(bound))));

    let median = |row: &Row| row.ratio.median;
    let figures = json!({
        "nexmark_vs_streams": streams_mean.as_ref().map(median),
        "nexmark_worst_vs_streams": against_streams.iter().map(median).reduce(f64::min),
        "nexmark_vs_flink": flink_mean.as_ref().map(median),
        "nexmark_memory_vs_streams": memory.iter().map(median).reduce(f64::max),
        "nexmark": runs,
    });
    let rows = (streams_mean.into_iter().chain(flink_mean).chain(against_streams))
        .chain(compare(SPEED, speed, Engine::Flink, None))
        .chain(memory);
    table::report(&each_engine(runs, &options.nexmark), &rows.collect::<Vec<_>>(), figures, options)
}

/// Over the queries that both ran, for each round that has them all. The word count is no query.
fn mean_row(runs: &Runs, peer: Engine) -> Option<Row> {
    let both = [Engine::Kstreams, peer];
    let queries = runs.iter().filter(|(query, engines)| {
        **query != Query::Words && both.iter().all(|engine| engines.contains_key(engine))
    });
    let [ours, theirs] = both.map(|engine| {
        geometric_means(
            &queries.clone().map(|(_, engines)| &engines[&engine][..]).collect::<Vec<_>>(),
        )
    });
    Row::new(SPEED, MEAN, peer, &ours, &theirs)
}

fn geometric_means(queries: &[&[Run]]) -> Vec<f64> {
    let rounds = queries.iter().map(|runs| runs.len()).min().unwrap_or(0);
    let mean = |round: usize| {
        let logarithms = queries.iter().map(|runs| runs[round].records_per_cpu_second().ln());
        (logarithms.sum::<f64>() / queries.len() as f64).exp()
    };
    (0..rounds).map(mean).collect()
}

fn each_engine(runs: &Runs, options: &NexmarkOptions) -> String {
    let NexmarkOptions { commit_ms, partitions, threads, no_check, .. } = options;
    let check = if *no_check { "were not checked" } else { "agree with a batch computation" };
    let mut text = format!(
        "Nexmark, exactly once, with a commit every {commit_ms} ms. Partitions: {partitions}. \
         Threads: {threads}.\nMedians, with their range. The first round's results {check}.\n\n\
         | Job | Engine | Rounds | Records | Seconds | CPU per record (µs) | The broker's (µs) | {MEMORY} |\n\
         |---|---|--:|--:|--:|--:|--:|--:|"
    );
    for (query, engines) in runs {
        for (engine, runs) in engines {
            let spread = |figure: fn(&Run) -> f64| Spread::of(runs.iter().map(figure));
            let broker: Option<Vec<_>> =
                runs.iter().map(|it| it.broker_cpu_micros_per_record).collect();
            let _ = write!(
                text,
                "\n| {query} | {engine} | {} | {:.0} | {:.1} | {:.2} | {} | {:.0} |",
                runs.len(),
                spread(|run| run.records as f64).median,
                spread(|run| run.seconds).median,
                spread(|run| run.cpu_micros_per_record),
                broker.map_or("unknown".into(), |rounds| format!("{:.2}", Spread::of(rounds))),
                spread(|run| run.peak_memory_mib),
            );
        }
    }
    text
}
