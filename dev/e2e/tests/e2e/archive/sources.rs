//! Backfills, and history that is processed again.

use serde_json::Value;

use super::*;

fn feeds_file(home: &Home) -> Result<()> {
    let feed =
        |name| format!("[[feed]]\nname = '{name}'\nurl = 'captures'\ngtfs_url = 'gtfs.zip'\n");
    Ok(fs::write(home.path("feeds.toml"), [feed("a"), feed("b")].concat())?)
}

fn with_feeds(home: &Home, arguments: &[&str]) -> Result<String> {
    let mut command = home.rtd(arguments)?;
    Process::run(
        command.env_remove("FEED_URL").env_remove("GTFS_URL").env("FEEDS_FILE", "feeds.toml"),
    )
}

#[test]
fn a_backfill_in_parts_or_repeated_gives_the_tables_of_enrich() -> Result<()> {
    let home = Home::new(100)?;
    Process::run(&mut home.rtd(&["enrich", "captures", "--out=out"])?)?;
    for polls in [0..40, 40..100] {
        let mut backfill = home.rtd(&["backfill", "--archive-dir=archive"])?;
        Process::run(backfill.args(polls.map(|poll| format!("captures/{poll:04}.json"))))?;
    }
    let rows = home.same("out", "archive")?;
    Process::run(&mut home.rtd(&["backfill", "--archive-dir=archive", "captures"])?)?;
    assert_eq!(home.same("out", "archive")?, rows);
    assert!(rows["stop_visits"] > 100, "{rows:?}");
    Ok(())
}

#[test]
fn a_feed_that_is_repeated_starts_afresh_after_one_that_goes_on() -> Result<()> {
    let home = Home::new(20)?;
    feeds_file(&home)?;
    with_feeds(&home, &["enrich", "--out=out"])?;
    with_feeds(&home, &["backfill", "--archive-dir=earlier", "--feed-name=b"])?;
    with_feeds(&home, &["backfill", "--archive-dir=archive"])?;
    assert!(home.same("out", "archive")?["positions"] > 500);
    Ok(())
}

#[test]
fn history_gives_the_same_positions_under_the_same_rules_and_others_under_new_ones() -> Result<()> {
    let home = Home::new(100)?;
    feeds_file(&home)?;
    // One vehicle jumps 3 km for good, so that a report is refused and the next starts afresh.
    for poll in 50..100 {
        let path = home.path(&format!("captures/{poll:04}.json"));
        let mut message: Value = serde_json::from_slice(&fs::read(&path)?)?;
        let entities = message["entity"].as_array_mut().unwrap().iter_mut();
        for entity in entities.filter(|it| it["vehicle"]["vehicle"]["id"] == "sim-5") {
            let latitude = &mut entity["vehicle"]["position"]["latitude"];
            *latitude = json!(latitude.as_f64().unwrap() + 0.027);
        }
        fs::write(path, message.to_string())?;
    }
    let sorted = |arguments: &[&str]| {
        let mut lines = Vec::from_iter(with_feeds(&home, arguments)?.lines().map(String::from));
        lines.sort();
        anyhow::Ok(lines)
    };
    let expected = sorted(&["enrich"])?;
    with_feeds(&home, &["backfill", "--archive-dir=archive"])?;
    with_feeds(&home, &["enrich", "--out=csv", "--format=csv"])?;
    with_feeds(&home, &["enrich", "--out=parquet"])?;

    for sources in [
        &["archive"][..],
        &["csv"],
        &["parquet/positions.parquet"],
        &["archive/positions", "parquet"],
    ] {
        let found = sorted(&[&["enrich"], sources].concat())?;
        let difference = found.iter().zip(&expected).find(|(found, expected)| found != expected);
        assert_eq!((found.len(), difference), (expected.len(), None), "{sources:?}");
    }
    assert_eq!(sorted(&["enrich", "archive", "--feed-name=b"])?.len() * 2, expected.len());
    let unmeasured = sorted(&["enrich", "archive", "--max-gap=1s"])?;
    assert_eq!(unmeasured.len(), expected.len());
    assert!(unmeasured.iter().all(|line| line.contains(r#""milesPerHour":null"#)));
    Ok(())
}

#[test]
fn history_that_is_processed_again_gives_the_same_alarms_and_every_other_table() -> Result<()> {
    let home = Home::new(100)?;
    // A vehicle in mid-trip is not heard again, and its alarm is dated by the poll.
    for poll in 30..100 {
        let path = home.path(&format!("captures/{poll:04}.json"));
        let mut message: Value = serde_json::from_slice(&fs::read(&path)?)?;
        let is_silent =
            |it: &Value| ["sim-2", "sim-5"].iter().any(|id| it["vehicle"]["vehicle"]["id"] == *id);
        message["entity"].as_array_mut().unwrap().retain(|it| !is_silent(it));
        fs::write(path, message.to_string())?;
    }
    Process::run(&mut home.rtd(&["enrich", "captures", "--out=first"])?)?;
    Process::run(&mut home.rtd(&["enrich", "first", "--out=again"])?)?;
    assert!(home.same("first", "again")?["events"] > 0);
    Ok(())
}
