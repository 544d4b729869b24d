//! Keeps every order together with its customer's name and city, whichever of the two changes.
//!
//! ```sh
//! ./x up kafka && eval "$(./x env)" && ./x cargo run -p kstreams --example foreign_key_join
//! ```

use kstreams::kafka::{Connection, KafkaStreams};
use kstreams::prelude::*;
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
struct Order {
    customer_id: String,
    item: String,
}

#[derive(Clone, Serialize, Deserialize)]
struct Customer {
    name: String,
    city: String,
}

#[derive(Clone, Serialize, Deserialize)]
struct Delivery {
    item: String,
    to: Customer,
}

pub fn topology() -> kstreams::Result<Topology> {
    let builder = StreamsBuilder::new();
    let orders = builder.table(
        "orders",
        Consumed::with(Utf8, Json::<Order>::default()).create_if_missing(),
        &Store::persistent("orders", Utf8, Json::default()),
    );
    let customers = builder.table(
        "customers",
        Consumed::with(Utf8, Json::<Customer>::default()).create_if_missing(),
        &Store::persistent("customers", Utf8, Json::default()),
    );
    orders
        .join_by_foreign_key(
            &customers,
            |_, order| order.customer_id.clone(),
            |order, customer| Delivery { item: order.item, to: customer },
            &Store::persistent("deliveries", Utf8, Json::default()),
        )
        .to_stream()
        .to("deliveries", Produced::with(Utf8, Nullable(Json::default())));
    builder.build()
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let servers = std::env::var("BOOTSTRAP_SERVERS").map_err(|_| "set BOOTSTRAP_SERVERS")?;
    let config = Config::new("foreign-key-join", "target/example-state");
    Ok(KafkaStreams::start(&topology()?, &config, &Connection::new(servers))?.wait()?)
}
