use std::io::{BufRead, BufReader};
use std::net::TcpListener;

use super::*;
use crate::timetable::supplier::MOST_READINGS;

/// The versions that each snapshot of a run names.
fn run(flags: &[&str], feeds: &FeedsSettings) -> Vec<Vec<String>> {
    let mut named = Vec::new();
    let feeds = Feeds::open(&test_settings(flags), feeds, &Monitor::new()).unwrap();
    let publish = |snapshots: &[Snapshot]| {
        named.extend(snapshots.iter().filter(|it| !it.is_end).map(|it| it.timetables.clone()));
        Ok(())
    };
    feeds.run(&Shutdown::new(), publish).unwrap();
    named
}

#[test]
fn a_simulation_brings_its_timetable_unless_that_is_turned_off() {
    let flags = ["--simulate", "--simulate-vehicles=2", "--simulate-snapshots=2"];
    let zip = crate::Simulator::new(2, 1, Duration::from_secs(7)).timetable().unwrap();
    assert_eq!(run(&flags, &FeedsSettings::default()), [versions([&zip]), versions([&zip])]);
    let flags = [&flags[..], &["--gtfs-url=none"]].concat();
    assert!(run(&flags, &FeedsSettings::default()).concat().is_empty());
}

#[test]
fn many_replays_wait_for_their_own_timetables_which_are_read_a_few_at_a_time() {
    const FEEDS: usize = 2 * MOST_READINGS;
    let (folder, listener) = (tempfile::tempdir().unwrap(), TcpListener::bind("127.0.0.1:0"));
    let listener = listener.unwrap();
    let address = listener.local_addr().unwrap();
    std::fs::write(folder.path().join("feed.pb"), crate::decode::tests::sample(1)).unwrap();
    let entry = |n| {
        format!("[[feed]]\nname = 'f{n}'\nurl = 'feed.pb'\ngtfs_url = 'http://{address}/t{n}'\n")
    };
    let file = folder.path().join("feeds.toml");
    std::fs::write(&file, String::from_iter((0..FEEDS).map(entry))).unwrap();
    let server = std::thread::spawn(move || {
        for _ in 0..FEEDS / MOST_READINGS {
            listener.set_nonblocking(false).unwrap();
            let waiting: Vec<_> = listener.incoming().take(MOST_READINGS).flatten().collect();
            listener.set_nonblocking(true).unwrap();
            std::thread::sleep(Duration::from_millis(100));
            assert!(listener.accept().is_err());
            for mut stream in waiting {
                let lines = BufReader::new(&stream).lines().map(Result::unwrap);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let (Reply::Close(reply) | Reply::Hang(reply)) =
                    Reply::new("200 OK", &zip(&head[0]["GET /".len()..][..2]));
                stream.write_all(&reply).unwrap();
            }
        }
    });
    let feeds = FeedsSettings { feeds_file: Some(file), ..FeedsSettings::default() };
    let mut named = run(&["--poll-interval=0"], &feeds).concat();
    server.join().unwrap();
    let mut expected: Vec<_> = (0..FEEDS).map(|n| version_of(&zip(&format!("t{n}")))).collect();
    named.sort();
    expected.sort();
    assert_eq!(named, expected);

    let shared = Feeds::open(&test_settings(&["--gtfs-url=a.zip"]), &feeds, &Monitor::new());
    assert!(shared.err().unwrap().to_string().contains("GTFS_URL and FEEDS_FILE"));
}
