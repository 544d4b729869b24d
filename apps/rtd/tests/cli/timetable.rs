//! `GTFS_URL` in runs over files.

use super::*;

/// Two snapshots in `day`, and in `gtfs` a timetable for their date with one bad row.
fn home() -> tempfile::TempDir {
    let home = tempfile::tempdir().unwrap();
    write_snapshot(&home.path().join("day/1.json"), 0, 0);
    write_snapshot(&home.path().join("day/2.json"), 30, 1);
    std::fs::create_dir(home.path().join("gtfs")).unwrap();
    for (name, rows) in [
        ("agency.txt", "agency_name,agency_timezone\nBuses,UTC"),
        ("calendar_dates.txt", "service_id,date,exception_type\nday,20231114,1"),
        ("routes.txt", "route_id,route_type\n1,3"),
        ("stops.txt", "stop_id,stop_lat,stop_lon\na,40,-105\nb,40.01,-105"),
        ("trips.txt", "route_id,service_id,trip_id\n1,day,t"),
        (
            "stop_times.txt",
            "trip_id,arrival_time,departure_time,stop_id,stop_sequence\n\
             t,8:00:00,8:00:00,a,1\nt,8:05:00,8:05:00,b,2\nt,8:09:00,8:09:00,nowhere,3",
        ),
    ] {
        std::fs::write(home.path().join("gtfs").join(name), rows).unwrap();
    }
    home
}

#[test]
fn enrich_takes_the_timetable_from_a_flag_or_the_feeds_file_and_names_bad_rows() {
    let home = home();
    let file = "[[feed]]\nname = 'a'\nurl = 'day'\ngtfs_url = 'gtfs'";
    std::fs::write(home.path().join("feeds.toml"), file).unwrap();
    for flags in [
        &["day", "--gtfs-url=gtfs"][..],
        &["--feeds-file=feeds.toml"],
        &["day", "--feeds-file=feeds.toml", "--feed-name=a"],
    ] {
        let output = rtd(home.path()).arg("enrich").args(flags).output().unwrap();
        let (log, records) = (text(&output.stderr), records(&output));
        assert!(output.status.success() && log.contains("stop_times.txt line 4"), "{log}");
        assert!(records.len() == 2 && records.iter().all(|it| it["timetable"].is_string()));
    }
    let off = ["enrich", "--feeds-file=feeds.toml"];
    std::fs::write(home.path().join("feeds.toml"), file.replace("'gtfs'", "'none'")).unwrap();
    assert!(records(&rtd(home.path()).args(off).output().unwrap())[0]["timetable"].is_null());
}

#[test]
fn an_unreadable_timetable_ends_enrich_but_not_a_run() {
    let home = home();
    let with_bad_one = |args: &[&str]| {
        let output = rtd(home.path()).args(args).env("GTFS_URL", "day/1.json").output().unwrap();
        let log = text(&output.stderr);
        assert!(log.contains("GTFS_URL") && log.contains("not a zip"), "{log}");
        output
    };
    let enriched = with_bad_one(&["enrich", "day"]);
    assert!(!enriched.status.success() && enriched.stdout.is_empty());
    let run = with_bad_one(&["run", "--no-live", "--feed-url=day", "--poll-interval=0"]);
    assert!(run.status.success() && figure(&run.stdout, "records") == Some(2.0));
}
