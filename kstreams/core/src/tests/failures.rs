use std::error::Error as _;
use std::io;
use std::num::ParseIntError;
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::Context as _;
use proptest::prelude::*;

use super::{ms, store};
use crate::metrics::Shared;
use crate::prelude::*;
use crate::processor::DeadLetter;
use crate::testing::TestDriver;
use crate::{Error, RecordPlace, Recovery, Result};

/// With `add` between the topics `in` and `out`.
fn driver(add: impl FnOnce(KStream<String, String>) -> KStream<String, i64>) -> Result<TestDriver> {
    let builder = StreamsBuilder::new();
    add(builder.stream("in", Consumed::with(Utf8, Utf8))).to("out", Produced::with(Utf8, Long));
    TestDriver::new(&builder.build()?)
}

fn pipe(driver: &TestDriver, texts: &[&str]) -> Result<Vec<i64>> {
    texts.iter().try_for_each(|text| driver.input("in", Utf8, Utf8).pipe("key", *text))?;
    driver.output("out", Utf8, Long).values()
}

fn letters(driver: &TestDriver) -> Vec<DeadLetter> {
    driver.raw_output("test-dead-letters").iter().filter_map(DeadLetter::of).collect()
}

#[test]
fn a_stop_names_the_node_and_the_source_record_and_keeps_the_cause() -> Result<()> {
    let driver = driver(|stream| {
        let moved = stream.repartition("moved", Grouped::with(Utf8, Utf8));
        moved.try_map_values(|_, text| Ok(text.parse()?), OnError::stop()).named("parse")
    })?;
    let error = pipe(&driver, &["1", "x"]).unwrap_err();
    assert_eq!(
        error.to_string(),
        "parse failed on in-0 at offset 1: invalid digit found in string"
    );
    assert!(error.source().unwrap().is::<ParseIntError>());
    assert_eq!(error.recovery(), Recovery::Stop);
    let place = RecordPlace { topic: "in".into(), partition: 0, offset: 1 };
    assert!(matches!(error, Error::Record { record: Some(at), .. } if *at == place));
    Ok(())
}

#[test]
fn the_type_of_an_error_is_found_through_a_box_and_through_anyhow() {
    let cause = || "x".parse::<i64>();
    let boxed: Box<dyn std::error::Error + Send + Sync> = cause().unwrap_err().into();
    let explained = Failure::from(cause().context("no price").unwrap_err());
    assert_eq!(explained.to_string(), "no price: invalid digit found in string");
    for failure in [boxed.into(), anyhow::Error::from(cause().unwrap_err()).into(), explained] {
        assert!(failure.find::<ParseIntError>().is_some(), "{failure:?}");
        assert!(failure.find::<io::Error>().is_none());
    }
    assert!(Error::processor(cause().unwrap_err()).source().unwrap().is::<ParseIntError>());
}

#[test]
fn the_secrets_in_a_url_are_not_shown() {
    let text = "no answer (https://ann:s3@cret@db:80/s3cret?key=(s3cret)): try http://b?s3cret, or http://c";
    let error = Error::processor(text);
    assert_eq!(error.to_string(), "no answer (https://db:80)): try http://b, or http://c");
    assert!(!format!("{error:?}").contains("cret"));
}

#[test]
fn a_subtraction_is_never_skipped() -> Result<()> {
    let driver = driver(|stream| {
        let rows = stream.to_table(&store("rows", Utf8));
        let grouped = rows.group_by(|key, _| (key.clone(), 1), Grouped::with(Utf8, Long));
        let (skip, sums) = (OnError::skip(), store("sums", Long));
        grouped.try_reduce(|a, b| Ok(a + b), |_, _| Err("no".into()), skip, &sums).to_value_stream()
    })?;
    let error = pipe(&driver, &["a", "b"]).unwrap_err();
    assert_eq!(error.to_string(), "the subtraction from sums failed on in-0 at offset 1: no");
    Ok(())
}

#[test]
fn a_lack_of_room_is_known_by_the_kind_of_error_and_not_by_its_text() {
    let lacks_room = |cause: io::Error| Error::state("folder", cause).is_lack_of_room();
    assert!(lacks_room(io::Error::new(io::ErrorKind::StorageFull, "kein Platz")));
    assert!(lacks_room(io::Error::from_raw_os_error(24)));
    assert!(!lacks_room(io::Error::other("No space left on device")));
}

