//! Retries and failed output on Kafka.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::Duration;

use anyhow::Result;
use kstreams::kafka::{TopicSpec, create_topics};
use kstreams::prelude::*;
use kstreams::processor::DeadLetter;
use kstreams::{RawRecord, now_millis};
use rdkafka::admin::{AdminOptions, AlterConfig, ResourceSpecifier};
use rtd_e2e::wait_until;

use super::{App, catch_up, line};

fn letters(app: &App) -> Result<Vec<DeadLetter>> {
    let records = app.0.committed_records(&app.topic("dead-letters"))?;
    let mut letters = Vec::from_iter(records.iter().filter_map(DeadLetter::of));
    letters.sort_by_key(|letter| letter.offset);
    Ok(letters)
}

#[test]
fn a_long_retry_keeps_the_order_and_its_count_and_lets_other_tasks_commit() -> Result<()> {
    let app = App::new("retries", &[])?;
    ["in", "other", "out", "copies"].iter().try_for_each(|topic| app.create(topic, 1))?;
    let (is_up, hopeless) = (Arc::new(AtomicBool::new(false)), Arc::new(AtomicU32::new(0)));
    let (builder, service, attempts) = (StreamsBuilder::new(), is_up.clone(), hopeless.clone());
    let ask = move |_: &String, value: String| match &value[..] {
        "flaky" if !service.load(Ordering::Relaxed) => Err("down".into()),
        "hopeless" => Err(format!("attempt {}", attempts.fetch_add(1, Ordering::Relaxed)).into()),
        _ => Ok(value),
    };
    // Each pause is too long to be spent within a transaction.
    let pause = Duration::from_millis(1100);
    let on_error = OnError::choose(|failure| match &failure.to_string()[..] {
        "down" => OnError::retry(),
        _ => OnError::dead_letter().after_retries(2),
    });
    let read = |topic| builder.stream(&app.topic(topic), Consumed::with(Utf8, Utf8));
    read("in")
        .repartition("moved", Grouped::with(Utf8, Utf8))
        .try_map_values(ask, on_error.backoff(pause, pause))
        .to(&app.topic("out"), Produced::with(Utf8, Utf8));
    read("other").to(&app.topic("copies"), Produced::with(Utf8, Utf8));
    app.write(["first", "flaky", "hopeless", "last"].map(|it| app.record("in", "key", it, 1)))?;
    let streams = app.start(&builder.build()?, &app.config("state"))?;
    let output =
        || anyhow::Ok(Vec::from_iter(app.0.committed_records(&app.topic("out"))?.iter().map(line)));

    wait_until("the record before it is committed", || Ok(!output()?.is_empty()))?;
    app.write([app.record("other", "key", "value", 1)])?;
    wait_until("the other task commits", || Ok(app.lines("copies")? == ["key value"]))?;
    assert_eq!(output()?, ["key first"]);
    is_up.store(true, Ordering::Relaxed);
    catch_up(&streams)?;

    assert_eq!(output()?, ["key first", "key flaky", "key last"]);
    let places = letters(&app)?.into_iter().map(|letter| (letter.topic, letter.offset));
    assert_eq!(Vec::from_iter(places), [(app.topic("in"), 2)]);
    assert!(hopeless.load(Ordering::Relaxed) >= 3);
    Ok(streams.close()?)
}

#[test]
fn output_that_kafka_would_refuse_becomes_dead_letters_and_the_rest_is_written() -> Result<()> {
    let app = App::new("unwritable", &[])?;
    app.create("in", 1)?;
    let strict = TopicSpec::new(app.topic("out"), 1)
        .set("max.message.bytes", "2000")
        .set("cleanup.policy", "compact")
        .set("message.timestamp.before.max.ms", "3600000")
        .set("message.timestamp.after.max.ms", "60000");
    create_topics(&app.0.servers.connection()?, &[strict])?;
    let builder = StreamsBuilder::new();
    // Each value says how many bytes to write, and they hardly compress.
    let noise = |_: &_, length: i64| {
        let bytes = std::iter::repeat_with(|| rtd_e2e::unique_name("").into_bytes()).flatten();
        Vec::from_iter(bytes.take(length as usize))
    };
    builder.stream(&app.topic("in"), Consumed::with(Nullable(Utf8), Long)).map_values(noise).to(
        &app.topic("out"),
        Produced::with(Nullable(Utf8), Bytes).on_error(OnError::dead_letter()),
    );
    let now = now_millis();
    let record = |key: &str, length: i64, time| app.record("in", key, length.to_be_bytes(), time);
    app.write([
        record("large", 5000, now),
        record("huge", 1_100_000, now),
        RawRecord { key: None, ..record("", 1, now) },
        record("old", 1, now - 7_200_000),
        record("early", 1, now + 500_000),
    ])?;
    // Together these are far more than one batch of the topic may hold.
    app.write((0..50).map(|n| record(&n.to_string(), 500, now)))?;
    let streams = app.start(&builder.build()?, &app.config("state"))?;
    catch_up(&streams)?;

    let causes = ["max.message.bytes", "message.max.bytes", "no key", "before.max", "after.max"];
    let refused = letters(&app)?;
    assert_eq!(refused.len(), causes.len(), "{refused:?}");
    for (letter, cause) in refused.iter().zip(causes) {
        assert!(letter.reason == "unwritable" && letter.message.contains(cause), "{letter:?}");
    }
    assert_eq!(app.lines("out")?.len(), 50);

    // The sink still goes by the old limit, so the broker is the first to refuse this one.
    let out = app.topic("out");
    let lowered = AlterConfig::new(ResourceSpecifier::Topic(&out)).set("max.message.bytes", "300");
    futures_executor::block_on(app.admin()?.alter_configs([&lowered], &AdminOptions::new()))?;
    wait_until("a record is refused by the new limit", || {
        app.write([record("medium", 1500, now)])?;
        catch_up(&streams).and(Ok(letters(&app)?.len() > causes.len()))
    })?;
    Ok(streams.close()?)
}
