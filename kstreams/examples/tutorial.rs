//! The program of `docs/library/tutorial.md`: what each customer has spent.

use kstreams::kafka::{Connection, KafkaStreams};
use kstreams::prelude::*;
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
struct Purchase {
    item: String,
    cents: i64,
}

fn price(purchase: Purchase) -> Result<i64, Failure> {
    if purchase.cents <= 0 {
        return Err(format!("{} has no price", purchase.item).into());
    }
    Ok(purchase.cents)
}

pub fn topology(input: &str, output: &str) -> kstreams::Result<Topology> {
    let builder = StreamsBuilder::new();
    builder
        .stream(input, Consumed::with(Utf8, Json::<Purchase>::new()).create_if_missing())
        .try_map_values(|_customer, purchase| price(purchase), OnError::dead_letter())
        .grouped()
        .reduce(i64::saturating_add, &Store::persistent("totals", Utf8, Long))
        .to_value_stream()
        .to(output, Produced::with(Utf8, Json::new()));
    builder.build()
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let servers = std::env::var("BOOTSTRAP_SERVERS").map_err(|_| "set BOOTSTRAP_SERVERS")?;
    let topology = topology("purchases", "totals")?;
    let config = Config::new("spending", "target/state");
    Ok(KafkaStreams::start(&topology, &config, &Connection::new(servers))?.wait()?)
}

#[test]
fn purchases_add_up_and_a_bad_one_is_set_aside() -> kstreams::Result<()> {
    let driver = kstreams::testing::TestDriver::new(&topology("purchases", "totals")?)?;
    let mut purchases = driver.input("purchases", Utf8, Json::<Purchase>::new());
    for cents in [300, -1, 250] {
        purchases.pipe("ann", Purchase { item: "tea".into(), cents })?;
    }
    assert_eq!(driver.output("totals", Utf8, Json::<i64>::new()).values()?, [300, 550]);
    assert_eq!(driver.counts().dead_lettered, 1);
    Ok(())
}
