//! A job that is far behind.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use kstreams::prelude::*;
use rtd_e2e::wait_until;

use super::{App, catch_up};

const RECORDS: i64 = 120_000;

#[test]
fn every_partition_has_a_turn_before_any_is_finished_and_no_record_is_skipped_or_repeated()
-> Result<()> {
    let app = App::new("backlog", &["in", "out"])?;
    let record =
        |number: i64| app.record("in", &uuid::Uuid::new_v4().to_string(), number.to_be_bytes(), 1);
    app.write((0..RECORDS).map(record))?;

    let (builder, is_slow) = (StreamsBuilder::new(), Arc::new(AtomicBool::new(true)));
    let slow = is_slow.clone();
    builder
        .stream(&app.topic("in"), Consumed::with(Utf8, Long))
        .peek(move |_, _| {
            if slow.load(Ordering::Relaxed) {
                std::thread::sleep(Duration::from_micros(500));
            }
        })
        .map_values(|_, number| number.to_string())
        .to(&app.topic("out"), Produced::with(Utf8, Utf8));
    let streams = app.start(&builder.build()?, &app.config("state"))?;
    let input = app.0.offsets(&app.topic("in"))?;
    let (ends, mut consumed) = (input.end_by_partition()?, Vec::new());
    wait_until("every partition has moved", || {
        consumed = input.consumed_by_partition()?;
        Ok(!consumed.contains(&0))
    })?;
    assert!(consumed.iter().zip(&ends).all(|(consumed, end)| consumed < end), "{consumed:?}");

    is_slow.store(false, Ordering::Relaxed);
    catch_up(&streams)?;
    let lines = app.lines("out")?;
    let distinct = lines.chunk_by(|a, b| a == b).count();
    assert_eq!((lines.len(), distinct), (RECORDS as usize, RECORDS as usize));
    Ok(())
}

/// The partitions are paused again and again to keep them level, and windows close within a commit.
#[test]
fn windows_behind_a_repartition_count_every_record_of_uneven_partitions() -> Result<()> {
    const WINDOW: i64 = 1000;
    let app = App::new("uneven", &["in", "out"])?;
    // Some partitions get several times the records of others, and all get the last moment's.
    let key = |number: i64| format!("{}", (number % 61).min(number % 47));
    let padding = |_| uuid::Uuid::new_v4().to_string();
    let records = (0..RECORDS).map(|it| app.record("in", &key(it), padding(it), 1 + it));
    let last = (0..47).map(|it| app.record("in", &key(it), "", 2 * RECORDS));
    app.write(records.chain(last))?;

    let builder = StreamsBuilder::new();
    builder
        .stream(&app.topic("in"), Consumed::with(Utf8, Utf8))
        .group_by(|_, _| "all".to_owned(), Grouped::with(Utf8, Utf8))
        .combined()
        .windowed_by(Windows::tumbling(Duration::from_millis(WINDOW as u64)))
        .emit_final()
        .count(&Store::persistent("counts", Utf8, Long).windowed())
        .to_value_stream()
        .map(|at, count| (at.window.start.to_string(), count.to_string()))
        .to(&app.topic("out"), Produced::with(Utf8, Utf8));
    let _streams = app.start(&builder.build()?, &app.config("state"))?;

    let count = |start: i64| (start + WINDOW).min(RECORDS + 1) - start.max(1);
    let starts = (0..=RECORDS).step_by(WINDOW as usize);
    let mut expected = Vec::from_iter(starts.map(|start| format!("{start} {}", count(start))));
    expected.sort();
    wait_until("every window has closed", || Ok(app.lines("out")?.len() >= expected.len()))?;
    assert_eq!(app.lines("out")?, expected);
    Ok(())
}
