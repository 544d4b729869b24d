#[allow(dead_code)]
#[path = "../../../../../kstreams/examples/windowed_join.rs"]
mod example;

use std::time::Duration;

use kstreams::prelude::*;
use kstreams::testing::TestDriver;

#[test]
fn only_the_unpaid_order_is_reported() -> kstreams::Result<()> {
    let driver = TestDriver::new(&example::topology()?)?;
    for (topic, order, amount) in [("orders", "a", 40), ("orders", "b", 25), ("payments", "a", 40)]
    {
        driver.input(topic, Utf8, Long).pipe(order, amount)?;
    }
    driver.advance_wall_clock(Duration::from_secs(900))?;
    assert_eq!(driver.output("unpaid", Utf8, Long).pairs()?, [("b".to_owned(), 25)]);
    example::main()
}
