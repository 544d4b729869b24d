//! Global stores that several threads share, and stores without a changelog.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use anyhow::Result;
use kstreams::prelude::*;
use kstreams::serdes::SerdeError;
use kstreams::state::{Database, Engine, Opener, Put, RocksDb, Visit};
use rtd_e2e::wait_until;

use super::{App, catch_up};

fn text() -> Consumed<String, String> {
    Consumed::with(Utf8, Utf8)
}

/// RocksDB, but once the flag is set, the second thread finds a database damaged at its next read.
#[derive(Debug)]
struct Damaging(Arc<AtomicBool>);

struct Damaged(Arc<dyn Database>, PathBuf, Arc<AtomicBool>);

impl Engine for Damaging {
    fn name(&self) -> &str {
        RocksDb.name()
    }

    fn opener(&self, memory: usize) -> Opener {
        let (open, flag) = (RocksDb.opener(memory), self.0.clone());
        Box::new(move |path| Ok(Arc::new(Damaged(open(path)?, path.into(), flag.clone()))))
    }
}

impl Database for Damaged {
    fn get(&self, key: &[u8]) -> kstreams::Result<Option<Vec<u8>>> {
        let is_second = std::thread::current().name() == Some("kstreams-1");
        match is_second && self.2.swap(false, Ordering::SeqCst) {
            true => Err(kstreams::Error::State { path: self.1.clone(), cause: "damaged".into() }),
            false => self.0.get(key),
        }
    }

    fn scan(&self, from: &[u8], to: &[u8], back: bool, visit: Visit<'_>) -> kstreams::Result<()> {
        self.0.scan(from, to, back, visit)
    }

