//! Restoring, querying and resetting state, and riding out an unavailable schema.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use kstreams::prelude::*;
use kstreams::serdes::{Place, Serde, SerdeError};
use kstreams::{Guarantee, Headers, QueryError};
use rtd_e2e::wait_until;

use super::{App, catch_up};

pub(super) fn counting(
    app: &App,
    value: impl Serde<Item = String>,
) -> Result<(Topology, Store<String, i64>)> {
    let (builder, counts) = (StreamsBuilder::new(), Store::persistent("counts", Utf8, Long));
    let grouped = builder
        .stream(&app.topic("in"), Consumed::with(Utf8, value))
        .group_by_key(Grouped::with(Utf8, Utf8));
    let updates = grouped.count(&counts).to_value_stream().map_values(|_, count| count.to_string());
    updates.to(&app.topic("out"), Produced::with(Utf8, Utf8));
    Ok((builder.build()?, counts))
}

pub(super) fn write_keys(app: &App, keys: std::ops::Range<i32>) -> Result<()> {
    app.write(
        keys.map(|key| app.record("in", &format!("key-{key:04}"), "x", kstreams::now_millis())),
    )
}

#[test]
fn saved_state_needs_only_the_tail_and_damaged_state_is_rebuilt() -> Result<()> {
    let app = App::new("tail", &["in"])?;
    let (topology, counts) = counting(&app, Utf8)?;
    // Counts new keys on one state folder, and returns the changelog records that it read.
    let run = |state: &str, keys: std::ops::Range<i32>| {
        write_keys(&app, keys.clone())?;
        let streams = app.start(&topology, &app.config(state))?;
        catch_up(&streams)?;
        let handle = streams.handle();
        let all = handle.range(&counts, .., 10_000)?.entries;
        assert!(all.len() == keys.end as usize && all.iter().all(|(_, count)| *count == 1));
        streams.close()?;
        Ok::<_, anyhow::Error>(handle.metrics().restored_records)
    };
    assert_eq!(run("a", 0..1000)?, 0);
    assert_eq!(run("b", 1000..1030)?, 1000);
    assert_eq!(run("a", 1030..1040)?, 30);
    for task in 0..app.0.partitions {
        std::fs::write(
            app.0.path("a").join(&app.0.name).join(format!("0_{task}/CURRENT")),
            "junk",
        )?;
    }
    assert_eq!(run("a", 1040..1050)?, 1040);
    Ok(())
}

#[test]
fn queries_tell_an_absent_key_from_one_that_is_elsewhere() -> Result<()> {
    let app = App::new("queries", &["in"])?;
    let (topology, counts) = counting(&app, Utf8)?;
    write_keys(&app, 0..40)?;
    let first = app.start(&topology, &app.config("first"))?;
    catch_up(&first)?;
    assert_eq!(first.handle().get(&counts, "key-0007".into())?, Some(1));
    assert_eq!(first.handle().get(&counts, "unknown".into())?, None);

    let mut config = app.config("second");
    config.threads = 2;
    let second = app.start(&topology, &config)?;

    let handles = [first.handle(), second.handle()];
    wait_until("each key is on exactly one instance", || {
        let answers = |key: i32| {
            handles.each_ref().map(|handle| handle.get(&counts, format!("key-{key:04}")))
        };
        let owners: Vec<_> = (0..40)
            .map(|key| match answers(key) {
                [Ok(Some(1)), Err(QueryError::NotHere { .. })] => Some(0),
                [Err(QueryError::NotHere { .. }), Ok(Some(1))] => Some(1),
                [Ok(None), _] | [_, Ok(None)] => panic!("key {key} was reported as absent"),
                _ => None,
            })
            .collect();
        Ok(!owners.contains(&None) && owners.contains(&Some(0)) && owners.contains(&Some(1)))
    })?;
    drop(first);
    assert!(matches!(handles[0].get(&counts, "key-0007".into()), Err(QueryError::Unavailable)));
    wait_until("the second instance has it all", || {
        Ok(handles[1]
            .prefix(&counts, "key-001", 100)
            .is_ok_and(|found| found.is_complete && found.entries.len() == 10))
    })
}

