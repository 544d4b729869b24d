//! The library benchmarks' jobs.

mod calls;
mod failover;
mod launch;
mod nexmark;
mod plain;

use anyhow::{Context, Result};
use kstreams::prelude::*;
use launch::{run_job, setting};

/// As in `rtd-stream`.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> Result<()> {
    let (input, output) = (setting("POSITION_TOPIC")?, setting("ENRICHED_TOPIC")?);
    let builder = StreamsBuilder::new();
    match std::env::args().nth(1).as_deref() {
        Some("async") => calls::ask(&builder, &input, setting("SERVICE_URL")?, &output),
        Some("words") => plain::count_words(&builder, &input, &output),
        Some("state") => plain::keep_first(&builder, &input, &output),
        Some("restore") => plain::look_up(&builder, &input, &setting("TABLE_TOPIC")?, &output),
        Some("failover") => {
            failover::count(&builder, &input, &output, setting("INSTANCE")?.parse()?)
        }
        Some("latency") => plain::repartition(&builder, &input, &output),
        other => {
            let query = other.and_then(nexmark::query);
            let query = query.with_context(|| format!("unknown job {other:?}"))?;
            query(&builder.stream(&input, Consumed::with(Ignored, Postcard::new())), &output);
        }
    }
    run_job(&builder.build()?, |_| {})
}
