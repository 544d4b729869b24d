//! Patterns, lists, chosen topics and partitions, and global stores.

use super::{ms, store};
use crate::prelude::*;
use crate::processor::FromFn;
use crate::testing::TestDriver;
use crate::{Error, Result};

fn text() -> Consumed<String, String> {
    Consumed::with(Utf8, Utf8)
}

fn as_text() -> Produced<String, String> {
    Produced::with(Utf8, Utf8)
}

fn driver(builder: StreamsBuilder, partitions: i32) -> Result<TestDriver> {
    TestDriver::with_config(&builder.build()?, &Config { partitions, ..Config::new("app", "") })
}

fn pipe(driver: &TestDriver, topic: &str, key: &str, value: &str) -> Result<()> {
    driver.input(topic, Utf8, Utf8).pipe(key, value)
}

fn refusal(build: impl FnOnce(&StreamsBuilder)) -> String {
    let builder = StreamsBuilder::new();
    build(&builder);
    builder.build().unwrap_err().to_string()
}

#[test]
fn a_pattern_takes_whole_names_and_leaves_named_and_internal_topics_alone() -> Result<()> {
    let builder = StreamsBuilder::new();
    let matched = builder.stream_matching("all", "a.*|b", text());
    matched.to_chosen(|_, origin| format!("from-{}", origin.unwrap().topic), as_text());
    matched.to("a-sink", as_text());
    builder.stream("a-named", text()).to("named", as_text());
    let driver = driver(builder, 1)?;
    for topic in ["a1", "b", "a-named"] {
        pipe(&driver, topic, "key", topic)?;
    }
    assert_eq!(driver.output("a-sink", Utf8, Utf8).values()?, ["a1", "b"]);
    assert_eq!(driver.output("from-b", Utf8, Utf8).values()?, ["b"]);
    assert_eq!(driver.output("named", Utf8, Utf8).values()?, ["a-named"]);
    for unread in ["xa", "bb", "a-sink", "app-dead-letters", "app-offsets", "app-x-changelog"] {
        let error = pipe(&driver, unread, "key", "x").unwrap_err().to_string();
        assert!(error.contains("does not read"), "{unread}: {error}");
    }
    Ok(())
}

#[test]
fn two_patterns_cannot_share_a_topic() -> Result<()> {
    let builder = StreamsBuilder::new();
    builder.stream_matching("first", "a.*", text());
    builder.stream_matching("second", ".*z", text());
    let error = pipe(&driver(builder, 1)?, "az", "key", "x").unwrap_err().to_string();
    assert!(error.contains("az matches both a.* and .*z"), "{error}");
    Ok(())
}

#[test]
fn the_old_records_of_a_new_match_are_late() -> Result<()> {
    let builder = StreamsBuilder::new();
    builder
        .stream_matching("all", "in-.*", text())
        .group_by_key(Grouped::with(Utf8, Utf8))
        .windowed_by(Windows::tumbling(ms(10)))
        .emit_final()
        .count(&store("counts", Long).windowed())
        .to_value_stream()
        .map(|window, count| (window.key, count))
        .to("out", Produced::with(Utf8, Long));
    let driver = driver(builder, 1)?;
    for (topic, time) in [("in-a", 1), ("in-b", 2), ("in-a", 10), ("in-new", 3)] {
        driver.input(topic, Utf8, Utf8).pipe_at("key", "x", time)?;
    }
    assert_eq!(driver.output("out", Utf8, Long).values()?, [2]);
    let letter =
        crate::processor::DeadLetter::of(&driver.raw_output("app-dead-letters")[0]).unwrap();
    assert_eq!((&letter.reason[..], &letter.topic[..]), ("late", "in-new"));
    Ok(())
}

#[test]
fn a_list_feeds_one_aggregation_without_a_repartition() -> Result<()> {
    let builder = StreamsBuilder::new();
    let all = builder.stream_all(["a", "b", "c"], text().start_at(StartAt::Latest));
    let counts = all.group_by_key(Grouped::with(Utf8, Utf8)).count(&store("counts", Long));
    counts.to_value_stream().to("out", Produced::with(Utf8, Long));
    let driver = driver(builder, 4)?;
    ["c", "a", "b"].into_iter().try_for_each(|topic| pipe(&driver, topic, "key", "x"))?;
    assert_eq!(driver.output("out", Utf8, Long).values()?, [1, 2, 3]);
    assert_eq!(driver.counts().produced, 3);
    Ok(())
}

#[test]
fn misused_sources_and_sinks_fail_the_build() {
    let idle = |_: &mut Setup<'_>, _| FromFn::new(|_: &mut Context<'_, (), ()>, _| Ok(()));
    let refusals = [
        (refusal(|it| drop(it.stream_matching("all", "a)|(b", text()))), "pattern is not valid"),
        (refusal(|it| drop(it.stream_matching("a.*", "all", text()))), "\"a.*-pattern\" must be"),
        (refusal(|it| drop(it.stream_matching("a", "a", text().create_if_missing()))), "no topic"),
        (refusal(|it| drop(it.stream_all([""; 0], text()))), "list of topics is empty"),
        (refusal(|it| drop(it.stream_all(["a", "a"], text()))), "already reads a"),
        (
            refusal(|it| {
                it.stream("a", text()).to_chosen(|_, _| "b", as_text().topic_config("x", "y"))
            }),
            "are not created",
        ),
        (
            refusal(|it| {
                drop(it.global_table("a", text().start_at(StartAt::Latest), &store("s", Utf8)))
            }),
            "needs all of its topic",
        ),
        (
            refusal(|it| {
                let shared = store("s", Utf8);
                it.global_store("a", text(), &shared, idle);
                it.global_store("b", text(), &shared, idle);
            }),
            "already feeds the store s",
        ),
        (
            refusal(|it| {
                let index = Store::in_memory("index", Utf8, Utf8);
                it.global_store("a", text(), &store("s", Utf8), move |setup, own| {
                    setup.store(&index);
                    idle(setup, own)
                });
            }),
            "all persistent or all in memory",
        ),
    ];
    for (refusal, expected) in refusals {
        assert!(refusal.contains(expected), "{refusal}");
    }
}

