//! The job that the library's fault tests kill: a windowed sum behind a repartition, and a
//! stream-stream left join. Its topics start with the application id.

use std::time::Duration;

use anyhow::Result;
use kstreams::prelude::*;
use kstreams::state::engines;
use rtd_e2e::{run_job, setting};

fn main() -> Result<()> {
    let name = setting("APPLICATION_ID")?;
    let topic = |suffix| format!("{name}-{suffix}");
    let (window, grace) = (Duration::from_secs(1), Duration::from_secs(5));
    let builder = StreamsBuilder::new();
    let orders = builder.stream(&topic("orders"), Consumed::with(Utf8, Long));
    let payments = builder.stream(&topic("payments"), Consumed::with(Utf8, Long));
    orders
        .group_by(|_, amount| format!("group-{}", amount % 7), Grouped::with(Utf8, Long))
        // With no grace, the sums are whole only if windows wait for the slowest partition.
        .windowed_by(Windows::tumbling(window))
        .emit_final()
        .reduce(|sum, amount| sum + amount, &Store::persistent("sums", Utf8, Long).windowed())
        .to_value_stream()
        .map(|at, sum| (at.key, format!("{} {sum}", at.window.start)))
        .to(&topic("sums"), Produced::with(Utf8, Utf8));
    let store = StreamJoined::persistent("pairs", Utf8, Long, Long);
    orders
        .left_join(
            &payments,
            |order, payment| format!("{order} {payment:?}"),
            JoinWindows::within(window).grace(grace),
            store,
        )
        .to(&topic("pairs"), Produced::with(Utf8, Utf8));
    let engine = setting("ENGINE").ok();
    let seconds = setting("TRANSACTION_SECONDS").ok().map(|it| it.parse()).transpose()?;
    let threads = setting("JOB_THREADS").ok().map(|it| it.parse()).transpose()?;
    run_job(&builder.build()?, |config| {
        config.threads = threads.unwrap_or(config.threads);
        config.engine = engines().into_iter().find(|it| Some(it.name()) == engine.as_deref());
        config.transaction_timeout =
            seconds.map_or(config.transaction_timeout, Duration::from_secs);
        // Slow enough for a transaction to be caught open, and small enough to evict.
        (config.commit_interval, config.cache_bytes) = (Duration::from_secs(1), 1 << 20);
        (config.session_timeout, config.idle_timeout) = (Duration::from_secs(6), None);
    })
}
