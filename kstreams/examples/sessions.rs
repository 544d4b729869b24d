//! Sums up each visit to a web site, once the visitor has been away for half an hour. A record in
//! `page-views` has a visitor as its key and a page as its value.
//!
//! ```sh
//! ./x up kafka && eval "$(./x env)" && ./x cargo run -p kstreams --example sessions
//! ```

use std::time::Duration;

use kstreams::kafka::{Connection, KafkaStreams};
use kstreams::prelude::*;
use serde::{Deserialize, Serialize};

const MINUTE: Duration = Duration::from_secs(60);

#[derive(Clone, Serialize, Deserialize)]
struct Visit {
    pages: i64,
    seconds: i64,
}

pub fn topology() -> kstreams::Result<Topology> {
    let builder = StreamsBuilder::new();
    builder
        .stream("page-views", Consumed::with(Utf8, Utf8).create_if_missing())
        .grouped()
        .sessions(SessionWindows::with_gap(30 * MINUTE).grace(MINUTE).close_when_idle(MINUTE))
        .emit_final()
        .count(&Store::persistent("open-visits", Utf8, Long).windowed())
        .to_value_stream()
        .map(|Windowed { key, window }, pages| {
            (key, Visit { pages, seconds: (window.end - window.start) / 1000 })
        })
        .to("visits", Produced::with(Utf8, Json::default()));
    builder.build()
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let servers = std::env::var("BOOTSTRAP_SERVERS").map_err(|_| "set BOOTSTRAP_SERVERS")?;
    let config = Config::new("sessions", "target/example-state");
    Ok(KafkaStreams::start(&topology()?, &config, &Connection::new(servers))?.wait()?)
}
