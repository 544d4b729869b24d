use std::collections::BTreeMap;

use proptest::prelude::*;

use super::{ms, store};
use crate::prelude::*;
use crate::testing::TestDriver;
use crate::{Config, Error, Headers};

const PARTITIONS: i32 = 3;

fn table(builder: &StreamsBuilder, topic: &str) -> KTable<String, String> {
    builder.table(topic, Consumed::with(Utf8, Utf8), &store(topic, Utf8))
}

/// A left row is its own foreign key, and an empty one has none.
fn join(
    left: &KTable<String, String>,
    right: &KTable<String, String>,
    is_left: bool,
) -> KTable<String, String> {
    let select = |_: &String, row: &String| Some(row.clone()).filter(|row| !row.is_empty());
    let (pair, results) = (|left, right| format!("{left}={right}"), store("results", Utf8));
    let joined = match is_left {
        true => {
            let pair = move |left, right: Option<String>| pair(left, right.unwrap_or_default());
            left.left_join_by_foreign_key(right, select, pair, &results)
        }
        false => left.join_by_foreign_key(right, select, pair, &results),
    };
    joined.to_stream().to("out", Produced::with(Utf8, Nullable(Utf8)));
    joined
}

fn partitioned(builder: StreamsBuilder) -> TestDriver {
    let config = Config { partitions: PARTITIONS, ..Config::new("test", "") };
    TestDriver::with_config(&builder.build().unwrap(), &config).unwrap()
}

fn updates(driver: &TestDriver) -> Vec<(String, Option<String>)> {
    driver.output("out", Utf8, Nullable(Utf8)).pairs().unwrap()
}

fn apply(rows: &mut BTreeMap<String, String>, key: String, row: Option<String>) {
    match row {
        Some(row) => rows.insert(key, row),
        None => rows.remove(&key),
    };
}

proptest! {
    #![proptest_config(crate::seeded(40))]

    /// Each left record is several updates at once, so replies come for rows that have moved on. The
    /// left rows lie where their producer chose, and one foreign key begins with another.
    #[test]
    fn the_results_are_the_join_of_the_two_tables(
        is_left in any::<bool>(),
        steps in proptest::collection::vec((0..10, 0..4usize, proptest::collection::vec(0..5usize, 1..4)), 0..40),
    ) {
        let name = |number: usize| ["a", "ab", "b", ""].get(number).map(|name| name.to_string());
        let builder = StreamsBuilder::new();
        let left = builder
            .stream("left", Consumed::with(Utf8, Json::<Vec<Option<String>>>::default()))
            .flat_map_values(|_, rows| rows)
            .to_table(&store("left", Utf8));
        let joined = join(&left, &table(&builder, "right"), is_left);
        joined
            .group_by(|_, row| (String::new(), row.len() as i64), Grouped::with(Utf8, Long))
            .reduce(|a, b| a + b, |a, b| a - b, &store("lengths", Long))
            .to_value_stream()
            .to("lengths", Produced::with(Utf8, Long));
        let mut driver = partitioned(builder);
        let (mut lefts, mut rights, mut results, mut length) = (BTreeMap::new(), BTreeMap::new(), BTreeMap::new(), 0);
        for (kind, number, rows) in steps {
            let rows: Vec<_> = rows.into_iter().map(name).collect();
            let last = rows[rows.len() - 1].clone();
            match kind {
                0 => driver = driver.restart().unwrap(),
                1..4 => {
                    let key = name(number).unwrap();
                    driver.input("right", Utf8, Nullable(Utf8)).pipe(key.clone(), last.clone()).unwrap();
                    apply(&mut rights, key, last);
                }
                _ => {
                    let input = driver.input("left", Utf8, Json::<Vec<Option<String>>>::default());
                    input.partition(number as i32 % PARTITIONS).pipe(format!("b{number}"), rows).unwrap();
                    apply(&mut lefts, format!("b{number}"), last);
                }
            }
            updates(&driver).into_iter().for_each(|(key, row)| apply(&mut results, key, row));
            length = driver.output("lengths", Utf8, Long).values().unwrap().pop().unwrap_or(length);
            let expected = lefts.iter().filter_map(|(key, row)| {
                let partner = rights.get(row).filter(|_| !row.is_empty()).cloned();
                Some((key.clone(), format!("{row}={}", partner.or(is_left.then(String::new))?)))
            });
            prop_assert_eq!(&results, &expected.collect());
            prop_assert_eq!(length, results.values().map(|row| row.len() as i64).sum::<i64>());
        }
    }
}

