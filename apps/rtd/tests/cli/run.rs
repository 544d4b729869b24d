//! `rtd run`, embedded.

use std::io::{BufRead, BufReader, Read};
use std::process::Stdio;

use super::*;

fn replay(home: &Path, flags: &[&str]) -> Vec<u8> {
    let output = rtd(home).args(["run", "--poll-interval=0"]).args(flags).output().unwrap();
    assert!(output.status.success(), "{}", text(&output.stderr));
    output.stdout
}

#[test]
fn a_replay_ends_with_its_totals_and_can_be_repeated() {
    let home = tempfile::tempdir().unwrap();
    for step in 0..3 {
        write_snapshot(&home.path().join(format!("day/{step}")), 30 * u64::from(step), step);
    }
    for _ in 0..2 {
        let shown = replay(home.path(), &["--feed-url=day"]);
        assert_eq!(
            (figure(&shown, "records"), figure(&shown, "average speed")),
            (Some(3.0), Some(16.19))
        );
    }
}

#[test]
fn state_in_a_named_folder_survives_a_restart() {
    let home = tempfile::tempdir().unwrap();
    let run = |second, steps| {
        write_snapshot(&home.path().join("feed"), second, steps);
        figure(&replay(home.path(), &["--feed-url=feed", "--state-dir=state"]), "measured")
    };
    assert_eq!([run(0, 0), run(30, 1)], [None, Some(1.0)]);
}

#[test]
fn a_replay_that_kept_state_refuses_says_so_and_fails() {
    let home = tempfile::tempdir().unwrap();
    for step in 0..5 {
        write_snapshot(&home.path().join(format!("day/{step}")), 30 * u64::from(step), step);
    }
    let flags = ["run", "--poll-interval=0", "--feed-url=day", "--state-dir=state"];
    let [first, second] = [(); 2].map(|()| rtd(home.path()).args(flags).output().unwrap());
    assert_eq!((first.status.code(), second.status.code()), (Some(0), Some(1)));
    assert!(text(&second.stderr).contains("refused: 4 of 4 new reports are older"));
}

#[test]
fn a_replay_ends_without_the_analytics_too() {
    let home = tempfile::tempdir().unwrap();
    write_snapshot(&home.path().join("feed"), 0, 0);
    let shown = replay(home.path(), &["--feed-url=feed", "--analytics=false"]);
    assert_eq!(figure(&shown, "records"), Some(1.0));
}

#[test]
fn a_backfill_says_that_it_needs_a_sink() {
    let home = tempfile::tempdir().unwrap();
    let output = rtd(home.path()).args(["backfill", "day"]).output().unwrap();
    assert!(!output.status.success() && text(&output.stderr).contains("ELASTICSEARCH_URL"));
}

#[test]
fn a_simulation_shows_speeds_without_waiting_for_a_poll_and_stops_on_a_signal() {
    let home = tempfile::tempdir().unwrap();
    let mut command = rtd(home.path());
    command
        .args(["run", "--simulate", "--simulate-vehicles=40"])
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    let mut child = command.spawn().unwrap();
    let mut shown = BufReader::new(child.stdout.take().unwrap());
    let opening: Vec<_> = shown.by_ref().lines().take(7).map(Result::unwrap).collect();

    Command::new("sh").args(["-c", &format!("kill -TERM {}", child.id())]).status().unwrap();
    let mut summary = Vec::new();
    shown.read_to_end(&mut summary).unwrap();
    assert!(child.wait().unwrap().success());

    assert!(opening[0].contains("SIMULATED") && opening[6].contains("measured"), "{opening:#?}");
    assert!(opening[3].starts_with("map   http://127.0.0.1:"), "{opening:#?}");
    assert_eq!(
        figure(&summary, "entities"),
        figure(&summary, "snapshots").map(|polls| polls * 40.0)
    );
    assert!(figure(&summary, "average speed").is_some_and(|mph| mph > 0.0));
    assert_eq!(std::fs::read_dir(home.path()).unwrap().count(), 0, "the state is left behind");
}
