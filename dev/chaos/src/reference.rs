//! Runs the job again, without faults, on a copy of the input.

use anyhow::Result;
use kstreams::RawRecord;
use kstreams::kafka::{TopicSpec, Writer, create_topics};
use rtd_e2e::Pipeline;
use rtd_model::topics;

use crate::cluster;
use crate::stage::Stage;
use crate::trial::Site;

/// Returns when the job has committed its input, and all that follows from it.
pub fn await_output(pipeline: &Pipeline, mut check: impl FnMut() -> Result<()>) -> Result<()> {
    let mut await_consumed = |topic: &str| {
        cluster::await_end(&pipeline.offsets(topic)?, &format!("the job, in {topic},"), &mut check)
    };
    await_consumed(&pipeline.positions)?;
    await_consumed(&topics::progress(&pipeline.positions))?;
    let cluster = cluster::metadata(pipeline)?;
    let names = cluster.topics().iter().map(|topic| topic.name());
    names
        .filter(|name| name.starts_with(&pipeline.name) && name.ends_with("-repartition"))
        .try_for_each(await_consumed)
}

/// Releases differ in their rules. So after an upgrade, the old one reads up to the same offsets.
pub fn run(site: Site<'_>, upgraded_at: Option<&[i64]>) -> Result<Pipeline> {
    let disturbed = site.pipeline;
    let mut pipeline = Pipeline::on(disturbed.servers.clone(), "undisturbed")?;
    pipeline.partitions = disturbed.partitions;
    pipeline.create_topics()?;
    let (progress, timetables) =
        (topics::progress(&pipeline.positions), topics::timetables(&pipeline.positions));
    let specs = [TopicSpec::new(&progress, pipeline.partitions), TopicSpec::new(&timetables, 1)];
    let connection = pipeline.servers.connection()?;
    create_topics(&connection, &specs)?;
    let start_job =
        |old| Stage::start(pipeline.command("rtd-stream")?, old, site.logs.join("undisturbed.log"));
    let finish = |job: &mut Stage| {
        await_output(&pipeline, || job.process.ensure_running())?;
        job.process.stop()
    };

    let is_old =
        |it: &RawRecord| upgraded_at.is_some_and(|at| it.offset < at[it.partition as usize]);
    let positions = disturbed.committed_records(&disturbed.positions)?;
    let (old, new): (Vec<_>, _) = positions.into_iter().partition(is_old);
    if let Some(began) = old.iter().map(|it| it.timestamp).min() {
        pipeline.write_positions(&old)?;
        // That release would take the time since then for a silence of every vehicle.
        let seconds = (began - kstreams::now_millis()) / 1000;
        start_job(site.old("rtd-stream"))?.with_clock_off_by(seconds, finish)?;
    }
    pipeline.write_positions(&new)?;
    let mut writer = Writer::new(&connection)?;
    // Every partition has every mark, so those of one will do.
    for (from, to) in [
        (topics::progress(&disturbed.positions), progress),
        (topics::timetables(&disturbed.positions), timetables),
    ] {
        for record in disturbed.committed_records(&from)?.into_iter().filter(|it| it.partition == 0)
        {
            writer.send_to_all(&RawRecord { topic: to.clone(), ..record })?;
        }
    }
    writer.flush()?;
    finish(&mut start_job(None)?)?;
    Ok(pipeline)
}