#[test]
fn each_failure_gets_the_treatment_that_is_chosen_for_it() -> Result<()> {
    let outages = AtomicU32::new(0);
    let parse = move |_: &String, text: String| match &text[..] {
        "flaky" if outages.fetch_add(1, Ordering::Relaxed) >= 2 => Ok(2),
        "flaky" | "down" => Err(io::Error::other("unavailable").into()),
        text => Ok(text.parse()?),
    };
    let on_error = OnError::choose(|failure| match failure.find::<io::Error>() {
        Some(_) => OnError::dead_letter().after_retries(3),
        None => OnError::skip(),
    });
    let driver = driver(|stream| stream.try_map_values(parse, on_error))?;
    assert_eq!(pipe(&driver, &["1", "flaky", "x", "down", "3"])?, [1, 2, 3]);
    let found: Vec<_> = letters(&driver).into_iter().map(|it| (it.offset, it.message)).collect();
    assert_eq!(found, [(3, "unavailable".to_owned())]);
    let counts = driver.counts();
    assert_eq!([counts.get("retried"), counts.get("failed")], [5, 2]);
    assert_eq!(
        [counts.consumed, counts.produced, counts.dropped, counts.dead_lettered],
        [5, 3, 1, 1]
    );
    Ok(())
}

#[test]
fn retries_without_end_fail_a_test_instead_of_hanging_it() -> Result<()> {
    let driver = driver(|it| it.try_map_values(|_, text| Ok(text.parse()?), OnError::retry()))?;
    assert!(pipe(&driver, &["x"]).unwrap_err().to_string().contains("invalid digit"));
    Ok(())
}

#[test]
fn bad_input_can_be_skipped() -> Result<()> {
    let builder = StreamsBuilder::new();
    let consumed = Consumed::with(Utf8, Long).on_error(OnError::skip());
    builder.stream("in", consumed).to("out", Produced::with(Utf8, Long));
    let driver = TestDriver::new(&builder.build()?)?;
    driver.input("in", Utf8, Long).pipe_at("key", 1, -5)?;
    assert!(pipe(&driver, &["no long"])?.is_empty() && letters(&driver).is_empty());
    let counts = driver.counts();
    assert_eq!(
        [counts.get("undecodable"), counts.get("invalid-timestamp"), counts.dropped],
        [1, 1, 2]
    );
    Ok(())
}

#[test]
fn output_for_a_topic_that_cannot_be_is_a_dead_letter_with_its_input() -> Result<()> {
    let builder = StreamsBuilder::new();
    let produced = Produced::with(Utf8, Utf8).on_error(OnError::dead_letter());
    builder.stream("in", Consumed::with(Utf8, Utf8)).to_chosen(|it, _| it.value.clone(), produced);
    let driver = TestDriver::new(&builder.build()?)?;
    pipe(&driver, &["fine", "not fine"])?;
    let letters = driver.raw_output("test-dead-letters");
    assert_eq!(letters[0].value.as_deref(), Some(&b"not fine"[..]));
    assert_eq!(DeadLetter::of(&letters[0]).unwrap().reason, "unwritable");
    assert_eq!((letters.len(), driver.counts().produced), (1, 1));
    Ok(())
}

#[test]
fn a_late_record_of_a_grouping_without_serdes_is_a_dead_letter_with_its_input() -> Result<()> {
    let driver = driver(|stream| {
        let windowed = stream.grouped().windowed_by(Windows::tumbling(ms(10)));
        windowed.count(&store("n", Long).windowed()).to_value_stream().select_key(|at, _| at.key)
    })?;
    driver.input("in", Utf8, Utf8).pipe_at("key", "timely", 100)?;
    driver.input("in", Utf8, Utf8).pipe_at("key", "late", 1)?;
    assert_eq!(driver.raw_output("test-dead-letters")[0].value.as_deref(), Some(&b"late"[..]));
    Ok(())
}