#[test]
fn a_chosen_topic_cannot_be_illegal_internal_or_read_by_a_pattern() -> Result<()> {
    let cases =
        [("no good", "must be 1 to 249"), ("app-offsets", "internal"), ("in-2", "go round")];
    for (topic, cause) in cases {
        let builder = StreamsBuilder::new();
        let stream = builder.stream_matching("all", "in-.*", text());
        stream.to_chosen(|record, _| record.value.clone(), as_text());
        let error = pipe(&driver(builder, 1)?, "in-1", "key", topic).unwrap_err().to_string();
        assert!(error.contains(topic) && error.contains(cause), "{error}");
    }
    Ok(())
}

#[test]
fn a_partitioner_sends_a_record_to_its_key_to_several_partitions_or_to_none() -> Result<()> {
    let builder = StreamsBuilder::new();
    let produced = as_text().partitioner(|_, record, _| match &record.value[..] {
        "by key" => Partitions::ByKey,
        numbers => Partitions::Each(numbers.bytes().map(|it| i32::from(it - b'0')).collect()),
    });
    builder.stream("in", text()).to("out", produced);
    let driver = driver(builder, 4)?;
    for (value, expected) in
        [("by key", vec![driver.partition_of("k")]), ("303", vec![0, 3]), ("", vec![])]
    {
        pipe(&driver, "in", "k", value)?;
        assert_eq!(
            Vec::from_iter(driver.raw_output("out").iter().map(|it| it.partition)),
            expected
        );
    }
    let counts = driver.counts();
    assert_eq!((counts.produced, counts.dropped, counts.get("no-partition")), (3, 1, 1));
    let error = pipe(&driver, "in", "k", "14").unwrap_err().to_string();
    assert!(error.contains("chose partition 4, and the topic has 4"), "{error}");
    Ok(())
}

#[test]
fn every_partition_reads_a_global_store_and_none_may_write_it() -> Result<()> {
    let (builder, names) = (StreamsBuilder::new(), store("names", Utf8));
    builder.global_store("names", text(), &names, |_, mut names| {
        FromFn::new(move |_: &mut Context<'_, (), ()>, it: Record<String, String>| {
            names.put(&it.value, &it.key)
        })
    });
    let shared = names.clone();
    let looked_up = builder.stream("in", text()).process(move |setup| {
        let mut names = setup.store(&shared);
        FromFn::new(move |context: &mut Context<'_, String, String>, it: Record<String, String>| {
            match names.get(&it.value)? {
                Some(value) => context.forward(Record { value, ..it }),
                None => names.put(&it.value, &it.key),
            }
        })
    });
    looked_up.to("out", as_text());
    let driver = driver(builder, 3)?;
    pipe(&driver, "names", "7", "ann")?;
    let driver = driver.restart()?;
    driver.store(&names)?.put(&"bob".into(), &"8".into())?;
    for (partition, name) in [(0, "ann"), (1, "bob"), (2, "ann")] {
        driver.input("in", Utf8, Utf8).partition(partition).pipe("key", name)?;
    }
    assert_eq!(driver.output("out", Utf8, Utf8).values()?, ["7", "8", "7"]);
    let error = pipe(&driver, "in", "key", "nobody").unwrap_err();
    assert!(matches!(&error, Error::Topology { node, .. } if node == "names"), "{error}");
    Ok(())
}

#[test]
fn the_settings_that_results_depend_on_cannot_be_set_for_internal_topics() {
    let mut config = Config::new("app", "");
    config.internal_topic_config.insert("retention.ms".into(), "1000".into());
    assert!(config.validate().unwrap_err().to_string().contains("cannot set retention.ms"));
}

#[cfg(feature = "rocksdb")]
#[test]
fn rocksdb_takes_the_options_of_a_hook_and_its_folder_opens_without_it() -> Result<()> {
    use crate::embedded::Embedded;

    let (builder, folder) = (StreamsBuilder::new(), tempfile::tempdir().unwrap());
    let grouped = builder.stream("in", text()).group_by_key(Grouped::with(Utf8, Utf8));
    let counts = grouped.count(&store("counts", Long).without_changelog());
    counts.to_value_stream().map_values(|_, count| count.to_string()).to("out", as_text());
    let topology = builder.build()?;
    let count = |engine| {
        let mut job =
            Embedded::open(&topology, &Config { engine, ..Config::new("app", folder.path()) })?;
        job.process(&crate::RawRecord::new("in", "key", "x", 1))?;
        job.commit().map(|()| job.take_output().remove(0).value.unwrap())
    };
    let tuned = crate::state::RocksDb::tuned(|options, table| {
        options.set_max_open_files(77);
        table.set_block_size(12_288);
    });
    assert_eq!(count(Some(tuned))?, b"1");
    let files = std::fs::read_dir(folder.path().join("app/embedded")).unwrap().flatten();
    let options = files.filter(|file| file.file_name().to_string_lossy().starts_with("OPTIONS"));
    let options: String = options.map(|it| std::fs::read_to_string(it.path()).unwrap()).collect();
    assert!(options.contains("max_open_files=77") && options.contains("block_size=12288"));
    assert_eq!(count(None)?, b"2");
    Ok(())
}
