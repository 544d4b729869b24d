#[allow(dead_code)]
#[path = "../../../../../kstreams/examples/sessions.rs"]
mod example;

use std::time::Duration;

use kstreams::prelude::*;
use kstreams::testing::TestDriver;

#[test]
fn each_visit_is_reported_once_it_is_over() -> kstreams::Result<()> {
    let driver = TestDriver::new(&example::topology()?)?;
    for minutes_to_next in [20, 20, 40, 40] {
        driver.input("page-views", Utf8, Utf8).pipe("visitor", "/")?;
        driver.advance_wall_clock(Duration::from_secs(60 * minutes_to_next))?;
    }
    let visits = driver.output("visits", Utf8, Utf8).values()?;
    assert_eq!(visits, [r#"{"pages":3,"seconds":2400}"#, r#"{"pages":1,"seconds":0}"#]);
    Ok(())
}
