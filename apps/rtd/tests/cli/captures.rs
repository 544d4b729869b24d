//! Real agencies' captures. `SHARED_DATA` names the folder that holds `gtfs-rt/`.

use super::*;

fn data() -> std::path::PathBuf {
    std::path::absolute(std::env::var_os("SHARED_DATA").expect("SHARED_DATA is set")).unwrap()
}

fn enrich(source: &str) -> Output {
    let home = tempfile::tempdir().unwrap();
    let output = rtd(home.path()).arg("enrich").arg(data().join(source)).output().unwrap();
    assert!(output.status.success(), "{}", text(&output.stderr));
    output
}

fn speeds(records: &[Value]) -> Vec<f64> {
    records.iter().filter_map(|record| record["milesPerHour"].as_f64()).collect()
}

#[test]
#[ignore = "needs SHARED_DATA"]
fn real_buses_have_next_to_no_impossible_speeds() {
    let denver = speeds(&records(&enrich("gtfs-rt/rtd-denver/sequence-30s")));
    let over = |limit| denver.iter().filter(|mph| **mph > limit).count();
    assert!(over(80.0) <= 20 && over(100.0) <= 5);
    let mut boston = records(&enrich("gtfs-rt/mbta/sequence-5s"));
    boston.retain(|record| record["id"].as_str().unwrap().starts_with('y'));
    assert!(boston.len() > 10_000 && speeds(&boston).iter().all(|mph| *mph <= 80.0));
}

#[test]
#[ignore = "needs SHARED_DATA"]
fn few_speeds_are_withheld_and_fleet_averages_hold() {
    // What release 0.1.0 gave, which withheld none.
    for (source, all_speeds, average_mph) in
        [("rtd-denver/sequence-30s", 55_377.0, 14.56), ("mbta/sequence-5s", 24_612.0, 12.93)]
    {
        let summary = enrich(&format!("gtfs-rt/{source}")).stderr;
        let [kept, average] =
            ["with a speed", "average speed"].map(|it| figure(&summary, it).unwrap());
        assert!(
            kept >= 0.97 * all_speeds && (average / average_mph - 1.0).abs() < 0.01,
            "{source}"
        );
    }
}

#[test]
#[ignore = "needs SHARED_DATA"]
fn odd_feeds_give_the_true_speed_or_name_the_cause() {
    for (name, count, mph, warning) in [
        ("bad-first-fix", 15, 19.0..21.0, None),
        ("short-leg-spike", 4, 10.0..35.0, None),
        ("header-time-only", 4, 29.0..31.0, None),
        ("shared-id", 24, 19.0..21.0, Some("\"bus1\"")),
        ("entity-id-is-row-number", 10, 9.0..11.0, None),
        ("header-behind", 3, 19.0..21.0, None),
        ("microseconds", 3, 19.0..21.0, None),
        ("clock-set-back", 6, 19.0..21.0, Some("clock has gone back")),
        ("high-speed-rail", 3, 0.0..0.0, Some("MAX_SPEED_MPH")),
        ("five-minute-feed", 5, 19.0..21.0, Some("MAX_GAP")),
        ("unpadded-names", 30, 19.0..21.0, None),
        ("nested-by-date", 3, 19.0..21.0, None),
        ("zip-of-snapshots", 3, 19.0..21.0, None),
        ("json-lines", 3, 19.0..21.0, None),
        ("length-delimited", 3, 19.0..21.0, None),
        ("bzip2", 2, 19.0..21.0, None),
        ("concatenated-no-vehicle-time", 3, 19.0..21.0, None),
        ("json-envelope", 2, 19.0..21.0, None),
        ("json-bare-array", 2, 19.0..21.0, None),
        ("json-pascal-case", 2, 19.0..21.0, None),
        ("json-long-timestamp", 2, 19.0..21.0, None),
        ("json-iso-timestamp", 2, 19.0..21.0, None),
        ("json-utf16", 2, 19.0..21.0, None),
        ("json-entities-key", 2, 19.0..21.0, None),
        ("json-nan", 2, 19.0..21.0, None),
    ] {
        let output = enrich(&format!("odd-feeds/{name}"));
        let (records, messages) = (records(&output), text(&output.stderr));
        let speeds = speeds(&records);
        assert_eq!((records.len(), speeds.is_empty()), (count, mph.is_empty()), "{name}");
        assert!(speeds.iter().all(|speed| mph.contains(speed)), "{name}: {speeds:?}");
        let found = messages.lines().find(|line| line.starts_with("warning"));
        assert_eq!(found.is_some(), warning.is_some(), "{messages}");
        assert!(found.unwrap_or_default().contains(warning.unwrap_or_default()), "{messages}");
    }
}

#[test]
#[ignore = "needs SHARED_DATA"]
fn enrich_gives_the_known_counts_and_speeds() {
    for (source, count, with_speed, mean_mph, average_mph) in [
        ("mbta/sequence-30s", 35_283, 34_674, Some("13.37"), Some(12.02)),
        ("mbta/sequence-5s", 25_057, 24_197, Some("16.22"), Some(12.90)),
        ("mbta/rail-sequence-30s", 6_628, 6_458, Some("13.09"), Some(10.56)),
        ("get-bakersfield/sequence-30s", 40_529, 40_455, Some("11.53"), Some(11.97)),
        ("rtd-denver/20251111T173302Z.pb", 402, 0, None, None),
    ] {
        let output = enrich(&format!("gtfs-rt/{source}"));
        let records = records(&output);
        let speeds = speeds(&records);
        let mean = (!speeds.is_empty())
            .then(|| format!("{:.2}", speeds.iter().sum::<f64>() / speeds.len() as f64));
        assert_eq!(
            (records.len(), speeds.len(), mean.as_deref()),
            (count, with_speed, mean_mph),
            "{source}"
        );
        assert_eq!(figure(&output.stderr, "average speed"), average_mph, "{source}");
    }
}

#[test]
#[ignore = "needs SHARED_DATA"]
fn a_released_state_folder_is_gone_on_from() {
    let home = tempfile::tempdir().unwrap();
    let state = data().join("released/0d70208/embedded-state.tar.gz");
    let mut untar = Command::new("tar");
    assert!(untar.arg("-xzf").arg(state).current_dir(&home).status().unwrap().success());
    let files = std::fs::read_dir(data().join("gtfs-rt/mbta/sequence-30s")).unwrap();
    let mut files: Vec<_> = files.map(|file| file.unwrap().path()).collect();
    files.sort();
    std::fs::create_dir(home.path().join("next")).unwrap();
    for file in &files[40..44] {
        std::fs::copy(file, home.path().join("next").join(file.file_name().unwrap())).unwrap();
    }
    let flags = ["--feed-url=next", "--poll-interval=0", "--state-dir=.", "--forget-after=87600h"];
    let shown = rtd(home.path()).arg("run").args(flags).output().unwrap().stdout;
    assert_eq!(
        ["first-sighting", "measured"].map(|it| figure(&shown, it)),
        [4.0, 1220.0].map(Some)
    );
}
