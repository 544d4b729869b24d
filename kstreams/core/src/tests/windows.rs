//! Windows and joins against their definitions, across restarts, on the inputs that the comparison
//! with Kafka Streams has to leave out.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicUsize, Ordering};

use proptest::prelude::*;

use super::{ms, store};
use crate::prelude::*;
use crate::testing::TestDriver;

/// Times that mostly rise, each up to 24 ms behind.
fn times() -> impl Strategy<Value = Vec<i64>> {
    prop::collection::vec((0..6i64, 0..25i64), 0..50).prop_map(|steps| {
        let clock = steps.into_iter().scan(0, |clock, (step, delay)| {
            *clock += step;
            Some((*clock - delay).max(0))
        });
        clock.collect()
    })
}

fn grouped(builder: &StreamsBuilder) -> KGroupedStream<String, i64> {
    builder.stream("in", Consumed::with(Utf8, Long)).group_by_key(Grouped::with(Utf8, Long))
}

/// Pipes one record at each time, with a restart halfway, and returns the final counts by window.
fn final_counts(
    builder: StreamsBuilder,
    table: KTable<Windowed<String>, i64>,
    times: &[i64],
) -> Vec<(Window, i64)> {
    table.to_value_stream().to("out", Produced::with(WindowedKey::session(Utf8), Long));
    let mut driver = TestDriver::new(&builder.build().unwrap()).unwrap();
    for (index, &time) in times.iter().enumerate() {
        driver = if index == times.len() / 2 { driver.restart().unwrap() } else { driver };
        driver.input("in", Utf8, Long).pipe_at("key", 1, time).unwrap();
    }
    driver.advance_wall_clock(ms(60_000)).unwrap();
    let results = driver.output("out", WindowedKey::session(Utf8), Long).pairs().unwrap();
    results.into_iter().map(|(at, count)| (at.window, count)).collect()
}

proptest! {
    #![proptest_config(crate::seeded(48))]

    #[test]
    fn a_sliding_window_counts_every_record_that_came_while_it_was_open(times in times(), size in 1..10i64, grace in 0..15i64) {
        let builder = StreamsBuilder::new();
        let windows = Windows::sliding(ms(size as u64)).grace(ms(grace as u64)).close_when_idle(ms(60_000));
        let table = grouped(&builder).windowed_by(windows).emit_final().count(&store("w", Long).windowed());

        let (mut now, mut seen, mut expected) = (0, Vec::new(), BTreeMap::new());
        for &time in &times {
            now = time.max(now);
            seen.push(time);
            let starts: BTreeSet<i64> = seen.iter().flat_map(|time| [(time - size).max(0), time + 1]).collect();
            for window in starts.into_iter().map(|start| Window { start, end: start + size }) {
                let count = seen.iter().filter(|time| (window.start..=window.end).contains(time)).count() as i64;
                if count > 0 && window.end + grace >= now {
                    expected.insert(window, count);
                }
            }
        }
        prop_assert_eq!(final_counts(builder, table, &times), Vec::from_iter(expected));
    }

    #[test]
    fn within_grace_sessions_do_not_depend_on_arrival_order(times in times(), gap in 0..5i64) {
        let builder = StreamsBuilder::new();
        let windows = SessionWindows::with_gap(ms(gap as u64)).grace(ms(25)).close_when_idle(ms(60_000));
        let table = grouped(&builder).sessions(windows).emit_final().count(&store("w", Long).windowed());

        let mut sorted = times.clone();
        sorted.sort_unstable();
        let sessions = sorted.chunk_by(|a, b| b - a <= gap);
        let expected: Vec<_> = sessions.map(|run| (Window { start: run[0], end: run[run.len() - 1] }, run.len() as i64)).collect();
        prop_assert_eq!(final_counts(builder, table, &times), expected);
    }

    #[test]
    fn within_grace_an_outer_join_does_not_depend_on_arrival_order(times in times(), sides: u64, before in 0..5i64, after in 0..5i64) {
        let builder = StreamsBuilder::new();
        let [left, right] = ["left", "right"].map(|topic| builder.stream(topic, Consumed::with(Utf8, Long)));
        let joined = StreamJoined::persistent("j", Utf8, Long, Long);
        let windows = JoinWindows::between(ms(before as u64), ms(after as u64)).grace(ms(25)).close_when_idle(ms(60_000));
        left.outer_join(&right, |l, r| (l, r), windows, joined).to("out", Produced::with(Utf8, Json::new()));

        let mut driver = TestDriver::new(&builder.build().unwrap()).unwrap();
        let is_left = |index: &usize| sides >> index & 1 == 1;
        for (index, &time) in times.iter().enumerate() {
            driver = if index == times.len() / 2 { driver.restart().unwrap() } else { driver };
            driver.input(if is_left(&index) { "left" } else { "right" }, Utf8, Long).pipe_at("key", index as i64, time).unwrap();
        }
        driver.advance_wall_clock(ms(60_000)).unwrap();
        let mut found: Vec<(Option<usize>, Option<usize>)> = driver.output("out", Utf8, Json::new()).values().unwrap();

        let (lefts, rights): (Vec<_>, Vec<_>) = (0..times.len()).partition(is_left);
        let pairs = lefts.iter().flat_map(|&l| rights.iter().map(move |&r| (l, r)));
        let pairs: Vec<_> = pairs.filter(|&(l, r)| (-before..=after).contains(&(times[r] - times[l]))).collect();
        let alone = (0..times.len()).filter(|index| !pairs.iter().any(|(l, r)| l == index || r == index));
        let alone = alone.map(|index| if is_left(&index) { (Some(index), None) } else { (None, Some(index)) });
        let mut expected: Vec<_> = alone.chain(pairs.iter().map(|&(l, r)| (Some(l), Some(r)))).collect();
        expected.sort_unstable();
        found.sort_unstable();
        prop_assert_eq!(found, expected);
    }
}

