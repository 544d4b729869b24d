//! The test driver with several partitions.

use proptest::prelude::*;

use super::{ms, store};
use crate::Result;
use crate::prelude::*;
use crate::processor::FromFn;
use crate::testing::TestDriver;

fn driver(builder: StreamsBuilder, partitions: i32) -> Result<TestDriver> {
    TestDriver::with_config(&builder.build()?, &Config { partitions, ..Config::new("app", "") })
}

/// Final counts by value in windows of 10 ms, with a grace of `grace` ms.
fn windowed_counts(grace: u64) -> StreamsBuilder {
    let builder = StreamsBuilder::new();
    builder
        .stream("in", Consumed::with(Utf8, Utf8))
        .filter(|_, value| value != "tick")
        .group_by(|_, value| value.clone(), Grouped::with(Utf8, Utf8))
        .windowed_by(Windows::tumbling(ms(10)).grace(ms(grace)))
        .emit_final()
        .count(&store("counts", Long).windowed())
        .to_value_stream()
        .map(|it, count| (format!("{} {}", it.key, it.window.start), count))
        .to("out", Produced::with(Utf8, Long));
    builder
}

#[test]
fn each_key_has_its_own_task_and_store_across_a_restart() -> Result<()> {
    let (builder, counts) = (StreamsBuilder::new(), store("counts", Long).without_changelog());
    let stream = builder.stream("in", Consumed::with(Utf8, Utf8));
    stream.group_by(|_, value| value.clone(), Grouped::with(Utf8, Utf8)).count(&counts);
    let mut driver = driver(builder, 4)?;
    for key in ["a", "b", "c"] {
        driver.input("in", Utf8, Utf8).pipe(key, "tea")?;
        driver = driver.restart()?;
    }
    for partition in 0..4 {
        let expected = (partition == driver.partition_of("tea")).then_some(3);
        assert_eq!(driver.store_in(&counts, partition)?.get(&"tea".into())?, expected);
    }
    assert!(driver.store(&counts).err().unwrap().to_string().contains("has 4 partitions"));
    assert!(driver.store_in(&counts, 4).is_err());
    assert!(driver.input("in", Utf8, Utf8).partition(-1).pipe("a", "tea").is_err());
    Ok(())
}

#[test]
fn a_broadcast_reaches_every_task_and_names_its_source_record() -> Result<()> {
    let builder = StreamsBuilder::new();
    builder
        .stream("in", Consumed::with(Utf8, Utf8))
        .select_key(|_, _| None)
        .repartition_or_broadcast("all", Grouped::with(Nullable(Utf8), Utf8))
        .process(|_| {
            FromFn::new(|context: &mut Context<'_, String, String>, _| {
                let origin = context.origin().unwrap();
                let key = format!("{} of {}", context.task_id().partition, context.task_count());
                let value = format!("{}-{}@{}", origin.topic, origin.partition, origin.offset);
                context.forward(Record::new(key, value, 0))
            })
        })
        .to("out", Produced::with(Utf8, Utf8));
    let driver = driver(builder, 3)?;
    driver.input("in", Utf8, Utf8).partition(2).pipe("key", "x")?;
    let expected = ["0 of 3", "1 of 3", "2 of 3"].map(|task| (task.into(), "in-2@0".into()));
    assert_eq!(driver.output("out", Utf8, Utf8).pairs()?, expected);
    Ok(())
}

#[test]
fn a_window_waits_for_a_silent_partition_until_it_is_idle() -> Result<()> {
    let driver = driver(windowed_counts(0), 2)?;
    let mut input = driver.input("in", Utf8, Utf8).partition(0);
    input.pipe_at("key", "tea", 1)?;
    input.pipe_at("key", "tick", 50)?;
    driver.advance_wall_clock(ms(59_999))?;
    assert_eq!(driver.output("out", Utf8, Long).pairs()?, []);
    driver.advance_wall_clock(ms(1))?;
    assert_eq!(driver.output("out", Utf8, Long).pairs()?, [("tea 0".into(), 1)]);
    Ok(())
}

proptest! {
    #![proptest_config(crate::seeded(40))]

    #[test]
    fn a_sound_topology_gives_the_same_results_with_any_number_of_partitions(
        records in proptest::collection::vec(("[a-h]", "[a-d]", 0..20i64), 0..40),
        partitions in 2..6,
    ) {
        let results = |partitions| {
            let driver = driver(windowed_counts(20), partitions)?;
            for ((key, value, jitter), step) in records.iter().zip(0..) {
                driver.input("in", Utf8, Utf8).pipe_at(key, value, 3 * step + jitter)?;
            }
            for partition in 0..partitions {
                driver.input("in", Utf8, Utf8).partition(partition).pipe_at("", "tick", 1000)?;
            }
            let mut results = driver.output("out", Utf8, Long).pairs()?;
            results.sort();
            Ok::<_, crate::Error>(results)
        };
        let whole = results(1).unwrap();
        prop_assert_eq!(whole.iter().map(|it| it.1).sum::<i64>(), records.len() as i64);
        prop_assert_eq!(results(partitions).unwrap(), whole);
    }
}
