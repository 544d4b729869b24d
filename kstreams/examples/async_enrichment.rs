//! Adds the customer's name to each payment, from an HTTP service that answers `GET /<customer id>`
//! with the name. Up to 500 calls run at once. A customer that the service does not know makes a
//! dead letter, and every other failure is tried again.
//!
//! ```sh
//! ./x up kafka && eval "$(./x env)"
//! CUSTOMERS_URL=http://localhost:8000 ./x cargo run -p kstreams --example async_enrichment
//! ```

use std::time::Duration;

use kstreams::kafka::{Connection, KafkaStreams};
use kstreams::prelude::*;
use reqwest::StatusCode;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Payment {
    pub customer: u64,
    pub cents: i64,
    pub name: Option<String>,
}

pub fn topology(service: String) -> kstreams::Result<Topology> {
    let client = reqwest::Client::new();
    let add_name = async move |_, payment: Payment| {
        let response = client.get(format!("{service}/{}", payment.customer)).send().await?;
        Ok(Payment { name: Some(response.error_for_status()?.text().await?), ..payment })
    };
    let on_error =
        OnError::choose(|failure| match failure.find().and_then(reqwest::Error::status) {
            Some(StatusCode::NOT_FOUND) => OnError::dead_letter(),
            _ => OnError::retry(),
        });
    let calls = Calls::persistent("names", Utf8, Json::new()).timeout(Duration::from_secs(5));

    let builder = StreamsBuilder::new();
    builder
        .stream("payments", Consumed::with(Utf8, Json::new()).create_if_missing())
        .map_values_async(add_name, calls.on_error(on_error))
        .to("named-payments", Produced::with(Utf8, Json::new()));
    builder.build()
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let setting = |name| std::env::var(name).map_err(|_| format!("set {name}"));
    let topology = topology(setting("CUSTOMERS_URL")?)?;
    let config = Config::new("async-enrichment", "target/example-state");
    let connection = Connection::new(setting("BOOTSTRAP_SERVERS")?);
    Ok(KafkaStreams::start(&topology, &config, &connection)?.wait()?)
}
