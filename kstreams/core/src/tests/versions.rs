use std::collections::BTreeMap;

use proptest::prelude::*;

use super::{NOTHING, ms, store};
use crate::prelude::*;
use crate::processor::DeadLetter;
use crate::state::{KeyRange, Scan, Version, Written};
use crate::testing::TestDriver;

const HISTORY: i64 = 20;

fn history() -> VersionedStore<String, i64> {
    store("prices", Long).versioned(ms(HISTORY as u64))
}

fn driver_with(prices: &VersionedStore<String, i64>, grace: Option<JoinGrace>) -> TestDriver {
    let builder = StreamsBuilder::new();
    let table = builder.versioned_table("prices", Consumed::with(Utf8, Long), prices);
    let (orders, price) =
        (builder.stream("orders", Consumed::with(Utf8, Long)), |_, it: Option<i64>| {
            it.unwrap_or(-1)
        });
    let joined = match grace {
        Some(grace) => {
            orders.left_join_table_with_grace(&table, price, grace, &store("wait", Long))
        }
        None => orders.left_join_table(&table, price),
    };
    joined.to("out", Produced::with(Utf8, Long));
    TestDriver::new(&builder.build().unwrap()).unwrap()
}

fn pipe(driver: &TestDriver, records: &[(&str, i64, i64)]) -> Vec<i64> {
    for &(topic, value, time) in records {
        driver.input(topic, Utf8, Long).pipe_at("tea", value, time).unwrap();
    }
    driver.output("out", Utf8, Long).values().unwrap()
}

fn late_letters(driver: &TestDriver) -> Vec<(String, i64)> {
    let letters = driver.raw_output("test-dead-letters");
    let letters = letters.iter().filter_map(DeadLetter::of).filter(|it| it.reason == "late");
    letters.map(|letter| (letter.topic, letter.offset)).collect()
}

proptest! {
    #![proptest_config(crate::seeded(60))]

    #[test]
    fn a_store_agrees_with_one_that_keeps_every_version(
        steps in proptest::collection::vec((0..20, 0..2usize, 0..6i64, 0..30i64), 0..120),
    ) {
        let declared = history();
        let mut driver = driver_with(&declared, None);
        let mut store = driver.version_store(&declared).unwrap();
        let mut model = BTreeMap::<String, BTreeMap<i64, Option<i64>>>::new();
        let (mut newest, mut clock) = (30, i64::MIN / 2);
        for (value, (kind, key, step, age)) in (0..).zip(steps) {
            newest += step;
            let (key, time) = ("k".repeat(key + 1), newest - age);
            let versions = model.entry(key.clone()).or_default();
            let next = versions.range(time + 1..).next().map(|(at, _)| *at);
            let in_force = versions.range(..=time).next_back().and_then(|(&timestamp, value)| {
                Some(Version { value: (*value)?, timestamp, superseded_at: next })
            });
            let is_kept = time >= clock - HISTORY;
            match kind {
                0 => {
                    driver.advance_wall_clock(ms(0)).unwrap();
                    drop(store);
                    driver = driver.restart().unwrap();
                    store = driver.version_store(&declared).unwrap();
                }
                1..8 => {
                    let expected = in_force.filter(|_| is_kept || next.is_none());
                    prop_assert_eq!(store.get_as_of(&key, time).unwrap(), expected);
                }
                8..11 => prop_assert_eq!(store.delete(&key, time).unwrap(), in_force.filter(|_| is_kept)),
                _ => {
                    let taken = next.map_or(Written::Latest, Written::SupersededAt);
                    let expected = if is_kept { taken } else { Written::Refused };
                    prop_assert_eq!(store.put(&key, &value, time).unwrap(), expected);
                }
            }
            if kind >= 8 && is_kept {
                versions.insert(time, Some(value).filter(|_| kind >= 11));
                clock = clock.max(time);
            }
            let latest = versions.values().next_back().copied().flatten();
            prop_assert_eq!(store.get(&key).unwrap().map(|it| it.value), latest);
        }
    }
}

#[test]
fn versions_past_the_history_leave_the_store() {
    let driver = driver_with(&history(), None);
    pipe(&driver, &Vec::from_iter((0..500).map(|time| ("prices", time, time))));
    let ((bytes, _), mut scan) =
        (driver.find("prices", 0).unwrap(), Scan::new(KeyRange::default()));
    let entries = std::iter::from_fn(|| scan.next(&mut bytes.borrow_mut()).unwrap()).count() as i64;
    assert!((2 * HISTORY..3 * HISTORY).contains(&entries), "{entries}");
}

#[test]
fn what_the_history_no_longer_reaches_is_a_dead_letter_and_no_wrong_result() {
    let driver = driver_with(&history(), None);
    let prices = [("prices", 3, 10), ("prices", 4, 100), ("prices", 5, 79), ("prices", 6, 80)];
    assert_eq!(pipe(&driver, &prices), NOTHING);
    assert_eq!(pipe(&driver, &[("orders", 1, 79), ("orders", 1, 80)]), [6]);
    assert_eq!(late_letters(&driver), [("prices".into(), 2), ("orders".into(), 0)]);
    assert_eq!((driver.counts().get("late"), driver.counts().dropped), (2, 2));
}

#[test]
fn waiting_records_survive_a_restart_with_their_order_headers_and_source() {
    let driver = driver_with(&history(), Some(JoinGrace::of(ms(10))));
    let orders = [("b", 5), ("a", 5), ("b", 5), ("b", 4)].iter().zip(0u8..).map(|(order, n)| {
        let mut record = Record::new(order.0.to_owned(), 0, order.1);
        record.headers.add("n", [n]);
        record
    });
    let mut driver = driver;
    for order in orders {
        driver.input("orders", Utf8, Long).pipe_record(order).unwrap();
        driver = driver.restart().unwrap();
    }
    driver.input("orders", Utf8, Long).pipe_at("tea", 0, 15).unwrap();
    let released = driver.output("out", Utf8, Long).records().unwrap();
    let numbers: Vec<_> = released.iter().map(|it| it.headers.last("n").unwrap()[0]).collect();
    assert_eq!(numbers, [3, 0, 1, 2]);

    assert_eq!(pipe(&driver, &[("prices", 3, 100), ("orders", 0, 100)]), NOTHING);
    assert_eq!(late_letters(&driver), [("orders".into(), 4)]);
}

#[test]
fn only_the_stream_or_its_silence_ends_the_wait() {
    let driver = driver_with(&history(), Some(JoinGrace::of(ms(10)).release_when_idle(ms(500))));
    assert_eq!(pipe(&driver, &[("orders", 0, 5), ("prices", 3, 4), ("prices", 4, 20)]), NOTHING);
    driver.advance_wall_clock(ms(499)).unwrap();
    assert_eq!(pipe(&driver, &[]), NOTHING);
    driver.advance_wall_clock(ms(1)).unwrap();
    assert_eq!(pipe(&driver, &[]), [3]);
    assert_eq!(pipe(&driver, &[("orders", 0, 6)]), NOTHING, "the next record waits again");
}
