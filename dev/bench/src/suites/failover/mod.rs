//! How long tasks pause when a second instance joins, stops, comes back and is killed, with a large
//! state and steady input. The pauses are those that a `read_committed` consumer of the results sees.

mod watch;

use std::collections::BTreeMap;
use std::fmt::Write;

use anyhow::{Context, Result, anyhow, ensure};
use kstreams::kafka::Writer;
use kstreams::{Config, RawRecord, now_millis};
use rtd_e2e::{Pipeline, Process};
use serde_json::json;

use self::watch::{Pauses, Watch};
use super::Report;
use crate::contenders::{self, PARTITIONS};
use crate::journal::Journal;
use crate::options::{Engine, Options, Suite};
use crate::statistics::Spread;
use crate::traffic::at_pace;

const HALF: usize = PARTITIONS as usize / 2;
const EVENTS: [&str; 4] = ["join", "stop", "restart", "kill"];

/// In the order of `EVENTS`.
type Round = [Pauses; 4];
type Figure = fn(&Pauses) -> Option<f64>;

pub fn run(options: &Options, journal: &mut Journal) -> Result<Report> {
    let mut runs = BTreeMap::new();
    for engine in options.ours_and_streams(1) {
        let name = format!("failover: {engine}");
        eprintln!("{name}");
        let rounds = measure(engine, options).context(name.clone())?;
        journal.note(&name, &rounds)?;
        runs.insert(engine, rounds);
        journal.keep(Suite::Failover, report(&runs, options))?;
    }
    Ok(report(&runs, options))
}

fn measure(engine: Engine, options: &Options) -> Result<Vec<Round>> {
    let (pipeline, keys) = (contenders::pipeline()?, i64::from(options.failover_keys));
    let start = |instance: u32, state: &str| {
        let mut command = contenders::job(engine, &pipeline, "failover", options)?;
        command.env("INSTANCE", instance.to_string()).env("STATE_DIR", pipeline.path(state));
        Process::spawn(&mut command)
    };
    let mut writer = Writer::new(&pipeline.servers.connection()?.set("linger.ms", "5"))?;
    let now = now_millis();
    (0..keys).try_for_each(|key| send(&mut writer, &pipeline, key, now))?;
    writer.flush()?;
    let mut first = start(0, "first")?;
    pipeline.wait_for(&mut first)?;

    let (mut watch, mut sent) = (Watch::begin(&pipeline, keys as usize)?, 0);
    // In steps of a large prime, so that it seldom meets a key that is cached.
    let visits = (0..).map(|number: i64| number * 1_000_003 % keys);
    let send = |key, due| send(&mut writer, &pipeline, key, due).map(|()| sent += 1);
    // Kafka Streams takes minutes for a round.
    let count = if engine == Engine::Kstreams { options.rounds } else { 1 };
    let rounds = at_pace(visits, options.failover_rate, send, || {
        watch.event(0)?;
        (1..=count)
            .map(|number| round(&mut watch, || start(1, &format!("second-{number}"))))
            .collect()
    })?;
    writer.flush()?;
    watch.until("every record is counted", |watch| watch.counted >= sent)?;
    ensure!(watch.counted == sent, "{sent} records were counted as {}", watch.counted);
    first.stop().map(|()| rounds)
}

fn round(watch: &mut Watch, start: impl Fn() -> Result<Process>) -> Result<Round> {
    let mut second = start()?;
    let join = watch.event(HALF)?;
    let stop = std::thread::scope(|scope| {
        let stopping = scope.spawn(|| second.stop());
        let pauses = watch.event(0);
        stopping.join().map_err(|_| anyhow!("stopping panicked"))?.and(pauses)
    })?;
    let mut second = start()?;
    let restart = watch.event(HALF)?;
    second.kill()?;
    let round = [join, stop, restart, watch.event(0)?];
    for (event, pauses) in EVENTS.iter().zip(round) {
        eprintln!("  {event}: {}", json!(pauses));
    }
    Ok(round)
}

fn send(writer: &mut Writer, pipeline: &Pipeline, key: i64, due: i64) -> Result<()> {
    Ok(writer.send(&RawRecord::new(&pipeline.positions, key.to_be_bytes(), [0], due))?)
}

fn report(runs: &BTreeMap<Engine, Vec<Round>>, options: &Options) -> Report {
    let session = Config::new("", "").session_timeout.as_secs_f64();
    let (names, rules) = if options.targets { (" Target | |", "--:|---|") } else { ("", "") };
    let mut text = format!(
        "Two instances with one standby, {} keys and {} records a second. The \
         session timeout is {session} s.\nMedians in seconds, with their range.\n\n\
         | The second instance | Figure | kstreams | Kafka Streams |{names}\n|---|---|--:|--:|{rules}\n",
        options.failover_keys, options.failover_rate
    );
    let cases = ["Joins with no state", "Stops cleanly", "Comes back", "Is killed"];
    for (index, case) in cases.into_iter().enumerate() {
        let longest_move = if EVENTS[index] == "kill" { session + 1.0 } else { 2.0 };
        let figures: [(_, Figure, _); 3] = [
            ("Longest pause of a task that moves", |it| it.moved, Some(longest_move)),
            ("Longest pause of a task that stays", |it| it.stayed, Some(1.0)),
            ("Until the tasks have moved", |it| Some(it.settled), None),
        ];
        for (name, figure, target) in figures {
            let [ours, theirs] = [Engine::Kstreams, Engine::Streams].map(|engine| {
                let rounds = runs.get(&engine).into_iter().flatten();
                let values: Vec<_> = rounds.filter_map(|round| figure(&round[index])).collect();
                (!values.is_empty()).then(|| Spread::of(values))
            });
            // Every round has to meet it.
            let verdict = match target.zip(ours) {
                _ if !options.targets => String::new(),
                Some((target, ours)) if ours.max <= target => format!(" ≤ {target} | met |"),
                Some((target, _)) => format!(" ≤ {target} | **missed** |"),
                None => " | |".into(),
            };
            let [ours, theirs] =
                [ours, theirs].map(|it| it.map_or(String::new(), |it| format!("{it:.2}")));
            let _ = writeln!(text, "| {case} | {name} | {ours} | {theirs} |{verdict}");
        }
    }
    let named = |round: &Round| BTreeMap::from_iter(EVENTS.into_iter().zip(*round));
    let runs =
        runs.iter().map(|(engine, rounds)| (engine, Vec::from_iter(rounds.iter().map(named))));
    let figures = [("failover".into(), json!(BTreeMap::from_iter(runs)))].into_iter().collect();
    Report { text, figures }
}
