use super::{ms, store};
use crate::Result;
use crate::prelude::*;
use crate::testing::TestDriver;

#[test]
fn a_slow_input_cannot_reopen_a_final_window_and_is_a_dead_letter_in_its_own_format() -> Result<()>
{
    let builder = StreamsBuilder::new();
    let numbers = builder.stream("numbers", Consumed::with(Utf8, Long));
    let words = builder.stream("words", Consumed::with(Utf8, Utf8));
    let words = words.group_by(|key, _| key.to_lowercase(), Grouped::with(Utf8, Utf8));
    (numbers.group_by_key(Grouped::with(Utf8, Long)))
        .cogroup(|_, number, sum| sum + number)
        .cogroup(&words, |_, word, sum| sum + word.len() as i64)
        .windowed_by(Windows::tumbling(ms(10)))
        .emit_final()
        .aggregate(|| 0, &store("sums", Long).windowed())
        .to_value_stream()
        .select_key(|at, _| at.key)
        .to("out", Produced::with(Utf8, Long));
    let topology = builder.build()?;
    assert!(topology.describe().contains("sums-1-repartition"));

    let driver = TestDriver::new(&topology)?;
    driver.input("words", Utf8, Utf8).pipe_at("K", "tea", 1)?;
    driver.input("numbers", Utf8, Long).pipe_at("k", 100, 2)?;
    driver.input("numbers", Utf8, Long).pipe_at("k", 100, 10)?;
    driver.input("words", Utf8, Utf8).pipe_at("K", "milk", 3)?;
    assert_eq!(driver.output("out", Utf8, Long).values()?, [103]);
    let letters = driver.output("test-dead-letters", Utf8, Utf8).pairs()?;
    assert_eq!(letters, [("k".into(), "milk".into())]);
    Ok(())
}
