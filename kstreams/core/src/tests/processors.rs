use super::{ms, store};
use crate::prelude::*;
use crate::processor::DeadLetter;
use crate::testing::TestDriver;
use crate::{RawRecord, Result};

/// Stores each record, and at each tick forwards the time and the keys that it holds.
struct Keeper(KeyValueStore<String, String>);

impl Processor<String, String, String, i64> for Keeper {
    fn process(
        &mut self,
        _: &mut Context<'_, String, i64>,
        record: Record<String, String>,
    ) -> Result<()> {
        self.0.put(&record.key, &record.value)
    }

    fn punctuate(
        &mut self,
        context: &mut Context<'_, String, i64>,
        tick: Punctuation,
    ) -> Result<()> {
        let keys = self.0.all().map(|entry| Ok(entry?.0)).collect::<Result<String>>()?;
        context.forward(Record::new(keys, tick.timestamp, tick.timestamp))
    }
}

fn keeper(clock: PunctuationType, kept: &Store<String, String>) -> TestDriver {
    let (builder, kept) = (StreamsBuilder::new(), kept.clone());
    let ticks = builder.stream("in", Consumed::with(Utf8, Utf8)).process(move |setup| {
        setup.schedule(ms(10), clock);
        Keeper(setup.store(&kept))
    });
    ticks.to("out", Produced::with(Utf8, Long));
    TestDriver::new(&builder.build().unwrap()).unwrap()
}

fn pipe(driver: &TestDriver, records: &[(&str, i64)]) {
    records
        .iter()
        .for_each(|&(key, time)| driver.input("in", Utf8, Utf8).pipe_at(key, "", time).unwrap());
}

#[test]
fn stream_time_ticks_are_aligned_collapse_and_do_not_repeat_after_a_restart() {
    let driver = keeper(PunctuationType::StreamTime, &store("kept", Utf8));
    pipe(&driver, &[("a", 13), ("a", 19), ("a", 20), ("a", 5), ("a", 57)]);
    let driver = driver.restart().unwrap();
    pipe(&driver, &[("a", 59), ("a", 60)]);
    assert_eq!(driver.output("out", Utf8, Long).values().unwrap(), [13, 20, 57, 60]);
}

#[test]
fn wall_clock_ticks_start_after_one_interval() {
    let driver = keeper(PunctuationType::WallClock, &store("kept", Utf8));
    let start = driver.wall_clock();
    [9, 1, 35, 4, 1].into_iter().for_each(|step| driver.advance_wall_clock(ms(step)).unwrap());
    assert_eq!(
        driver.output("out", Utf8, Long).values().unwrap(),
        [start + 10, start + 45, start + 50]
    );
}

#[test]
fn entries_vanish_at_their_time_to_live_and_are_then_deleted() {
    let kept = store("kept", Utf8).time_to_live(ms(20));
    let driver = keeper(PunctuationType::StreamTime, &kept);
    pipe(&driver, &[("a", 0), ("b", 10), ("c", 20), ("a", 1), ("d", 31), ("e", 41)]);
    let keys: Vec<_> = driver
        .output("out", Utf8, Long)
        .pairs()
        .unwrap()
        .into_iter()
        .map(|(keys, _)| keys)
        .collect();
    assert_eq!(keys, ["a", "ab", "abc", "acd", "de"]);
    assert_eq!(
        driver.store(&store("kept", Utf8)).unwrap().all().count(),
        2,
        "read without the filter"
    );
}

#[test]
fn scans_follow_key_order_and_their_bounds() {
    let kept = store("kept", Utf8);
    let driver = keeper(PunctuationType::WallClock, &kept);
    pipe(&driver, &[("b", 0), ("ab", 0), ("c", 0), ("a", 0)]);
    let keys = |entries: crate::state::Entries<_, _>| {
        entries.map(|entry| entry.unwrap().0).collect::<Vec<String>>()
    };
    let mut kept = driver.store(&kept).unwrap();
    assert_eq!(keys(kept.prefix("a")), ["a", "ab"]);
    assert_eq!(keys(kept.range("ab".to_owned().."c".to_owned()).unwrap()), ["ab", "b"]);
    assert_eq!(keys(kept.range(..="b".to_owned()).unwrap().reversed()), ["b", "ab", "a"]);
}

#[test]
fn bad_input_is_dead_lettered_without_moving_stream_time() {
    let driver = keeper(PunctuationType::StreamTime, &store("kept", Utf8));
    pipe(&driver, &[("future", driver.wall_clock() + 3_600_000), ("negative", -1)]);
    driver.pipe_raw(RawRecord::new("in", "huge", vec![0xff; 1_000_000], 500)).unwrap();
    pipe(&driver, &[("a", 7)]);
    assert_eq!(driver.output("out", Utf8, Long).pairs().unwrap(), [("a".to_owned(), 7)]);
    let letters = driver.raw_output("test-dead-letters");
    let causes: Vec<_> = letters
        .iter()
        .filter_map(DeadLetter::of)
        .map(|letter| (letter.reason, letter.offset))
        .collect();
    assert_eq!(
        causes,
        [
            ("invalid-timestamp".into(), 0),
            ("invalid-timestamp".into(), 1),
            ("undecodable".into(), 2)
        ]
    );
    assert_eq!((letters[0].key.as_deref(), &letters[2].value), (Some(&b"future"[..]), &None));
}

struct TaskNamer;

impl Processor<String, String, String, String> for TaskNamer {
    fn process(
        &mut self,
        context: &mut Context<'_, String, String>,
        record: Record<String, String>,
    ) -> Result<()> {
        context.forward(Record::new(record.key, context.task_id().to_string(), record.timestamp))
    }
}

#[test]
fn a_processor_knows_its_task() {
    let builder = StreamsBuilder::new();
    for topic in ["other", "in"] {
        let names = builder.stream(topic, Consumed::with(Utf8, Utf8)).process(|_| TaskNamer);
        names.to(&format!("{topic}-out"), Produced::with(Utf8, Utf8));
    }
    let driver = TestDriver::new(&builder.build().unwrap()).unwrap();
    pipe(&driver, &[("a", 1)]);
    assert_eq!(driver.output("in-out", Utf8, Utf8).values().unwrap(), ["1_0"]);
}