#[test]
fn after_a_reset_the_input_is_counted_afresh_even_on_old_state() -> Result<()> {
    let app = App::new("reset", &["in"])?;
    let (topology, _) = counting(&app, Utf8)?;
    let mut config = app.config("elsewhere");
    config.session_timeout = Duration::from_secs(1);
    let reset = || kstreams::kafka::reset(&topology, &config, &app.0.servers.connection().unwrap());
    write_keys(&app, 0..1)?;
    let streams = app.start(&topology, &app.config("state"))?;
    catch_up(&streams)?;
    assert!(reset().unwrap_err().to_string().contains("still running"));
    streams.close()?;

    assert_eq!(reset()?, ["counts-changelog", "offsets", "members"].map(|it| app.topic(it)));
    catch_up(&app.start(&topology, &app.config("state"))?)?;
    assert_eq!(app.lines("out")?, ["key-0000 1", "key-0000 1"]);
    Ok(())
}

/// Like Avro while its registry is down, for the value `wait`.
#[derive(Clone)]
struct Flaky(Arc<AtomicBool>);

impl Serde for Flaky {
    type Item = String;

    fn serialize(
        &mut self,
        place: Place<'_>,
        item: &String,
        out: &mut Vec<u8>,
    ) -> Result<(), SerdeError> {
        Utf8.serialize(place, item, out)
    }

    fn deserialize(
        &mut self,
        place: Place<'_>,
        bytes: &[u8],
        headers: &mut Headers,
    ) -> Result<String, SerdeError> {
        match bytes == b"wait" && self.0.load(Ordering::SeqCst) {
            true => Err(SerdeError::Unavailable("the registry is down".into())),
            false => Utf8.deserialize(place, bytes, headers),
        }
    }
}

#[test]
fn an_unavailable_schema_is_waited_for_at_least_once_without_repeats() -> Result<()> {
    let (app, is_down) = (App::new("deferred", &["in"])?, Arc::new(AtomicBool::new(true)));
    let (topology, _) = counting(&app, Flaky(is_down.clone()))?;
    let values: [&[u8]; 4] = [b"x", b"\xff", b"wait", b"x"];
    app.write(values.map(|value| app.record("in", "key", value, kstreams::now_millis())))?;
    let mut config = app.config("state");
    config.guarantee = Guarantee::AtLeastOnce;
    let streams = app.start(&topology, &config)?;
    wait_until("health names the cause", || {
        Ok(streams.handle().health().is_err_and(|cause| cause.contains("registry is down")))
    })?;
    assert_eq!(app.lines("out")?, ["key 1"]);

    is_down.store(false, Ordering::SeqCst);
    catch_up(&streams)?;
    wait_until("health recovers", || Ok(streams.handle().health().is_ok()))?;
    assert_eq!(app.lines("out")?, ["key 1", "key 2", "key 3"]);
    assert_eq!(app.lines("dead-letters")?.len(), 1);
    Ok(())
}

#[test]
fn a_store_that_is_still_loading_does_not_report_keys_as_absent() -> Result<()> {
    let (app, is_down) =
        (App::new("restoring", &["in", "names"])?, Arc::new(AtomicBool::new(true)));
    let (builder, names) = (StreamsBuilder::new(), Store::persistent("names", Utf8, Utf8));
    builder.stream(&app.topic("in"), Consumed::with(Utf8, Utf8));
    builder.global_table(&app.topic("names"), Consumed::with(Utf8, Flaky(is_down.clone())), &names);
    app.write([app.record("names", "key", "wait", 1)])?;
    let streams = app.start(&builder.build()?, &app.config("state"))?;
    let get = || streams.handle().get(&names, "key".into());
    wait_until("loading has been held up", || Ok(streams.handle().metrics().aborts > 0))?;
    wait_until("the query is answered", || Ok(!matches!(get(), Err(QueryError::Unavailable))))?;
    assert!(matches!(get(), Err(QueryError::Restoring)));
    is_down.store(false, Ordering::SeqCst);
    wait_until("the store is loaded", || Ok(get().is_ok()))?;
    assert_eq!(get()?.as_deref(), Some("wait"));
    Ok(())
}
