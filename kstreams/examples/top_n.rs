//! Keeps the three most played songs of each genre. A record in `plays` has a genre as its key and
//! a song as its value.
//!
//! ```sh
//! ./x up kafka && eval "$(./x env)" && ./x cargo run -p kstreams --example top_n
//! ```

use std::cmp::Reverse;

use kstreams::kafka::{Connection, KafkaStreams};
use kstreams::prelude::*;

/// Songs with their plays, the most played first.
type Chart = Vec<(String, i64)>;

/// A count only rises, so a song that has left the chart comes back with its next update.
fn enter(_genre: &String, (song, plays): (String, i64), mut chart: Chart) -> Chart {
    chart.retain(|(listed, _)| *listed != song);
    chart.push((song, plays));
    chart.sort_by_key(|(song, plays)| (Reverse(*plays), song.clone()));
    chart.truncate(3);
    chart
}

pub fn topology() -> kstreams::Result<Topology> {
    let builder = StreamsBuilder::new();
    builder
        .stream("plays", Consumed::with(Utf8, Utf8).create_if_missing())
        .group_by(|genre, song| (genre, song.clone()), Grouped::with(Json::default(), Utf8))
        .count(&Store::persistent("plays", Json::default(), Long))
        .merge_updates()
        .to_value_stream()
        .map(|(genre, song), plays| (genre, (song, plays)))
        .group_by_key(Grouped::with(Utf8, Json::default()))
        .aggregate(Chart::new, enter, &Store::persistent("charts", Utf8, Json::default()))
        .merge_updates()
        .to_value_stream()
        .to("charts", Produced::with(Utf8, Json::default()));
    builder.build()
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let servers = std::env::var("BOOTSTRAP_SERVERS").map_err(|_| "set BOOTSTRAP_SERVERS")?;
    let config = Config::new("top-n", "target/example-state");
    Ok(KafkaStreams::start(&topology()?, &config, &Connection::new(servers))?.wait()?)
}
