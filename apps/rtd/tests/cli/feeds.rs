//! `rtd run` with named feeds.

use rtd_service::settings::FeedEntry;

use super::*;

/// Replays the feeds of `file`, which is written beside the captures `day` and `night`.
fn replay(file: &str, flags: &[&str]) -> Output {
    let home = tempfile::tempdir().unwrap();
    let folder = home.path().join("agencies");
    for step in 0..3 {
        write_snapshot(&folder.join(format!("day/{step}")), 30 * u64::from(step), step);
        write_snapshot(&folder.join(format!("night/{step}")), 60 * u64::from(step), step);
    }
    std::fs::write(folder.join("feeds.toml"), file).unwrap();
    let mut command = rtd(home.path());
    command.env_remove("FEED_URL").env("FEEDS_FILE", "agencies/feeds.toml").env("PART", "night");
    command.args(["run", "--poll-interval=0"]).args(flags).output().unwrap()
}

const TWO: &str = "[[feed]]\nname = 'a'\nurl = 'day'\n[[feed]]\nname = 'bc'\nurl = '${PART}'\n";

fn has_line(output: &Output, words: &[&str]) -> bool {
    let is_match =
        |line: &str| line.starts_with(words[0]) && words.iter().all(|it| line.contains(it));
    text(&output.stdout).lines().any(is_match)
}

#[test]
fn every_key_of_the_file_is_a_setting() {
    let home = tempfile::tempdir().unwrap();
    let help = text(&rtd(home.path()).args(["run", "--help"]).output().unwrap().stdout);
    let is_flag = |flag: &&str| help.split_whitespace().any(|word| word == format!("--{flag}"));
    assert_eq!(Vec::from_iter(FeedEntry::flags().filter(|flag| !is_flag(flag))), [""; 0]);
    assert!(help.contains("gtfs-realtime-license-agreement"));
}

#[test]
fn each_feed_has_its_own_lines_and_its_own_speed() {
    let output = replay(TWO, &["--units=metric"]);
    assert!(output.status.success(), "{output:?}");
    for line in [
        ["a   3/3  2023-11-14 22:14:20 UTC", "km/h"],
        ["bc  3/3  2023-11-14 22:15:20 UTC", "km/h"],
        ["feed a ", "3 records  26.1 km/h"],
        ["feed bc", "3 records  13.0 km/h"],
    ] {
        assert!(has_line(&output, &line), "{}", text(&output.stdout));
    }
}

#[test]
fn many_feeds_share_a_line() {
    let entry = |number| format!("[[feed]]\nname = 'f{number}'\nurl = 'day'\n");
    let output = replay(&String::from_iter((0..40).map(entry)), &[]);
    assert_eq!(figure(&output.stdout, "records"), Some(120.0));
    assert!(has_line(&output, &["  40 of 40 feeds are healthy"]), "{output:?}");
    assert!(!text(&output.stdout).contains("f39"));
}

#[test]
fn a_source_that_is_missing_stops_no_other_and_fails_the_run_at_its_end() {
    let output = replay(&format!("[[feed]]\nname = 'lost'\nurl = 'nowhere'\n{TWO}"), &[]);
    assert_eq!((figure(&output.stdout, "records"), output.status.code()), (Some(6.0), Some(1)));
    assert!(text(&output.stderr).contains("error: feed lost: "), "{output:?}");
}

#[test]
fn a_name_picks_one_feed_of_the_file_and_an_address_beside_it_is_refused() {
    let output = replay(TWO, &["--feed-name=bc"]);
    assert_eq!(figure(&output.stdout, "average speed"), Some(8.1));
    assert!(has_line(&output, &["bc  3/3"]), "{output:?}");
    let error = text(&replay(TWO, &["--feed-url=agencies/day"]).stderr);
    assert!(error.contains("FEED_URL and FEEDS_FILE are both set"), "{error}");
}
