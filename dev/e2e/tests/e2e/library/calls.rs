//! Async operators on Kafka.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use axum::extract::Path;
use axum::routing::get;
use kstreams::prelude::*;
use rtd_e2e::{Process, WebService, wait_until};

use super::{App, catch_up};

const RECORDS: i64 = 6000;
const KEYS: i64 = 300;
/// The service answers no call for this record until the job has been killed.
const STUCK: i64 = 5;

#[test]
fn each_result_of_a_slow_service_comes_once_and_in_order_after_sigkill() -> Result<()> {
    let (was_killed, calls) = (Arc::new(AtomicBool::new(false)), Arc::new(AtomicU32::new(0)));
    let is_free = was_killed.clone();
    let answer = async move |Path(number): Path<i64>| {
        tokio::time::sleep(Duration::from_millis(20)).await;
        if number == STUCK && !is_free.load(Ordering::Relaxed) {
            std::future::pending::<()>().await;
        }
        match calls.fetch_add(1, Ordering::Relaxed) % 500 {
            0 => Err(axum::http::StatusCode::SERVICE_UNAVAILABLE),
            _ => Ok(number.to_string()),
        }
    };
    let service = WebService::start(axum::Router::new().route("/{number}", get(answer)))?;
    let app = App::new("calls", &[])?;
    app.0.create_topics()?;
    let record = |number: i64| {
        kstreams::RawRecord::new("", (number % KEYS).to_be_bytes(), number.to_be_bytes(), 1)
    };
    let write =
        |numbers: std::ops::Range<i64>| app.0.write_positions(&Vec::from_iter(numbers.map(record)));
    let start = || {
        Process::spawn(app.0.command("kstreams-job")?.arg("async").env("SERVICE_URL", &service.url))
    };
    let results = || app.0.committed_records(&app.0.enriched);

    write(0..RECORDS / 2)?;
    let (mut job, input) = (start()?, app.0.offsets(&app.0.positions)?);
    wait_until("the offsets are past the stuck call", || {
        job.ensure_running().and(Ok(input.consumed()? == RECORDS / 2))
    })?;
    write(RECORDS / 2..RECORDS)?;
    wait_until("more are under way", || Ok(input.consumed()? > RECORDS / 2))?;
    job.kill()?;
    was_killed.store(true, Ordering::Relaxed);
    // Only the changelog knows of the open calls now.
    std::fs::read_dir(app.0.path("state").join(&app.0.name))?
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.is_dir())
        .try_for_each(std::fs::remove_dir_all)?;
    let mut job = start()?;
    wait_until("all results are out", || {
        job.ensure_running().and(Ok(results()?.len() as i64 >= RECORDS))
    })?;
    job.stop()?;

    let mut by_key = BTreeMap::<_, Vec<i64>>::new();
    for result in results()? {
        let number = String::from_utf8(result.value.unwrap())?.parse()?;
        by_key.entry(result.key).or_default().push(number);
    }
    let expected = (0..KEYS).map(|key| Vec::from_iter((key..RECORDS).step_by(KEYS as usize)));
    assert!(by_key.into_values().eq(expected));
    Ok(())
}

#[test]
fn a_full_task_outlasts_the_transaction_timeout_while_another_commits() -> Result<()> {
    let app = App::new("full", &["out", "copies"])?;
    ["slow", "quick"].iter().try_for_each(|topic| app.create(topic, 1))?;
    let (gate, called) =
        (Arc::new(tokio::sync::Semaphore::new(0)), Arc::new(Mutex::new(Vec::new())));
    let (builder, opened, noted) = (StreamsBuilder::new(), gate.clone(), called.clone());
    let call = async move |_, value: String| {
        noted.lock().unwrap().push(value.clone());
        opened.acquire().await.map(|_| value).map_err(Failure::from)
    };
    let read = |topic| builder.stream(&app.topic(topic), Consumed::with(Utf8, Utf8));
    let calls = Calls::in_memory("calls", Utf8, Utf8).capacity(3);
    read("slow").map_values_async(call, calls).to(&app.topic("out"), Produced::with(Utf8, Utf8));
    read("quick").to(&app.topic("copies"), Produced::with(Utf8, Utf8));
    let mut config = app.config("state");
    config.transaction_timeout = Duration::from_secs(3);
    app.write((0..9).map(|n| app.record("slow", &n.to_string(), n.to_string(), 1)))?;
    let streams = app.start(&builder.build()?, &config)?;

    let slow = app.0.offsets(&app.topic("slow"))?;
    wait_until("the task is full", || Ok(slow.consumed()? >= 3))?;
    std::thread::sleep(config.transaction_timeout);
    app.write([app.record("quick", "key", "value", 1)])?;
    wait_until("the other task commits", || Ok(app.lines("copies")? == ["key value"]))?;
    assert_eq!((slow.consumed()?, streams.is_caught_up()?), (3, false));

    gate.add_permits(1);
    catch_up(&streams)?;
    assert_eq!(app.lines("out")?, Vec::from_iter((0..9).map(|n| format!("{n} {n}"))));
    // Only a transaction that was lost to a busy machine makes a call again.
    assert!(called.lock().unwrap().len() == 9 || streams.handle().metrics().aborts > 0);
    Ok(streams.close()?)
}
