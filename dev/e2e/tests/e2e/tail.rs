//! `rtd tail` on a real broker.

use anyhow::Result;
use kstreams::RawRecord;
use rtd_e2e::{Pipeline, Process};
use rtd_model::BusPositionSpeed;
use serde_json::{Value, json};

fn lines(output: &str) -> Result<Vec<Value>> {
    output.lines().map(|line| Ok(line.parse()?)).collect()
}

fn tail(pipeline: &Pipeline, arguments: &[&str]) -> Result<Vec<Value>> {
    lines(&Process::run(pipeline.command("rtd")?.arg("tail").args(arguments))?)
}

fn junk(key: &str) -> RawRecord {
    RawRecord::new("", key, "junk", kstreams::now_millis())
}

#[test]
fn it_prints_the_jobs_output_and_rejections_and_ends() -> Result<()> {
    let mut pipeline = Pipeline::new("tail")?;
    pipeline.partitions = 1;
    pipeline.create_topics()?;
    pipeline.write_simulated(20, 100)?;
    pipeline.write_positions(&[junk("bad")])?;
    pipeline.run_job()?;

    let committed = pipeline.committed_values::<BusPositionSpeed>(&pipeline.enriched)?;
    let expected: Vec<_> = committed.iter().map(|record| json!(record)).collect();
    assert_eq!(tail(&pipeline, &["--to-end"])?, expected);
    assert_eq!(tail(&pipeline, &["-b", "-n", "3"])?, expected[..3]);

    let rejected = tail(&pipeline, &["-e", &pipeline.rejected])?.pop().unwrap_or_default();
    assert_eq!(rejected["reason"], "undecodable");
    assert_eq!(
        rejected["source"],
        json!({"topic": pipeline.positions, "partition": 0, "offset": 100})
    );
    Ok(())
}

#[test]
fn following_starts_at_the_next_record() -> Result<()> {
    let pipeline = Pipeline::new("tail")?;
    pipeline.create_topics()?;
    pipeline.write_positions(&[junk("earlier")])?;
    let arguments = ["tail", "--metadata", "-n", "1", &pipeline.positions];
    let mut follower = Process::spawn(pipeline.command("rtd")?.args(arguments))?;
    follower.wait_for_log("waiting for new records")?;
    pipeline.write_positions(&[junk("later")])?;
    follower.succeed()?;
    let line = lines(&follower.output()?)?.remove(0);
    assert_eq!((&line["key"], &line["value"]["base64"]), (&json!("later"), &json!("anVuaw==")));
    Ok(())
}
