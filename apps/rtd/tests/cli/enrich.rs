//! `rtd enrich`.

use std::process::Stdio;

use super::*;

#[test]
fn a_bad_file_is_named_and_costs_nothing_else() {
    let home = tempfile::tempdir().unwrap();
    for (name, second, steps) in
        [("day/1", 0, 0), ("day/3", 30, 1), ("day/4", 30, 1), ("last", 90, 2)]
    {
        write_snapshot(&home.path().join(name), second, steps);
    }
    std::fs::write(home.path().join("day/2"), "<html>").unwrap();

    let output = rtd(home.path()).args(["enrich", "day", "missing", "last"]).output().unwrap();

    let messages = text(&output.stderr);
    assert_eq!(output.status.code(), Some(1));
    assert!(
        messages.contains("error: day/2: it is an HTML") && messages.contains("error: missing: "),
        "{messages}"
    );
    let speeds: Vec<_> =
        records(&output).iter().map(|record| record["milesPerHour"].as_f64()).collect();
    assert_eq!(
        speeds.iter().map(|mph| mph.map(f64::round)).collect::<Vec<_>>(),
        [None, Some(16.0), Some(8.0)]
    );
    // 434.4 m in 90 s. The mean of the two speeds would be 12.15.
    for (label, expected) in
        [("entities", 8.0), ("repeat", 1.0), ("not-a-vehicle", 4.0), ("average speed", 10.8)]
    {
        assert_eq!(figure(&output.stderr, label), Some(expected), "{messages}");
    }
    assert_eq!(std::fs::read_dir(home.path()).unwrap().count(), 2, "the state is left behind");
}

#[test]
fn standard_input_gives_a_record_with_explicit_nulls() {
    let home = tempfile::tempdir().unwrap();
    write_snapshot(&home.path().join("feed"), 0, 0);
    let input = std::fs::File::open(home.path().join("feed")).unwrap();
    let output = rtd(home.path()).args(["enrich", "-"]).stdin(input).output().unwrap();
    assert!(output.status.success());
    let record = records(&output).remove(0);
    assert_eq!(record["location"], json!({"lon": -105.0, "lat": 39.75}));
    assert_eq!(
        (record.get("bearing"), &record["timestamp"]),
        (Some(&Value::Null), &json!(1_700_000_000_000u64))
    );
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let home = tempfile::tempdir().unwrap();
    write_snapshot(&home.path().join("feed"), 0, 0);
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output =
        rtd(home.path()).args(["enrich", "feed"]).stdout(Stdio::from(writer)).output().unwrap();
    assert!(output.status.success());
    // Another test's child may hold the pipe open for a moment, and then there is a summary.
    assert!(!text(&output.stderr).contains("error"), "{}", text(&output.stderr));
}

#[test]
fn a_rule_that_refuses_most_reports_is_named_with_its_setting() {
    for (seconds, steps, setting) in [(30, 12, "MAX_SPEED_MPH"), (301, 1, "MAX_GAP")] {
        let home = tempfile::tempdir().unwrap();
        for poll in 0..5 {
            let path = home.path().join(format!("day/{poll}"));
            write_snapshot(&path, seconds * u64::from(poll), steps * poll);
        }
        let messages = text(&rtd(home.path()).args(["enrich", "day"]).output().unwrap().stderr);
        let last = messages.lines().last().unwrap();
        assert!(last.starts_with("warning: 4 of 4 ") && last.contains(setting), "{messages}");
    }
}

#[test]
fn sources_in_any_order_are_one_feed_with_its_name() {
    let home = tempfile::tempdir().unwrap();
    for (name, second, steps) in [("a", 60, 2), ("b/c/d", 0, 0), ("e", 30, 1)] {
        write_snapshot(&home.path().join(name), second, steps);
    }
    let output =
        rtd(home.path()).args(["enrich", "--feed-name=n", "a", "b", "e"]).output().unwrap();
    let records = records(&output);
    let speeds: Vec<_> =
        records.iter().map(|it| it["milesPerHour"].as_f64().map(f64::round)).collect();
    assert_eq!(speeds, [None, Some(16.0), Some(16.0)]);
    assert!(records.iter().all(|record| record["feed"] == "n"));
    assert_eq!(figure(&output.stderr, "snapshots"), Some(3.0));
}

#[test]
fn each_feed_of_a_file_is_read_with_its_own_settings() {
    let home = tempfile::tempdir().unwrap();
    for poll in 0..2 {
        write_snapshot(&home.path().join(format!("day/{poll}")), 30 * u64::from(poll), poll);
    }
    let feed = |name, more| format!("[[feed]]\nname = '{name}'\nurl = 'day'\n{more}\n");
    let feeds = [feed("a", ""), feed("small", "max_size = '10B'"), feed("b", "")].concat();
    std::fs::write(home.path().join("feeds.toml"), feeds).unwrap();
    let enrich = |arguments: &[&str]| {
        rtd(home.path())
            .arg("enrich")
            .args(arguments)
            .env("FEEDS_FILE", "feeds.toml")
            .output()
            .unwrap()
    };
    let names = |output| records(output).iter().map(|it| it["feed"].clone()).collect::<Vec<_>>();

    let all = enrich(&[]);
    assert_eq!(names(&all), ["a", "a", "b", "b"]);
    assert!(text(&all.stderr).contains("error: feed small: day/0: it is larger"));
    assert_eq!(all.status.code(), Some(1));
    let one = enrich(&["--feed-name=b", "day/1"]);
    assert_eq!(names(&one), ["b"]);
    assert!(text(&enrich(&["day"]).stderr).contains("say with FEED_NAME"));
}

#[test]
fn out_writes_every_table_with_the_windows_that_were_still_open() {
    let home = tempfile::tempdir().unwrap();
    for poll in 0..3 {
        write_snapshot(&home.path().join(format!("day/{poll}")), 30 * u64::from(poll), poll);
    }
    let arguments = ["enrich", "day", "--out", "tables", "--format", "csv"];
    let output = rtd(home.path()).args(arguments).output().unwrap();
    assert!(output.status.success() && output.stdout.is_empty(), "{}", text(&output.stderr));
    let rows = |table: &str| {
        let csv = std::fs::read_to_string(home.path().join(format!("tables/{table}.csv")));
        csv.unwrap().lines().count() - 1
    };
    assert_eq!((rows("positions"), rows("events")), (3, 0));
    assert!(rows("cell_speeds") > 0);
    assert_eq!(std::fs::read_dir(home.path().join("tables")).unwrap().count(), 4);
}
