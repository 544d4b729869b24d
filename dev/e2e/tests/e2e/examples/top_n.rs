#[allow(dead_code)]
#[path = "../../../../../kstreams/examples/top_n.rs"]
mod example;

use kstreams::prelude::*;
use kstreams::testing::TestDriver;

#[test]
fn a_song_that_left_the_chart_comes_back_with_all_its_plays() -> kstreams::Result<()> {
    let driver = TestDriver::new(&example::topology()?)?;
    driver.input("plays", Utf8, Utf8).pipe("folk", "d")?;
    for song in "daabbccdd".chars() {
        driver.input("plays", Utf8, Utf8).pipe("jazz", song)?;
    }
    let last = driver.output("charts", Utf8, Utf8).pairs()?.pop();
    assert_eq!(last, Some(("jazz".into(), r#"[["d",3],["a",2],["b",2]]"#.into())));
    Ok(())
}
