//! Input that stops `rtd-stream`, and the settings that let it go on.

use anyhow::Result;
use kstreams::{RawRecord, now_millis};
use rdkafka::admin::{AdminClient, AdminOptions};
use rdkafka::client::DefaultClientContext;
use rdkafka::{Offset, TopicPartitionList};
use rtd_e2e::{Pipeline, Process, wait_until};

fn one_partition(name: &str) -> Result<Pipeline> {
    let mut pipeline = Pipeline::new(name)?;
    pipeline.partitions = 1;
    pipeline.create_topics().map(|()| pipeline)
}

/// The job names `setting` as it stops. With `value` for it, it goes on and counts `metric`.
/// `count` is told how much the stopped job had committed.
fn stop_and_go_on(
    pipeline: &Pipeline,
    (setting, value): (&str, &str),
    (metric, count): (&str, fn(i64) -> i64),
) -> Result<()> {
    let mut job = Process::spawn(&mut pipeline.command("rtd-stream")?)?;
    assert!(!job.wait()?.success() && job.log()?.to_uppercase().contains(setting));
    let count = count(pipeline.offsets(&pipeline.positions)?.consumed()?) as f64;

    let mut job = Process::spawn(pipeline.command("rtd-stream")?.env(setting, value))?;
    pipeline.wait_for(&mut job)?;
    wait_until("the metric has its count", || Ok(job.metric(metric)? == count))?;
    job.stop()
}

#[test]
fn a_topic_of_another_format_stops_the_job_unless_it_may_be_refused() -> Result<()> {
    let pipeline = one_partition("stops-format")?;
    pipeline.write_positions(&vec![RawRecord::new("", "bus", "{}", now_millis()); 150])?;
    let metric = r#"rtd_stream_reports_total{outcome="undecodable"}"#;
    stop_and_go_on(&pipeline, ("MAX_REFUSED_IN_A_ROW", "0"), (metric, |done| 150 - done))?;
    assert_eq!(pipeline.committed_records(&pipeline.rejected)?.len(), 150);
    Ok(())
}

#[test]
fn input_that_was_deleted_unread_stops_the_job_unless_it_may_be_skipped() -> Result<()> {
    let pipeline = one_partition("stops-lost")?;
    pipeline.write_simulated(10, 10)?;
    pipeline.run_job()?;
    pipeline.write_simulated(10, 20)?;
    let admin: AdminClient<DefaultClientContext> =
        pipeline.servers.connection()?.client_config().create()?;
    let mut expired = TopicPartitionList::new();
    expired.add_partition_offset(&pipeline.positions, 0, Offset::Offset(17))?;
    futures_executor::block_on(admin.delete_records(&expired, &AdminOptions::new()))?;

    stop_and_go_on(&pipeline, ("SKIP_LOST_INPUT", "true"), ("rtd_stream_lost_input_total", |_| 7))
}