#[test]
fn a_change_reaches_more_subscribers_than_one_slice_has_once_each() {
    const ROWS: usize = 2500;
    let builder = StreamsBuilder::new();
    let left = builder
        .stream("left", Consumed::with(Utf8, Utf8))
        .flat_map(|_, item| (0..ROWS).map(move |n| (format!("{n:04}"), Some(item.clone()))))
        .to_table(&store("left", Utf8));
    join(&left, &table(&builder, "right"), false);
    let driver = partitioned(builder);
    driver.input("left", Utf8, Utf8).pipe_at("all", "tea", 1).unwrap();
    let mut headers = Headers::default();
    headers.add("trace", "7");
    let change = Record { headers: headers.clone(), ..Record::new("tea".into(), "3".into(), 5) };
    driver.input("right", Utf8, Utf8).pipe_record(change).unwrap();

    let mut results = driver.output("out", Utf8, Utf8).records().unwrap();
    results.sort_by(|a, b| a.key.cmp(&b.key));
    let result = |n| Record { headers: headers.clone(), ..Record::new(n, "tea=3".to_owned(), 5) };
    assert_eq!(results, Vec::from_iter((0..ROWS).map(|n| result(format!("{n:04}")))));
}

#[test]
fn a_table_joins_itself_and_windows_behind_the_cycle_close() {
    let builder = StreamsBuilder::new();
    let staff = table(&builder, "staff");
    join(&staff, &staff, false)
        .to_value_stream()
        .group_by_key(Grouped::with(Utf8, Utf8))
        .windowed_by(Windows::tumbling(ms(10)))
        .emit_final()
        .count(&store("counts", Long).windowed())
        .to_value_stream()
        .select_key(|at, _| at.key)
        .to("counts", Produced::with(Utf8, Long));
    let driver = TestDriver::new(&builder.build().unwrap()).unwrap();
    for (name, boss, time) in [("cook", "chef", 1), ("chef", "", 2), ("owner", "", 10)] {
        driver.input("staff", Utf8, Utf8).pipe_at(name, boss, time).unwrap();
    }
    assert_eq!(updates(&driver), [("cook".into(), Some("chef=".into()))]);
    assert_eq!(driver.output("counts", Utf8, Long).pairs().unwrap(), [("cook".into(), 1)]);
    assert_eq!(driver.counts().get("null-foreign-key"), 2);
}

#[test]
fn a_right_row_that_requests_would_not_find_stops_the_job() {
    let builder = StreamsBuilder::new();
    join(&table(&builder, "left"), &table(&builder, "right"), true);
    let driver = partitioned(builder);
    let elsewhere = (driver.partition_of("tea") + 1) % PARTITIONS;
    let error = driver.input("right", Utf8, Utf8).partition(elsewhere).pipe("tea", "3");
    assert!(matches!(error, Err(Error::Doubt { found, .. }) if found.contains("results-requests")));
}

#[test]
fn the_right_table_is_found_by_its_topics_key_bytes_whatever_its_store_has() {
    let builder = StreamsBuilder::new();
    let compact = Store::in_memory("right", Postcard::default(), Utf8);
    let right = builder.table("right", Consumed::with(Utf8, Utf8), &compact);
    join(&table(&builder, "left"), &right, false);
    let driver = partitioned(builder);
    for key in ('a'..='j').map(String::from) {
        driver.input("right", Utf8, Utf8).pipe(&key, "1").unwrap();
        driver.input("left", Utf8, Utf8).pipe("order", &key).unwrap();
        assert_eq!(updates(&driver), [("order".into(), Some(format!("{key}=1")))]);
    }
}