#[test]
fn idleness_closes_a_live_window_only_once_it_has_ended() {
    const HOUR: i64 = 3_600_000;
    let builder = StreamsBuilder::new();
    let table = grouped(&builder)
        .windowed_by(Windows::tumbling(ms(HOUR as u64)).close_when_idle(ms(60_000)))
        .emit_final()
        .count(&store("w", Long).windowed());
    table
        .to_value_stream()
        .to("out", Produced::with(WindowedKey::time(Utf8, ms(HOUR as u64)), Long));
    let driver = TestDriver::new(&builder.build().unwrap()).unwrap();
    driver.advance_wall_clock(ms((HOUR - driver.wall_clock() % HOUR) as u64)).unwrap();
    let (start, mut input) = (driver.wall_clock(), driver.input("in", Utf8, Long));
    for minutes in [30, 30] {
        input.pipe("key", 1).unwrap();
        driver.advance_wall_clock(ms(minutes * 60_000)).unwrap();
    }
    assert_eq!(driver.raw_output("out"), []);
    driver.advance_wall_clock(ms(60_000)).unwrap();
    input.pipe_at("key", 1, start).unwrap();
    assert_eq!(driver.output("out", Ignored, Long).values().unwrap(), [2]);
    assert_eq!((driver.counts().get("late"), driver.counts().dropped), (1, 1));
}

#[test]
fn more_windows_than_one_slice_all_close_and_then_expire() {
    let (builder, windows) =
        (StreamsBuilder::new(), store("w", Long).windowed().retention(ms(100)));
    let table = grouped(&builder)
        .windowed_by(Windows::hopping(ms(3000), ms(1)))
        .emit_final()
        .count(&windows);
    table.to_value_stream().to("out", Produced::with(WindowedKey::session(Utf8), Long));
    let driver = TestDriver::new(&builder.build().unwrap()).unwrap();
    let kept = || driver.window_store(&windows).unwrap().fetch(&"a".into(), ..).unwrap().len();
    driver.input("in", Utf8, Long).pipe_at("a", 1, 3000).unwrap();
    driver.input("in", Utf8, Long).pipe_at("b", 1, 6000).unwrap();
    assert_eq!(driver.raw_output("out").len(), 3000);
    assert!((100..3000).contains(&kept()), "{}", kept());
    driver.input("in", Utf8, Long).pipe_at("b", 1, 7000).unwrap();
    assert_eq!(kept(), 0);
}

#[test]
fn a_fetch_reads_no_window_beyond_its_range() {
    static DECODED: AtomicUsize = AtomicUsize::new(0);
    #[derive(Clone, serde::Serialize)]
    struct Counted(i64);
    impl<'de> serde::Deserialize<'de> for Counted {
        fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
            DECODED.fetch_add(1, Ordering::SeqCst);
            i64::deserialize(from).map(Self)
        }
    }

    let (builder, windows) =
        (StreamsBuilder::new(), store("w", Json::new()).windowed().retention(ms(100_000)));
    grouped(&builder).windowed_by(Windows::tumbling(ms(10))).aggregate(
        || Counted(0),
        |_, _, it| it,
        &windows,
    );
    let driver = TestDriver::new(&builder.build().unwrap()).unwrap();
    (0..1000).for_each(|n| driver.input("in", Utf8, Long).pipe_at("key", 1, n * 10).unwrap());
    let driver = driver.restart().unwrap();
    DECODED.store(0, Ordering::SeqCst);
    assert_eq!(
        driver.window_store(&windows).unwrap().fetch(&"key".into(), 100..130).unwrap().len(),
        3
    );
    assert!(DECODED.load(Ordering::SeqCst) <= 5, "{DECODED:?}");
}
