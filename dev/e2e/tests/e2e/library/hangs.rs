//! Nothing may hang or leak, and no task may hold up another.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::Result;
use kstreams::embedded::EmbeddedStreams;
use kstreams::prelude::*;
use kstreams::state::engines;
use kstreams::{RawRecord, now_millis};
use rdkafka::producer::{BaseRecord, Producer};
use rtd_e2e::{Disk, wait_until};

use super::state::{counting, write_keys};
use super::{App, TIMEOUT, catch_up, cause_of_stop};

/// Copies `in` to `out`, and calls `look` with each value.
fn copying(app: &App, look: impl Fn(&str) + Send + Sync + 'static) -> Result<Topology> {
    let builder = StreamsBuilder::new();
    let input = builder.stream(&app.topic("in"), Consumed::with(Utf8, Utf8));
    input.peek(move |_, value| look(value)).to(&app.topic("out"), Produced::with(Utf8, Utf8));
    Ok(builder.build()?)
}

#[test]
fn topics_of_any_partition_counts_merge_on_any_number_of_threads() -> Result<()> {
    for (counts, threads) in [([6, 3], 2), ([2, 5], 3)] {
        let app = App::new("uneven", &["out"])?;
        let builder = StreamsBuilder::new();
        let [a, b] =
            ["a", "b"].map(|it| builder.stream(&app.topic(it), Consumed::with(Utf8, Utf8)));
        a.merge(&b).to(&app.topic("out"), Produced::with(Utf8, Utf8));
        for (topic, partitions) in ["a", "b"].into_iter().zip(counts) {
            app.create(topic, partitions)?;
        }
        let mut config = app.config("state");
        config.threads = threads;
        let streams = app.start(&builder.build()?, &config)?;
        catch_up(&streams)?;
        app.write(
            (0..200).map(|n| app.record(["a", "b"][n % 2], &n.to_string(), "x", now_millis())),
        )?;
        catch_up(&streams)?;
        assert_eq!(app.lines("out")?.len(), 200);
    }
    Ok(())
}

#[test]
fn slow_records_after_a_fast_one_are_committed_without_an_abort() -> Result<()> {
    let app = App::new("slow", &["in", "out"])?;
    let topology =
        copying(&app, |value| std::thread::sleep(Duration::from_secs(value.parse().unwrap())))?;
    app.write(
        ["0"].into_iter().chain(["3"; 8]).map(|value| app.record("in", "key", value, now_millis())),
    )?;
    let streams = app.start(&topology, &app.config("state"))?;
    catch_up(&streams)?;
    assert_eq!((app.lines("out")?.len(), streams.handle().metrics().aborts), (9, 0));
    Ok(())
}

#[test]
fn a_fatal_error_aborts_its_transaction() -> Result<()> {
    let app = App::new("fatal", &["in", "out"])?;
    let topology = copying(&app, |value| match value {
        "slow" => std::thread::sleep(Duration::from_millis(500)),
        value => assert_ne!(value, "fatal"),
    })?;
    app.write(["x", "slow", "fatal"].map(|value| app.record("in", "key", value, now_millis())))?;
    let mut config = app.config("state");
    (config.commit_interval, config.transaction_timeout) =
        (Duration::from_secs(400), Duration::from_secs(800));
    assert!(cause_of_stop(app.start(&topology, &config)?)?.contains("fatal"));
    let output = app.0.offsets(&app.topic("out"))?;
    assert!(output.end()? > 0, "no transaction was open");
    wait_until("the transaction has ended", || Ok(!output.has_open_transaction()?))
}

#[test]
fn the_folders_of_tasks_that_have_moved_away_are_deleted() -> Result<()> {
    let app = App::new("moved", &["in"])?;
    let (topology, _) = counting(&app, Utf8)?;
    write_keys(&app, 0..40)?;
    let start = |state| {
        let mut config = app.config(state);
        config.standbys = 0;
        app.start(&topology, &config)
    };
    let first = start("first")?;
    catch_up(&first)?;
    let _second = start("second")?;
    let has_folder = |state, n| app.0.path(state).join(&app.0.name).join(format!("0_{n}")).exists();
    wait_until("each task has one folder", || {
        let is_shared = (0..4).any(|n| has_folder("second", n));
        Ok(is_shared && (0..4).all(|n| has_folder("first", n) != has_folder("second", n)))
    })
}

