//! Finds the orders that were not paid within ten minutes. It runs in the test driver, so it needs
//! no broker and no waiting.
//!
//! ```sh
//! ./x cargo run -p kstreams --example windowed_join
//! ```

use std::time::Duration;

use kstreams::prelude::*;
use kstreams::testing::TestDriver;

const MINUTE: Duration = Duration::from_secs(60);

pub fn topology() -> kstreams::Result<Topology> {
    let builder = StreamsBuilder::new();
    let orders = builder.stream("orders", Consumed::with(Utf8, Long));
    let payments = builder.stream("payments", Consumed::with(Utf8, Long));
    let in_time =
        JoinWindows::between(Duration::ZERO, 10 * MINUTE).grace(MINUTE).close_when_idle(MINUTE);
    let store = StreamJoined::persistent("open-orders", Utf8, Long, Long);
    orders
        .left_join(&payments, |due, paid| due - paid.unwrap_or(0), in_time, store)
        .filter(|_, owed| *owed > 0)
        .to("unpaid", Produced::with(Utf8, Long));
    builder.build()
}

pub fn main() -> kstreams::Result<()> {
    let driver = TestDriver::new(&topology()?)?;
    let mut orders = driver.input("orders", Utf8, Long);
    orders.pipe("order-1", 40)?;
    orders.pipe("order-2", 25)?;
    driver.advance_wall_clock(3 * MINUTE)?;
    driver.input("payments", Utf8, Long).pipe("order-1", 40)?;
    // No further record comes. With `close_when_idle`, the result still does.
    driver.advance_wall_clock(15 * MINUTE)?;
    for (order, owed) in driver.output("unpaid", Utf8, Long).pairs()? {
        println!("{order} still owes {owed}");
    }
    Ok(())
}
