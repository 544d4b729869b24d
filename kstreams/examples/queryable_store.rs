//! Keeps each sensor's highest reading, and queries it while the topology runs. It is embedded; on
//! Kafka, `KafkaStreams::handle` gives the same queries.
//!
//! ```sh
//! ./x cargo run -p kstreams --example queryable_store
//! ```

use kstreams::embedded::EmbeddedStreams;
use kstreams::prelude::*;
use kstreams::{QueryError, RawRecord, now_millis};

pub fn main() -> Result<(), Box<dyn std::error::Error>> {
    let highest = Store::persistent("highest", Utf8, Long);
    let builder = StreamsBuilder::new();
    let readings = builder.stream("readings", Consumed::with(Utf8, Long));
    readings.group_by_key(Grouped::with(Utf8, Long)).reduce(i64::max, &highest);

    let state_dir = tempfile::tempdir()?;
    let streams =
        EmbeddedStreams::start(&builder.build()?, &Config::new("sensors", state_dir.path()), drop)?;
    let reading = |(sensor, value): (&str, i64)| {
        RawRecord::new("readings", sensor, value.to_be_bytes(), now_millis())
    };
    streams.input().send([("attic", 31), ("cellar", 12), ("attic", 28)].map(reading).into())?;
    streams.input().flush()?;

    for sensor in ["attic", "garage"] {
        match streams.handle().get(&highest, sensor.into()) {
            Ok(Some(value)) => println!("{sensor}: {value}"),
            Ok(None) => println!("{sensor}: no reading"),
            Err(QueryError::OnHost { address, .. }) => println!("{sensor}: ask {address}"),
            Err(QueryError::Restoring) => println!("{sensor}: ask again shortly"),
            Err(error) => return Err(error.into()),
        }
    }
    println!("all: {:?}", streams.handle().range(&highest, .., 100)?.entries);
    Ok(streams.close()?)
}
