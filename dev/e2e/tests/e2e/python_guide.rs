//! The program in `docs/python.md`, run as it is written there.

use std::process::Command;

use anyhow::{Context, Result};
use rtd_e2e::{Pipeline, Process, root, wait_until};
use rtd_model::BusPositionSpeed;

#[test]
fn the_guides_program_prints_each_committed_record_once() -> Result<()> {
    let guide = std::fs::read_to_string(root().join("docs/python.md"))?;
    let block = guide.split_once("```python\n").and_then(|(_, rest)| rest.split_once("```"));
    let pipeline = Pipeline::new("python-guide")?;
    std::fs::write(pipeline.path("buses.py"), block.context("the guide has no program")?.0)?;
    pipeline.create_topics()?;
    crate::elastic::write_aborted(&pipeline)?;
    pipeline.write_simulated(10, 40)?;
    pipeline.run_job()?;
    let line = |bus: &BusPositionSpeed| {
        let [hour, minute, second] = [(3600, 24), (60, 60), (1, 60)]
            .map(|(unit, count)| bus.timestamp / 1000 / unit % count);
        let route = bus.route_id.as_deref().unwrap_or("None");
        let speed = bus.miles_per_hour.map_or("unknown".into(), |mph| format!("{mph:.1} mph"));
        format!("{hour:02}:{minute:02}:{second:02} vehicle {} on route {route}: {speed}", bus.id)
    };
    let mut expected: Vec<_> =
        pipeline.committed_values(&pipeline.enriched)?.iter().map(line).collect();
    assert!(expected.iter().any(|line| line.ends_with("mph")));

    // Whatever a script starts in the background ignores Ctrl-C, and Python leaves it so.
    let mut command = Command::new("env");
    command.arg("--default-signal=INT").arg(root().join("x"));
    pipeline.configure(&mut command)?;
    let mut python = Process::spawn(command.arg("python").arg(pipeline.path("buses.py")))?;
    wait_until("every record is printed", || {
        python.ensure_running()?;
        Ok(python.output()?.matches('\n').count() >= expected.len())
    })?;
    python.interrupt()?;
    let mut printed: Vec<_> = python.output()?.lines().map(String::from).collect();
    printed.sort();
    expected.sort();
    assert_eq!(printed, expected);
    Ok(())
}
