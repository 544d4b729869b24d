#[allow(dead_code)]
#[path = "../../../../../kstreams/examples/foreign_key_join.rs"]
mod example;

use kstreams::prelude::*;
use kstreams::testing::TestDriver;

#[test]
fn a_delivery_follows_its_order_and_its_customer() -> kstreams::Result<()> {
    let driver = TestDriver::new(&example::topology()?)?;
    for (topic, key, value) in [
        ("orders", "o1", Some(r#"{"customer_id":"c1","item":"tea"}"#)),
        ("customers", "c1", Some(r#"{"name":"Corner Shop","city":"Oslo"}"#)),
        ("customers", "c1", Some(r#"{"name":"Corner Shop","city":"Lima"}"#)),
        ("orders", "o1", None),
    ] {
        driver.input(topic, Utf8, Nullable(Utf8)).pipe(key, value.map(String::from))?;
    }
    let to =
        |city| Some(format!(r#"{{"item":"tea","to":{{"name":"Corner Shop","city":"{city}"}}}}"#));
    let deliveries = driver.output("deliveries", Utf8, Nullable(Utf8)).values()?;
    assert_eq!(deliveries, [to("Oslo"), to("Lima"), None]);
    Ok(())
}