/// An open transaction in its changelog keeps one task restoring for as long as the test likes.
#[test]
fn the_other_tasks_run_while_one_restores() -> Result<()> {
    let app = App::new("restoring-one", &["in"])?;
    let (topology, _) = counting(&app, Utf8)?;
    catch_up(&app.start(&topology, &app.config("state"))?)?;
    let (blocker, changelog) = (app.transaction()?, app.topic("counts-changelog"));
    let record = BaseRecord::to(&changelog).partition(1).key("key").payload("junk");
    blocker.send(record).map_err(|(error, _)| error)?;
    blocker.flush(TIMEOUT)?;

    write_keys(&app, 0..40)?;
    let streams = app.start(&topology, &app.config("state"))?;
    let input = app.0.committed_records(&app.topic("in"))?;
    let others = input.iter().filter(|record| record.partition != 1).count();
    wait_until("the other tasks have counted", || Ok(app.lines("out")?.len() >= others))?;
    assert!(others < 40 && app.lines("out")?.len() == others);
    blocker.abort_transaction(TIMEOUT)?;
    catch_up(&streams)?;
    assert_eq!(app.lines("out")?.len(), 40);
    Ok(())
}

#[test]
fn tasks_that_stay_are_not_restarted_by_a_rebalance() -> Result<()> {
    struct Nothing;
    impl Processor<String, String, String, String> for Nothing {
        fn process(
            &mut self,
            _: &mut Context<'_, String, String>,
            _: Record<String, String>,
        ) -> kstreams::Result<()> {
            Ok(())
        }
    }

    let app = App::new("staying", &["in"])?;
    let start = |state| {
        let (builder, starts) = (StreamsBuilder::new(), Arc::new(AtomicUsize::new(0)));
        let counted = starts.clone();
        builder.stream(&app.topic("in"), Consumed::with(Utf8, Utf8)).process(move |_| {
            counted.fetch_add(1, Ordering::SeqCst);
            Nothing
        });
        let topology = builder.build()?;
        starts.store(0, Ordering::SeqCst);
        anyhow::Ok((app.start(&topology, &app.config(state))?, move || {
            starts.load(Ordering::SeqCst)
        }))
    };
    let (first, starts_in_first) = start("first")?;
    write_keys(&app, 0..40)?;
    catch_up(&first)?;
    let (second, starts_in_second) = start("second")?;
    wait_until("the second instance has its half", || Ok(starts_in_second() >= 2))?;
    write_keys(&app, 0..40)?;
    catch_up(&first).and(catch_up(&second))?;
    assert_eq!(starts_in_first(), 4);
    Ok(())
}

#[test]
fn an_embedded_job_stops_with_the_cause_when_its_disk_fills() -> Result<()> {
    // With state in the write buffer alone, and with tables on disk.
    for (engine, batches) in engines().into_iter().flat_map(|it| [(it.clone(), 0), (it, 9)]) {
        let folder = tempfile::tempdir()?;
        let disk = Disk::mount(&folder.path().join("disk"))?;
        let builder = StreamsBuilder::new();
        builder.table("in", Consumed::with(Utf8, Utf8), &Store::persistent("rows", Utf8, Utf8));
        let mut config = Config::new("full", &disk.root);
        config.engine = Some(engine);
        let streams = EmbeddedStreams::start(&builder.build()?, &config, drop)?;
        let (input, handle) = (streams.input(), streams.handle());
        let send = move || {
            let row = |_| uuid::Uuid::new_v4().to_string();
            let rows = (0..2000).map(row).map(|key| RawRecord::new("in", &*key, key.repeat(12), 1));
            input.send(rows.collect()).and_then(|()| input.flush())
        };
        (0..batches).try_for_each(|_| send())?;
        disk.fill()?;
        let stopping = std::thread::spawn(move || {
            while send().is_ok() {}
            streams.close()
        });
        wait_until("the job has stopped", || Ok(stopping.is_finished()))?;
        let cause = stopping.join().unwrap().unwrap_err().to_string();
        assert!(cause.contains("No space left"), "{cause}");
        assert_eq!(handle.health(), Err(cause));
    }
    Ok(())
}
