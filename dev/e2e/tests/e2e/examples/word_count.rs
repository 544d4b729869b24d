#[allow(dead_code)]
#[path = "../../../../../kstreams/examples/word_count.rs"]
mod example;

use kstreams::prelude::*;
use kstreams::testing::TestDriver;

#[test]
fn words_are_counted_whatever_their_case() -> kstreams::Result<()> {
    let driver = TestDriver::new(&example::topology()?)?;
    driver.input("lines", Ignored, Utf8).pipe((), "Tea for tea")?;
    assert_eq!(driver.output("word-counts", Utf8, Long).values()?, [1, 1, 2]);
    Ok(())
}
