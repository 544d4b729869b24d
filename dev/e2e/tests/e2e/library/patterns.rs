//! Sources over the topics that match a pattern.

use std::time::Duration;

use anyhow::Result;
use kstreams::kafka::KafkaStreams;
use kstreams::prelude::*;
use rtd_e2e::wait_until;

use super::doubt::delete_topic;
use super::{App, catch_up, cause_of_stop};

/// Every topic of the application, its own among them.
fn everything(app: &App, builder: &StreamsBuilder) -> KStream<String, String> {
    builder.stream_matching("all", &app.topic(".*"), Consumed::with(Utf8, Utf8))
}

fn config(app: &App, state: &str) -> Config {
    let mut config = app.config(state);
    config.pattern_interval = Duration::from_millis(100);
    config
}

fn await_output(app: &App, streams: &KafkaStreams, lines: usize) -> Result<Vec<String>> {
    wait_until("the output is there", || {
        anyhow::ensure!(!streams.has_stopped(), "{:?}", streams.handle().health());
        Ok(app.lines("out")?.len() >= lines)
    })?;
    catch_up(streams)?;
    app.lines("out")
}

#[test]
fn topics_of_any_width_come_and_go_and_each_record_counts_once() -> Result<()> {
    let (app, builder) = (App::new("pattern", &["out"])?, StreamsBuilder::new());
    let counts = everything(&app, &builder)
        .group_by_key(Grouped::with(Utf8, Utf8))
        .count(&Store::persistent("counts", Utf8, Long));
    let counts = counts.to_value_stream().map_values(|_, count| count.to_string());
    counts.to(&app.topic("out"), Produced::with(Utf8, Utf8));
    let topology = builder.build()?;
    let add = |topic: &str, partitions| {
        app.create(topic, partitions)?;
        app.write((10..40).map(|key| app.record(topic, &key.to_string(), "x", 1)))
    };
    let up_to = |last: usize| {
        Vec::from_iter((10..40).flat_map(|key| (1..=last).map(move |n| format!("{key} {n}"))))
    };

    add("first", 2)?;
    let mut settings = config(&app, "state");
    (settings.threads, settings.transaction_timeout) = (2, Duration::from_secs(4));
    let streams = app.start(&topology, &settings)?;
    assert_eq!(await_output(&app, &streams, 30)?, up_to(1));
    add("wider", 5)?;
    add("narrower", 1)?;
    assert_eq!(await_output(&app, &streams, 90)?, up_to(3));
    assert_eq!(streams.handle().metrics().tasks.len(), 4);

    delete_topic(&app, "first")?;
    add("later", 3)?;
    assert_eq!(await_output(&app, &streams, 120)?, up_to(4));
    // Quicker than the job can notice.
    delete_topic(&app, "narrower")?;
    add("narrower", 2)?;
    assert_eq!(await_output(&app, &streams, 150)?, up_to(5));
    streams.close()?;
    add("first", 4)?;
    let streams = app.start(&topology, &config(&app, "elsewhere"))?;
    assert_eq!(await_output(&app, &streams, 180)?, up_to(6));
    Ok(())
}

#[test]
fn a_job_starts_without_matches_and_stops_at_one_whose_keys_would_miss_their_state() -> Result<()> {
    let (app, builder) = (App::new("pattern-state", &["out"])?, StreamsBuilder::new());
    let stream = everything(&app, &builder).mark_as_partitioned();
    let grouped = stream.group_by_key(Grouped::with(Utf8, Utf8));
    let counts = grouped.count(&Store::in_memory("counts", Utf8, Long)).to_value_stream();
    counts.map_values(|_, it| it.to_string()).to(&app.topic("out"), Produced::with(Utf8, Utf8));
    let mut settings = config(&app, "state");
    settings.partitions = 2;
    let streams = app.start(&builder.build()?, &settings)?;
    for (topic, partitions) in [("equal", 2), ("multiple", 6)] {
        app.create(topic, partitions)?;
        app.write((10..30).map(|key| app.record(topic, &key.to_string(), "x", 1)))?;
    }
    let expected: Vec<_> = (10..30).flat_map(|key| [1, 2].map(|n| format!("{key} {n}"))).collect();
    assert_eq!(await_output(&app, &streams, 40)?, expected);
    app.create("odd", 3)?;
    let cause = cause_of_stop(streams)?;
    assert!(cause.contains("-odd has 3 partitions and counts has 2"), "{cause}");
    Ok(())
}

#[test]
fn windows_wait_for_the_slowest_match_and_a_new_ones_old_records_are_late() -> Result<()> {
    let (app, builder) = (App::new("pattern-time", &["out"])?, StreamsBuilder::new());
    everything(&app, &builder)
        .group_by_key(Grouped::with(Utf8, Utf8))
        .windowed_by(Windows::tumbling(Duration::from_secs(10)))
        .emit_final()
        .count(&Store::in_memory("counts", Utf8, Long).windowed())
        .to_value_stream()
        .map(|it, count| (it.window.start.to_string(), count.to_string()))
        .to(&app.topic("out"), Produced::with(Utf8, Utf8));
    ["fast", "slow"].into_iter().try_for_each(|topic| app.create(topic, 1))?;
    let write =
        |topic, times: &[i64]| app.write(times.iter().map(|&at| app.record(topic, "key", "x", at)));
    write("fast", &[1000, 15_000, 50_000])?;
    write("slow", &[2000, 12_000])?;
    let streams = app.start(&builder.build()?, &config(&app, "state"))?;
    assert_eq!(await_output(&app, &streams, 1)?, ["0 2"]);
    write("slow", &[13_000, 50_000])?;
    assert_eq!(await_output(&app, &streams, 2)?, ["0 2", "10000 3"]);

    app.create("new", 1)?;
    write("new", &[3000])?;
    wait_until("it is late", || Ok(streams.handle().metrics().counts.get("late") == 1))?;
    assert_eq!(app.lines("dead-letters")?, ["key x"]);
    Ok(())
}
