//! Time flows from the sources: results do not depend on the pace, and no record just vanishes.

use super::{ms, store};
use crate::prelude::*;
use crate::processor::DeadLetter;
use crate::testing::TestDriver;

const MINUTE: u64 = 60_000;

type Numbers = KStream<String, i64>;

fn read(builder: &StreamsBuilder, topic: &str) -> Numbers {
    builder.stream(topic, Consumed::with(Utf8, Long))
}

fn windowed(input: &Numbers, windows: Windows) -> WindowedStream<String, i64> {
    input.group_by_key(Grouped::with(Utf8, Long)).windowed_by(windows).emit_final()
}

fn sums(windowed: WindowedStream<String, i64>, name: &str) -> Numbers {
    let sums = windowed.reduce(|a, b| a + b, &store(name, Long).windowed());
    sums.to_value_stream().map(|at, sum| (at.key, sum))
}

fn left_join(left: &Numbers, right: &Numbers, store: StreamJoined<String, i64, i64>) -> Numbers {
    left.left_join(right, |left, _| left, JoinWindows::within(ms(1000)), store)
}

fn joined() -> StreamJoined<String, i64, i64> {
    StreamJoined::in_memory("pairs", Utf8, Long, Long)
}

fn drive(builder: StreamsBuilder, results: &Numbers) -> TestDriver {
    results.to("out", Produced::with(Utf8, Long));
    TestDriver::new(&builder.build().unwrap()).unwrap()
}

fn pipe(driver: &TestDriver, topic: &str, records: &[(i64, i64)]) {
    for &(value, time) in records {
        driver.input(topic, Utf8, Long).pipe_at("key", value, time).unwrap();
    }
}

fn values(driver: &TestDriver, topic: &str) -> Vec<i64> {
    driver.output(topic, Utf8, Long).values().unwrap()
}

/// Pipes a 1 every ten seconds of both clocks, from the next full hour on.
fn run_live(driver: &TestDriver, records: usize) {
    driver
        .advance_wall_clock(ms(60 * MINUTE - driver.wall_clock() as u64 % (60 * MINUTE)))
        .unwrap();
    for _ in 0..records {
        driver.input("in", Utf8, Long).pipe("key", 1).unwrap();
        driver.advance_wall_clock(ms(10_000)).unwrap();
    }
}

#[test]
fn a_window_waits_for_the_final_results_upstream() {
    let between: [fn(Numbers) -> Numbers; 3] =
        [|it| it, |it| it.mark_as_partitioned(), |it| it.edit(|_, record| record.value += 0)];
    for between in between {
        let builder = StreamsBuilder::new();
        let short = Windows::tumbling(ms(5 * MINUTE)).grace(ms(2 * MINUTE));
        let short = between(sums(windowed(&read(&builder, "in"), short), "short"));
        let hourly = sums(windowed(&short, Windows::tumbling(ms(60 * MINUTE))), "hourly");
        let driver = drive(builder, &hourly);
        run_live(&driver, 800);
        assert_eq!(values(&driver, "out"), [360, 360]);
    }
}

#[test]
fn a_silent_side_of_a_join_holds_nothing_back_whatever_lies_between() {
    let between: [fn(Numbers) -> Numbers; 4] = [
        |it| it,
        |it| it.select_key(|key, _| key.clone()),
        |it| it.edit(|_, record| record.timestamp -= 1).select_key(|key, _| key.clone()),
        |it| sums(windowed(&it, Windows::tumbling(ms(1000))), "refunds"),
    ];
    for between in between {
        let builder = StreamsBuilder::new();
        let unmatched =
            left_join(&read(&builder, "in"), &between(read(&builder, "silent")), joined());
        let driver = drive(builder, &unmatched);
        run_live(&driver, 60);
        assert_eq!(values(&driver, "out").len(), 59);
    }
}

#[test]
fn a_pause_of_any_length_closes_no_window() {
    for (pause, rekeys) in [(61_000, false), (61_000, true), (1440 * MINUTE, true)] {
        let builder = StreamsBuilder::new();
        let input = read(&builder, "in");
        let input = if rekeys { input.select_key(|key, _| key.clone()) } else { input };
        let minutes = sums(windowed(&input, Windows::tumbling(ms(MINUTE))), "sums");
        let driver = drive(builder, &minutes);
        for second in 0..=60 {
            pipe(&driver, "in", &[(1, second * 1000)]);
            for _ in (0..3).filter(|_| second == 29) {
                driver.advance_wall_clock(ms(pause)).unwrap();
            }
        }
        assert_eq!(values(&driver, "out"), [60]);
    }
}

