//! Keys that do not lie where Java's partitioner would put them.

use std::time::Duration;

use anyhow::Result;
use kstreams::QueryError;
use kstreams::prelude::*;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rtd_e2e::wait_until;

use super::state::counting;
use super::{App, TIMEOUT, catch_up};

const KEYS: i32 = 300;

/// `consistent_random` is librdkafka's default, and `murmur2_random` is Java's.
fn write_with(app: &App, topic: &str, partitioner: &str) -> Result<()> {
    let mut config = app.0.servers.connection()?.client_config();
    let (producer, topic): (BaseProducer, _) =
        (config.set("partitioner", partitioner).create()?, app.topic(topic));
    for key in (0..KEYS).map(|key| key.to_string()) {
        producer.send(BaseRecord::to(&topic).key(&key).payload("x")).map_err(|(error, _)| error)?;
    }
    Ok(producer.flush(TIMEOUT)?)
}

#[test]
fn a_query_finds_keys_whatever_partitioner_wrote_them() -> Result<()> {
    let app = App::new("strays", &["in"])?;
    let (topology, counts) = counting(&app, Utf8)?;
    write_with(&app, "in", "consistent_random")?;
    let first = app.start(&topology, &app.config("first"))?;
    catch_up(&first)?;
    for key in 0..KEYS {
        assert_eq!(first.handle().get(&counts, key.to_string())?, Some(1), "{key}");
    }
    assert_eq!(first.handle().get(&counts, "unknown".into())?, None);

    let second = app.start(&topology, &app.config("second"))?;
    wait_until("each key is on exactly one instance", || {
        let is_placed = |key: i32| match [&first, &second]
            .map(|it| it.handle().get(&counts, key.to_string()))
        {
            [Ok(None), _] | [_, Ok(None)] => panic!("key {key} was reported as absent"),
            [Ok(_), Err(QueryError::NotHere { .. })] => Some(0),
            [Err(QueryError::NotHere { .. }), Ok(_)] => Some(1),
            _ => None,
        };
        Ok((0..KEYS).map(is_placed).collect::<Option<Vec<_>>>().is_some_and(|it| it.contains(&1)))
    })
}

#[test]
fn a_query_finds_the_rows_of_a_table_of_windows() -> Result<()> {
    let app = App::new("window-rows", &["in"])?;
    let (builder, size) = (StreamsBuilder::new(), Duration::from_secs(1));
    let rows = Store::persistent("rows", WindowedKey::time(Utf8, size), Long);
    builder
        .stream(&app.topic("in"), Consumed::with(Utf8, Utf8))
        .group_by_key(Grouped::with(Utf8, Utf8))
        .windowed_by(Windows::tumbling(size))
        .count(&Store::persistent("counts", Utf8, Long).windowed())
        .to_stream()
        .to_table(&rows);
    app.write((0..120).map(|n| app.record("in", &n.to_string(), "x", n * 1000)))?;
    let streams = app.start(&builder.build()?, &app.config("state"))?;
    catch_up(&streams)?;
    for n in 0..120 {
        let at = Windowed {
            key: n.to_string(),
            window: Window { start: n * 1000, end: n * 1000 + 1000 },
        };
        assert_eq!(streams.handle().get(&rows, at)?, Some(1), "{n}");
    }
    Ok(())
}

#[test]
fn a_join_runs_if_its_inputs_share_any_partitioner_and_stops_if_they_do_not() -> Result<()> {
    let (crc, murmur) = ("consistent_random", "murmur2_random");
    for (left, right, rekeys) in [(crc, crc, false), (crc, murmur, false), (crc, crc, true)] {
        let app = App::new("copartitioned", &["left", "right", "out"])?;
        let builder = StreamsBuilder::new();
        let [a, b] =
            ["left", "right"].map(|it| builder.stream(&app.topic(it), Consumed::with(Utf8, Utf8)));
        let b = if rekeys { b.select_key(|key, _| key.clone()) } else { b };
        let store = StreamJoined::persistent("pairs", Utf8, Utf8, Utf8);
        a.join(&b, |a, _| a, JoinWindows::within(Duration::from_secs(600)), store)
            .to(&app.topic("out"), Produced::with(Utf8, Utf8));
        write_with(&app, "left", left)?;
        write_with(&app, "right", right)?;
        if left == right && !rekeys {
            catch_up(&app.start(&builder.build()?, &app.config("state"))?)?;
            assert_eq!(app.lines("out")?.len(), KEYS as usize);
        } else {
            let refusal = app.refusal(&builder.build()?, &app.config("state"))?;
            assert!(refusal.contains("partitioned differently"), "{refusal}");
        }
    }
    Ok(())
}
