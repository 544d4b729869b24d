//! After ten SIGKILLs, the archive equals an undisturbed run's.

use super::*;

const KILLS: u32 = 10;

fn assert_every_table_has_rows(rows: &BTreeMap<String, usize>) {
    let kept = rtd_model::Table::ALL.into_iter().filter(|it| it.name != "predictions");
    assert!(kept.into_iter().all(|table| rows.contains_key(table.name)), "{rows:?}");
}

#[test]
fn embedded() -> Result<()> {
    let home = Home::new(200)?;
    Process::run(&mut home.rtd(&["run", "--archive-dir=calm", "--state-dir=calm-state"])?)?;
    for life in 0..KILLS {
        // Every other life dies with all of its rows in the journal.
        let interval = if life % 2 == 0 { "30ms" } else { "1h" };
        let mut run = home.rtd(&["run", "--archive-dir=killed", "--poll-interval=100ms"])?;
        let mut run = Process::spawn(run.env("ARCHIVE_INTERVAL", interval))?;
        wait_until(
            "it has come further",
            || Ok(run.metric(ARCHIVED)? > f64::from(60 + 10 * life)),
        )?;
        run.kill()?;
    }
    Process::run(&mut home.rtd(&["run", "--archive-dir=killed"])?)?;

    assert_every_table_has_rows(&home.same("calm", "killed")?);
    assert!(home.most_files("killed")? <= 3);
    Ok(())
}

#[test]
fn on_kafka() -> Result<()> {
    let (home, pipeline) = (Home::new(200)?, Pipeline::new("archive-kills")?);
    let mut run = home.rtd(&["run", "--archive-dir=calm", "--feed-url=captures"])?;
    pipeline.configure(&mut run)?;
    let mut run = Process::spawn(run.env("POLL_INTERVAL", "150ms"))?;
    let sink = |interval| {
        let mut command = pipeline.command("archive-sink")?;
        command.env("APPLICATION_ID", format!("{}-other", pipeline.name));
        command.env("ARCHIVE_DIR", home.path("killed")).env("ARCHIVE_INTERVAL", interval);
        // With a name of its own, it need not wait until the dead member is missed.
        Process::spawn(command.env("KAFKA_PROPERTIES", "group.instance.id=only"))
    };
    for life in 0..KILLS {
        let mut sink = sink(if life % 2 == 0 { "30ms" } else { "1h" })?;
        wait_until("it has come further", || {
            let is_over = run.ensure_running().is_err() && sink.get("/health")?.0 == 200;
            Ok(is_over || sink.metric(ARCHIVED)? > f64::from(300 + 50 * life))
        })?;
        sink.kill()?;
    }
    run.succeed()?;

    let mut last = sink("1h")?;
    for table in rtd_model::Table::ALL.into_iter().filter(|it| it.name != "predictions") {
        let group = format!("{}-other-archive", pipeline.name);
        let topic = rtd_e2e::Offsets::new(
            &pipeline.servers.connection()?,
            &table.topic(&pipeline.enriched),
            &group,
        )?;
        wait_until("the sink has caught up", || Ok(topic.consumed()? >= topic.end()?))?;
    }
    last.stop()?;
    assert_every_table_has_rows(&home.same("calm", "killed")?);
    Ok(())
}
