#[allow(dead_code)]
#[path = "../../../../../kstreams/examples/order_validation.rs"]
mod example;

use example::Order;
use kstreams::prelude::*;
use kstreams::processor::DeadLetter;
use kstreams::testing::TestDriver;

#[test]
fn orders_are_accepted_while_the_stock_lasts() -> kstreams::Result<()> {
    let driver = TestDriver::with_config(&example::topology()?, &Config::new("shop", "unused"))?;
    driver.input("stock", Utf8, Long).pipe("tea", 5)?;
    let orders =
        [("a", "tea", 3), ("b", "tea", 3), ("c", "tea", 0), ("d", "tea", 2), ("e", "jam", 1)];
    for (id, product, quantity) in orders {
        let order = Order { id: id.into(), product: product.into(), quantity };
        driver.input("orders", Utf8, Json::<Order>::new()).pipe(id, order)?;
    }
    let ids = |topic| driver.output(topic, Utf8, Ignored).pairs();
    assert_eq!(ids("accepted")?, [("a".into(), ()), ("d".into(), ())]);
    assert_eq!(ids("out-of-stock")?, [("b".into(), ()), ("e".into(), ())]);
    let letter = DeadLetter::of(&driver.raw_output("shop-dead-letters")[0]).unwrap();
    assert_eq!(letter.message, "order c is for 0 items");
    Ok(())
}