    fn write(&self, fill: &mut dyn FnMut(Put<'_>)) -> kstreams::Result<()> {
        self.0.write(fill)
    }
}

#[test]
fn threads_share_one_copy_of_a_global_store_and_see_its_changes() -> Result<()> {
    const NAMES: usize = 3000;
    let (app, builder) = (App::new("shared", &["in", "names", "out"])?, StreamsBuilder::new());
    let (names, fed) = (Store::persistent("names", Utf8, Utf8), Arc::new(AtomicUsize::new(0)));
    let counter = fed.clone();
    let table = builder.global_store_fn(&app.topic("names"), text(), &names, move |names, it| {
        counter.fetch_add(1, Ordering::SeqCst);
        match &it.value[..] {
            "" => names.delete(&it.key),
            name => names.put(&it.key, &name.to_uppercase()),
        }
    });
    builder
        .stream(&app.topic("in"), text())
        .left_join_global(&table, |_, id| id.clone(), |_, name| name.unwrap_or_default())
        .map(|_, name| (std::thread::current().name().unwrap_or_default().to_owned(), name))
        .to(&app.topic("out"), Produced::with(Utf8, Utf8));
    let (topology, mut config) = (builder.build()?, app.config("state"));
    // The caches cannot hold it all.
    (config.threads, config.cache_bytes) = (2, 200_000);
    let root = config.state_dir.join(&config.application_id);
    std::fs::create_dir_all(root.join("global-names-1"))?;
    let both_threads_find = |id: &str, name: &str| {
        let lines = [0, 1].map(|thread| format!("kstreams-{thread} {name}"));
        wait_until("both threads have the row", || {
            app.write((0..20).map(|key| app.record("in", &key.to_string(), id, 1)))?;
            let found = app.lines("out")?;
            Ok(lines.iter().all(|line| found.contains(line)))
        })
    };
    let write_all = |name: &str| {
        app.write(
            (0..NAMES).map(|id| app.record("names", &id.to_string(), format!("{name}{id}"), 1)),
        )
    };

    write_all("a")?;
    let streams = app.start(&topology, &config)?;
    both_threads_find("7", "A7")?;
    write_all("b")?;
    both_threads_find("7", "B7")?;
    both_threads_find("2999", "B2999")?;
    app.write([app.record("names", "7", "", 1)])?;
    both_threads_find("7", "")?;
    wait_until("all is fed", || Ok(fed.load(Ordering::SeqCst) > 2 * NAMES))?;
    streams.close()?;
    assert!(root.join("global-names-0").exists() && !root.join("global-names-1").exists());

    let is_damaged = Arc::new(AtomicBool::new(false));
    config.engine = Some(Arc::new(Damaging(is_damaged.clone())));
    let _streams = app.start(&topology, &config)?;
    both_threads_find("8", "B8")?;
    assert_eq!(fed.load(Ordering::SeqCst), 2 * NAMES + 1, "each record is fed once");

    is_damaged.store(true, Ordering::SeqCst);
    both_threads_find("9", "B9")?;
    assert_eq!(fed.load(Ordering::SeqCst), 2 * (2 * NAMES + 1), "it is rebuilt once");
    Ok(())
}

#[test]
fn a_store_without_a_changelog_is_in_step_with_the_offsets_or_empty() -> Result<()> {
    let (app, builder) = (App::new("unlogged", &["out"])?, StreamsBuilder::new());
    app.create("in", 1)?;
    let (stream, is_failing) =
        (builder.stream(&app.topic("in"), text()), Arc::new(AtomicBool::new(false)));
    let count = |store: Store<String, i64>| {
        let (name, is_failing) = (store.name().to_owned(), is_failing.clone());
        let counts = stream.group_by_key(Grouped::with(Utf8, Utf8)).count(&store).to_value_stream();
        let named = counts.process_fn(move |_| {
            let (name, is_failing) = (name.clone(), is_failing.clone());
            move |context, it| match is_failing.swap(false, Ordering::SeqCst) {
                true => Err(kstreams::Error::Serde {
                    topic: name.clone(),
                    cause: SerdeError::Unavailable("for a moment".into()),
                }),
                false => context.forward(Record::new(name.clone(), it.value.to_string(), 1)),
            }
        });
        named.to(&app.topic("out"), Produced::with(Utf8, Utf8));
    };
    count(Store::persistent("disk", Utf8, Long).without_changelog());
    count(Store::in_memory("memory", Utf8, Long).without_changelog());
    count(Store::persistent("logged", Utf8, Long));
    let topology = builder.build()?;
    let add = |streams: &kstreams::kafka::KafkaStreams| {
        app.write([app.record("in", "key", "x", 1)])?;
        catch_up(streams)
    };
    let run = |state: &str, has_abort: bool| {
        let streams = app.start(&topology, &app.config(state))?;
        add(&streams)?;
        if has_abort {
            is_failing.store(true, Ordering::SeqCst);
            add(&streams)?;
            assert!(streams.handle().metrics().aborts > 0);
        }
        let emptied = streams.handle().metrics().counts.get("store-emptied");
        streams.close().map(|()| emptied).map_err(anyhow::Error::from)
    };
    // An abort, a restart, a move, and a move back to the outdated copy.
    let emptied = [run("a", true)?, run("a", false)?, run("b", false)?, run("a", false)?];
    assert_eq!(emptied, [0, 1, 2, 2]);
    let records = app.0.committed_records(&app.topic("out"))?;
    let counts = |store: &str| {
        let own = records.iter().filter(|it| it.key.as_deref() == Some(store.as_bytes()));
        String::from_utf8(own.flat_map(|it| it.value.clone().unwrap_or_default()).collect())
    };
    assert_eq!(
        [counts("disk")?, counts("memory")?, counts("logged")?],
        ["12311", "12111", "12345"]
    );
    assert!(app.0.committed_records(&app.topic("disk-changelog")).is_err());

    let builder = StreamsBuilder::new();
    let grouped = builder.stream(&app.topic("in"), text()).group_by_key(Grouped::with(Utf8, Utf8));
    grouped.count(&Store::persistent("disk", Utf8, Long));
    let refusal = app.refusal(&builder.build()?, &app.config("a"))?;
    assert!(refusal.contains("disk has run without a changelog"), "{refusal}");
    Ok(())
}