#[test]
fn only_a_stream_that_has_kept_its_keys_is_grouped_without_serdes() {
    let count = |stream: KStream<_, _>| stream.grouped().count(&store("n", Long)).to_value_stream();
    let kept =
        driver(|it| count(it.process_values(|_| |context, _, record| context.forward(record))));
    assert_eq!(pipe(&kept.unwrap(), &["a", "b"]).unwrap(), [1, 2]);
    let changed = driver(|it| count(it.process_fn(|_| |context, record| context.forward(record))));
    assert!(changed.err().unwrap().to_string().contains("call group_by_key(Grouped::with("));
}

/// The results of summing in windows of one shape. The sum for the value -1 fails at the
/// `fatal`-th window that it is added to.
fn sums(shape: usize, fatal: AtomicU32, input: &[(i64, i64)]) -> (Vec<String>, u64) {
    let add = move |_: &String, value: i64, sum: i64| match value {
        -1 if fatal.fetch_sub(1, Ordering::Relaxed) == 0 => Err("refused".into()),
        _ => Ok(sum + value),
    };
    let builder = StreamsBuilder::new();
    let grouped = builder.stream("in", Consumed::with(Utf8, Long)).grouped();
    let (store, skip) = (store("sums", Long).windowed(), OnError::skip());
    let sums = match [Windows::hopping(ms(12), ms(4)), Windows::sliding(ms(12))].get(shape) {
        Some(windows) => {
            grouped.windowed_by(windows.grace(ms(99))).try_aggregate(|| 0, add, skip, &store)
        }
        None => {
            let sessions = grouped.sessions(SessionWindows::with_gap(ms(5)).grace(ms(99)));
            sessions.try_aggregate(|| 0, add, |_, a, b| Ok(a + b), skip, &store)
        }
    };
    let lines = sums.to_stream().map(|at, sum| (at.key, format!("{:?} {sum:?}", at.window)));
    lines.to("out", Produced::with(Utf8, Utf8));
    let driver = TestDriver::new(&builder.build().unwrap()).unwrap();
    for &(value, time) in input {
        driver.input("in", Utf8, Long).pipe_at("key", value, time).unwrap();
    }
    (driver.output("out", Utf8, Utf8).values().unwrap(), driver.counts().dropped)
}

proptest! {
    #![proptest_config(crate::seeded(150))]

    #[test]
    fn a_table_sum_holds_exactly_the_rows_that_could_be_added(
        updates in proptest::collection::vec((0..4u8, proptest::option::of(1..4i64), any::<bool>()), 0..30),
    ) {
        let (is_down, sums) = (Shared::new(false), store("sums", Long));
        let (builder, outage) = (StreamsBuilder::new(), is_down.clone());
        // Equal rows cannot be told apart, so each has a digit of its own.
        builder
            .table("in", Consumed::with(Long, Long), &Store::in_memory("rows", Long, Long))
            .group_by(|row, n| ("all".to_owned(), n * 10i64.pow(*row as u32)), Grouped::with(Utf8, Long))
            .try_aggregate(
                || 0,
                move |_, n, sum| if *outage.lock() { Err("down".into()) } else { Ok(sum + n) },
                |_, n, sum| Ok(sum - n),
                OnError::skip(),
                &sums,
            );
        let (driver, mut digits) = (TestDriver::new(&builder.build()?)?, [0; 4]);
        for (row, value, fails) in updates {
            *is_down.lock() = fails;
            driver.input("in", Long, Nullable(Long)).pipe(row, value)?;
            digits[usize::from(row)] = value.filter(|_| !fails).unwrap_or(0);
            let expected = digits.iter().rev().fold(0, |sum, digit| sum * 10 + digit);
            prop_assert_eq!(driver.store(&sums)?.get(&"all".into())?.unwrap_or(0), expected);
        }
    }

    #[test]
    fn a_record_that_fails_in_one_window_changes_none(
        timely in proptest::collection::vec((1..9i64, 12..50i64), 0..12),
        (shape, fatal, place, time) in (0..3usize, 0..3u32, 0..12usize, 12..50i64),
    ) {
        let mut input = timely.clone();
        input.insert(place.min(timely.len()), (-1, time));
        let (found, dropped) = sums(shape, fatal.into(), &input);
        prop_assert!(dropped == 1 || (shape > 0 && fatal > 0));
        let expected = sums(shape, 99.into(), if dropped == 1 { &timely } else { &input });
        prop_assert_eq!(found, expected.0);
    }
}
