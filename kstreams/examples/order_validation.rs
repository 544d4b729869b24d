//! Checks each order's details, and reserves its goods from the stock. An order that makes no sense
//! becomes a dead letter, and the others go to `accepted` or `out-of-stock`.
//!
//! ```sh
//! ./x up kafka && eval "$(./x env)" && ./x cargo run -p kstreams --example order_validation
//! ```

use anyhow::ensure;
use kstreams::kafka::{Connection, KafkaStreams};
use kstreams::prelude::*;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Order {
    pub id: String,
    pub product: String,
    pub quantity: i64,
}

fn check(order: Order) -> anyhow::Result<Order> {
    ensure!(order.quantity > 0, "order {} is for {} items", order.id, order.quantity);
    Ok(order)
}

pub fn topology() -> kstreams::Result<Topology> {
    let builder = StreamsBuilder::new();
    let stocked = Store::persistent("stock", Utf8, Long);
    let stock = builder.table("stock", Consumed::with(Utf8, Long).create_if_missing(), &stocked);
    let reserved = Store::persistent("reserved", Utf8, Long);
    let verdicts = builder
        .stream("orders", Consumed::with(Ignored, Json::new()).create_if_missing())
        .try_map_values(|_, order| Ok(check(order)?), OnError::dead_letter())
        .select_key(|_, order| order.product.clone())
        .repartition("by-product", Grouped::with(Utf8, Json::new()))
        .left_join_table(&stock, |order, stock| (order, stock.unwrap_or(0)))
        .process_values(move |setup| {
            let mut reserved = setup.store(&reserved);
            move |context, product, record| {
                let (order, stock) = &record.value;
                let wanted = reserved.get(product)?.unwrap_or(0).saturating_add(order.quantity);
                let is_available = wanted <= *stock;
                if is_available {
                    reserved.put(product, &wanted)?;
                }
                context.forward(record.map_value(|(order, _)| (order, is_available)))
            }
        })
        .split();
    let accepted = verdicts.branch(|_, (_, is_available)| *is_available);
    for (topic, orders) in [("accepted", accepted), ("out-of-stock", verdicts.default_branch())] {
        let by_id = orders.map(|_, (order, _)| (order.id.clone(), order));
        by_id.to(topic, Produced::with(Utf8, Json::new()));
    }
    builder.build()
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let servers = std::env::var("BOOTSTRAP_SERVERS").map_err(|_| "set BOOTSTRAP_SERVERS")?;
    let config = Config::new("order-validation", "target/example-state");
    Ok(KafkaStreams::start(&topology()?, &config, &Connection::new(servers))?.wait()?)
}
