//! The library benchmarks' jobs. The peer's `Operators` class has the first two on Kafka Streams.

mod launch;

use std::time::Duration;

use anyhow::{Result, bail};
use kstreams::prelude::*;
use launch::{run_job, setting};

/// As in `rtd-stream`.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const WINDOW: Duration = Duration::from_secs(60);
const GRACE: Duration = Duration::from_secs(10);

fn main() -> Result<()> {
    let (input, output) = (setting("POSITION_TOPIC")?, setting("ENRICHED_TOPIC")?);
    let builder = StreamsBuilder::new();
    match std::env::args().nth(1).as_deref() {
        Some("window") => builder
            .stream(&input, Consumed::with(Utf8, Long))
            .group_by_key(Grouped::with(Utf8, Long))
            .windowed_by(Windows::tumbling(WINDOW).grace(GRACE))
            .emit_final()
            .reduce(|sum, value| sum + value, &Store::persistent("sums", Utf8, Long).windowed())
            .to_value_stream()
            .select_key(|at, _| format!("{}@{}", at.key, at.window.start))
            .to(&output, Produced::with(Utf8, Long)),
        Some("join") => {
            let store = Store::persistent("rows", Utf8, Utf8);
            let rows = builder.table(&format!("{input}-table"), Consumed::with(Utf8, Utf8), &store);
            let joined = builder
                .stream(&input, Consumed::with(Utf8, Long))
                .join_table(&rows, |value, row| format!("{row}:{value}"));
            joined.to(&output, Produced::with(Utf8, Utf8));
        }
        Some("state") => {
            let grouped = builder
                .stream(&input, Consumed::with(Utf8, Bytes))
                .group_by_key(Grouped::with(Utf8, Bytes));
            let table = grouped.reduce(|first, _| first, &Store::persistent("first", Utf8, Bytes));
            table.to_value_stream().to(&output, Produced::with(Utf8, Bytes));
        }
        other => bail!("unknown job {other:?}"),
    }
    run_job(&builder.build()?, |_| {})
}
