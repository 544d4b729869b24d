//! What the broker removes while a job is down must neither go unnoticed nor cost it its state.

use anyhow::Result;
use kstreams::kafka::{TopicSpec, create_topics};
use rdkafka::admin::AdminOptions;
use rdkafka::producer::{BaseRecord, Producer};
use rdkafka::{Offset, TopicPartitionList};
use rtd_e2e::wait_until;

use super::state::{counting, write_keys};
use super::{App, TIMEOUT, catch_up};

fn app(name: &str) -> Result<App> {
    let mut app = App::new(name, &[])?;
    app.0.partitions = 1;
    app.create("in", 1).map(|()| app)
}

/// Counts the input so far, and returns the count of the first key and the records restored.
fn count(app: &App, state: &str) -> Result<(Option<i64>, u64)> {
    let (topology, counts) = counting(app, kstreams::serdes::Utf8)?;
    let streams = app.start(&topology, &app.config(state))?;
    catch_up(&streams)?;
    let handle = streams.handle();
    let first = handle.get(&counts, "key-0000".into())?;
    streams.close()?;
    Ok((first, handle.metrics().restored_records))
}

#[test]
fn input_that_was_deleted_unread_stops_the_job_or_is_counted() -> Result<()> {
    let app = app("expired")?;
    write_keys(&app, 0..10)?;
    count(&app, "state")?;
    write_keys(&app, 0..10)?;
    write_keys(&app, 0..10)?;
    let mut expired = TopicPartitionList::new();
    expired.add_partition_offset(&app.topic("in"), 0, Offset::Offset(20))?;
    futures_executor::block_on(app.admin()?.delete_records(&expired, &AdminOptions::new()))?;

    let ((topology, counts), mut config) =
        (counting(&app, kstreams::serdes::Utf8)?, app.config("state"));
    let refusal = app.refusal(&topology, &config)?;
    assert!(refusal.contains("-in-0 lost the offsets 10 to 19"), "{refusal}");
    config.skip_lost_input = true;
    let streams = app.start(&topology, &config)?;
    catch_up(&streams)?;
    assert_eq!(streams.handle().get(&counts, "key-0000".into())?, Some(2));
    assert_eq!(streams.handle().metrics().lost_input, 10);
    Ok(())
}

#[test]
fn a_compacted_changelog_that_ends_in_no_record_keeps_saved_state_and_restores_the_rest()
-> Result<()> {
    let app = app("compacted")?;
    let changelog = app.topic("counts-changelog");
    let spec = TopicSpec::new(&changelog, 1).set("cleanup.policy", "compact");
    let spec = spec.set("segment.ms", "1").set("min.cleanable.dirty.ratio", "0");
    create_topics(&app.0.servers.connection()?, &[spec.set("delete.retention.ms", "0")])?;
    for state in ["old", "new", "new", "new"] {
        write_keys(&app, 0..10)?;
        count(&app, state)?;
    }

    let zombie = app.transaction()?;
    let wrong = BaseRecord::to(&changelog).key("key-0000").payload(&[9; 8]);
    zombie.send(wrong).map_err(|(error, _)| error)?;
    zombie.flush(TIMEOUT)?;
    zombie.abort_transaction(TIMEOUT)?;
    wait_until("the changelog is compacted", || {
        Ok(app.0.committed_records(&changelog)?.len() == 10)
    })?;

    // The offset that "old" has saved is in the part that compaction has emptied.
    let kept = app.0.path("old").join(&app.0.name).join("0_0/kept");
    std::fs::write(&kept, "")?;
    assert_eq!(count(&app, "old")?, (Some(4), 10));
    assert!(kept.exists(), "the saved state was wiped");
    assert_eq!(count(&app, "empty")?, (Some(4), 10));
    Ok(())
}
