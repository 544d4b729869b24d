//! Counts the words in the topic `lines` into `word-counts`.
//!
//! ```sh
//! ./x up kafka && eval "$(./x env)" && ./x cargo run -p kstreams --example word_count
//! ```

use kstreams::kafka::{Connection, KafkaStreams};
use kstreams::prelude::*;

pub fn topology() -> kstreams::Result<Topology> {
    let builder = StreamsBuilder::new();
    builder
        .stream("lines", Consumed::with(Ignored, Utf8).create_if_missing())
        .flat_map_values(|_, line| {
            line.split_whitespace().map(str::to_lowercase).collect::<Vec<_>>()
        })
        .group_by(|_, word| word.clone(), Grouped::with(Utf8, Utf8))
        .count(&Store::persistent("counts", Utf8, Long))
        .to_value_stream()
        .to("word-counts", Produced::with(Utf8, Long).topic_config("cleanup.policy", "compact"));
    builder.build()
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let servers = std::env::var("BOOTSTRAP_SERVERS").map_err(|_| "set BOOTSTRAP_SERVERS")?;
    let (topology, config) = (topology()?, Config::new("word-count", "target/example-state"));
    println!("{}", topology.describe());
    Ok(KafkaStreams::start(&topology, &config, &Connection::new(servers))?.wait()?)
}