#[test]
fn a_late_record_is_a_dead_letter() {
    let operators: [fn(&StreamsBuilder) -> Numbers; 4] = [
        |it| sums(windowed(&read(it, "in"), Windows::tumbling(ms(10))), "sums"),
        |it| {
            sums(
                windowed(
                    &read(it, "in").select_key(|key, _| key.clone()),
                    Windows::sliding(ms(10)),
                ),
                "sums",
            )
        },
        |it| {
            let sessions = read(it, "in")
                .group_by_key(Grouped::with(Utf8, Long))
                .sessions(SessionWindows::with_gap(ms(10)));
            sessions
                .count(&store("sums", Long).windowed())
                .to_value_stream()
                .map(|at, n| (at.key, n))
        },
        |it| {
            read(it, "in").join(&read(it, "other"), |a, _| a, JoinWindows::within(ms(10)), joined())
        },
    ];
    for operator in operators {
        let builder = StreamsBuilder::new();
        builder.dead_letters_to("dead");
        let results = operator(&builder);
        let driver = drive(builder, &results);
        pipe(&driver, "in", &[(1, 5000), (2, 100)]);
        let letters = driver.raw_output("dead");
        let found = letters
            .iter()
            .map(|it| (DeadLetter::of(it).unwrap().reason, it.value.clone().unwrap()));
        assert_eq!(Vec::from_iter(found), [("late".to_owned(), 2i64.to_be_bytes().to_vec())]);
    }
}

#[test]
fn late_records_go_to_the_stream_that_asks_for_them() {
    let builder = StreamsBuilder::new();
    builder.dead_letters_to("dead");
    let (input, keep) =
        (read(&builder, "in"), |late: Numbers| late.to("late", Produced::with(Utf8, Long)));
    let store = joined().on_late(move |left, _| keep(left));
    input.join(&read(&builder, "other"), |a, _| a, JoinWindows::within(ms(10)), store);
    let sums = sums(windowed(&input, Windows::tumbling(ms(10))).on_late(keep), "sums");
    let driver = drive(builder, &sums);
    pipe(&driver, "in", &[(1, 5000), (2, 100), (3, 5001)]);
    assert_eq!((values(&driver, "late"), driver.raw_output("dead")), (vec![2, 2], vec![]));
}

#[test]
fn a_dead_letter_behind_a_window_or_a_join_holds_the_result_in_hand() {
    struct Refuse;
    impl Processor<String, i64, String, i64> for Refuse {
        fn process(
            &mut self,
            context: &mut Context<'_, String, i64>,
            _: Record<String, i64>,
        ) -> crate::Result<()> {
            context.dead_letter("refused", "")
        }
    }

    let operators: [fn(&StreamsBuilder) -> Numbers; 2] = [
        |it| sums(windowed(&read(it, "in"), Windows::tumbling(ms(10))), "sums"),
        |it| left_join(&read(it, "in"), &read(it, "other"), joined()),
    ];
    for operator in operators {
        let builder = StreamsBuilder::new();
        builder.dead_letters_to("dead");
        let refused = operator(&builder).process(|_| Refuse);
        let driver = drive(builder, &refused);
        pipe(&driver, "in", &[(7, 0), (99, 5000)]);
        let letters: Vec<_> =
            driver.raw_output("dead").into_iter().map(|it| it.value.unwrap()).collect();
        assert_eq!(letters, [7i64.to_be_bytes()]);
    }
}

#[test]
fn a_processor_with_its_own_timestamps_can_move_time_without_a_record() {
    /// The value is the time. A negative one only says that its time has come.
    struct Restamp;
    impl Processor<String, i64, String, i64> for Restamp {
        fn process(
            &mut self,
            context: &mut Context<'_, String, i64>,
            record: Record<String, i64>,
        ) -> crate::Result<()> {
            if record.value >= 0 {
                return context.forward(Record::new(record.key, 1, record.value));
            }
            context.advance_time(-record.value);
            Ok(())
        }
    }

    let builder = StreamsBuilder::new();
    let restamped = read(&builder, "in").process(|_| Restamp);
    let counts = sums(windowed(&restamped, Windows::tumbling(ms(10))), "sums");
    let driver = drive(builder, &counts);
    pipe(&driver, "in", &[(3, 5000), (7, 6000), (-9, 7000)]);
    assert_eq!(values(&driver, "out"), [0; 0]);
    pipe(&driver, "in", &[(-10, 8000)]);
    assert_eq!(values(&driver, "out"), [2]);
}
