//! Health names what is wrong now.

use anyhow::Result;
use kstreams::kafka::KafkaStreams;
use kstreams::prelude::*;
use rdkafka::admin::{AdminOptions, AlterConfig, ResourceSpecifier};
use rdkafka::producer::{BaseRecord, Producer};
use rtd_e2e::wait_until;

use super::state::write_keys;
use super::{App, TIMEOUT, catch_up};

/// One test, since these troubles have to last a while, and can do so together.
#[test]
fn health_names_what_a_transaction_blocks_and_then_a_refused_purge() -> Result<()> {
    let (app, builder) = (App::new("unwell", &["in", "names"])?, StreamsBuilder::new());
    builder
        .stream(&app.topic("in"), Consumed::with(Utf8, Utf8))
        .group_by(|key, _| key.to_uppercase(), Grouped::with(Utf8, Utf8))
        .count(&Store::persistent("counts", Utf8, Long));
    let topology = builder.build()?;
    write_keys(&app, 0..40)?;
    catch_up(&app.start(&topology, &app.config("state"))?)?;
    let (blocker, changelog) = (app.transaction()?, app.topic("counts-changelog"));
    let (other, global) = (App::new("unloaded", &[])?, app.topic("names"));
    for topic in [&changelog, &global] {
        let record = BaseRecord::to(topic).partition(1).key("key").payload("junk");
        blocker.send(record).map_err(|(error, _)| error)?;
    }
    blocker.flush(TIMEOUT)?;

    let builder = StreamsBuilder::new();
    builder.global_table(
        &global,
        Consumed::with(Utf8, Utf8),
        &Store::in_memory("names", Utf8, Utf8),
    );
    let loading = other.start(&builder.build()?, &other.config("state"))?;
    let streams = app.start(&topology, &app.config("state"))?;
    // A broker refuses to purge a compacted topic as it refuses a client without the right to.
    let repartition = app.topic("counts-repartition");
    let compacted = AlterConfig::new(ResourceSpecifier::Topic(&repartition))
        .set("cleanup.policy", "compact")
        .set("retention.ms", "-1");
    futures_executor::block_on(app.admin()?.alter_configs([&compacted], &AdminOptions::new()))?;

    let await_cause = |streams: &KafkaStreams, text: String| {
        wait_until(&format!("health says {text:?}"), || {
            Ok(streams.handle().health().is_err_and(|cause| cause.contains(&text)))
        })
    };
    await_cause(&streams, format!("transaction in {changelog}-1 "))?;
    await_cause(&loading, format!("transaction in {global}-1 at offset 0"))?;
    blocker.abort_transaction(TIMEOUT)?;
    wait_until("the other is healthy again", || Ok(loading.handle().health().is_ok()))?;
    await_cause(&streams, format!("purge {repartition}-"))?;
    assert!(streams.handle().metrics().failed_purges > 0);
    Ok(())
}
