use super::{NOTHING, ms, store};
use crate::prelude::*;
use crate::testing::TestDriver;
use crate::{Error, Result};

type Numbers = KTable<String, i64>;

/// The table `in`, suppressed, and what `then` makes of it in `out`.
fn driver(rule: Suppressed, then: impl Fn(&StreamsBuilder, Numbers) -> Numbers) -> TestDriver {
    let builder = StreamsBuilder::new();
    let table = builder.table("in", Consumed::with(Utf8, Long), &store("in", Long));
    let calm = table.suppress(rule, &store("waiting", Long));
    then(&builder, calm).to_value_stream().to("out", Produced::with(Utf8, Long));
    TestDriver::new(&builder.build().unwrap()).unwrap()
}

fn for_ten() -> Suppressed {
    Suppressed::until_time_limit(ms(10))
}

fn pipe(driver: &TestDriver, records: &[(&str, i64, i64)]) -> Result<Vec<i64>> {
    for &(key, value, time) in records {
        driver.input("in", Utf8, Long).pipe_at(key, value, time)?;
    }
    driver.output("out", Utf8, Long).values()
}

#[test]
fn a_regrouping_subtracts_what_it_last_saw() -> Result<()> {
    let driver = driver(for_ten(), |_, calm| {
        let all = calm.group_by(|_, value| (String::new(), value), Grouped::with(Utf8, Long));
        all.reduce(|a, b| a + b, |a, b| a - b, &store("sum", Long))
    });
    assert_eq!(pipe(&driver, &[("a", 1, 0), ("a", 2, 5), ("a", 3, 10)])?, [3]);
    assert_eq!(pipe(&driver, &[("a", 40, 20), ("a", 50, 25), ("a", 60, 30)])?, [60]);
    Ok(())
}

#[test]
fn deadlines_and_bounds_survive_a_restart() -> Result<()> {
    let driver = driver(for_ten().max_records(2), |_, calm| calm);
    assert_eq!(pipe(&driver, &[("a", 1, 3), ("b", 2, 2), ("a", 3, 9)])?, NOTHING);
    let driver = driver.restart()?;
    assert_eq!(pipe(&driver, &[("c", 4, 9)])?, [2]);
    assert_eq!(pipe(&driver, &[("c", 5, 12)])?, NOTHING);
    assert_eq!(pipe(&driver, &[("c", 6, 13)])?, [3]);
    Ok(())
}

#[test]
fn the_bound_on_bytes_counts_a_key_once() -> Result<()> {
    let driver = driver(for_ten().max_bytes(2500), |_, calm| calm);
    let [a, b, c] = ["a", "b", "c"].map(|letter| letter.repeat(1000));
    assert_eq!(pipe(&driver, &[(&a, 1, 0), (&a, 2, 0), (&b, 3, 1), (&b, 4, 1)])?, NOTHING);
    assert_eq!(pipe(&driver, &[(&c, 5, 2)])?, [2]);
    Ok(())
}

#[test]
fn a_full_buffer_stops_the_job_only_after_what_is_due_has_left() -> Result<()> {
    let driver = driver(for_ten().max_records(1).stop_when_full(), |_, calm| calm);
    assert_eq!(pipe(&driver, &[("a", 1, 0), ("b", 2, 10)])?, [1]);
    let stop = pipe(&driver, &[("c", 3, 11)]);
    assert!(matches!(stop, Err(Error::Doubt { found, .. }) if found.contains("in waiting")));
    Ok(())
}

#[test]
fn silence_releases_everything_only_where_that_was_asked_for() -> Result<()> {
    for (rule, expected) in [(for_ten(), 0), (for_ten().release_when_idle(ms(500)), 1500)] {
        let driver = driver(rule, |_, calm| calm);
        for key in 0..1500 {
            driver.input("in", Utf8, Long).pipe_at(key.to_string(), key, 0)?;
        }
        driver.advance_wall_clock(ms(500))?;
        assert_eq!(pipe(&driver, &[])?.len(), expected);
    }
    Ok(())
}

#[test]
fn windows_downstream_wait_for_what_is_held_and_close_while_more_is() -> Result<()> {
    let driver = driver(for_ten(), |_, calm| {
        let grouped = calm.to_value_stream().group_by_key(Grouped::with(Utf8, Long));
        let windows = grouped.windowed_by(Windows::tumbling(ms(1))).emit_final();
        let counts = windows.count(&store("counts", Long).windowed()).to_stream();
        counts.select_key(|at, _| at.key).to_table(&store("closed", Long))
    });
    let keys: Vec<_> = (0..100).map(|key| key.to_string()).collect();
    let closed = pipe(&driver, &Vec::from_iter((0..).zip(&keys).map(|(n, key)| (&key[..], n, n))))?;
    assert_eq!(driver.counts().get("late"), 0);
    assert!((79..90).contains(&closed.len()), "{}", closed.len());
    Ok(())
}
