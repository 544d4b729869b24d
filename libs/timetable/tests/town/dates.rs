//! Service dates, clock changes and versions.

use rtd_model::Match;

use crate::bus::{Bus, Seen, time};
use crate::gtfs::Gtfs;
use crate::job::Job;

fn east(trip: &str, start: &str) -> Bus {
    Bus::on(trip, start, (0.0, 0.0))
}

fn dates(seen: &Seen) -> Vec<&str> {
    let mut dates: Vec<_> =
        seen.followed.iter().filter_map(|it| it.service_date.as_deref()).collect();
    dates.dedup();
    dates
}

#[test]
fn a_trip_over_or_after_midnight_belongs_to_the_day_before_whatever_the_feed_says() {
    let gtfs =
        Gtfs::town().trip("over", "main", 1435, "ABCDEFG").trip("after", "main", 1740, "ABCDEFG");
    for (trip, start) in [("over", "23:55"), ("after", "2026-06-11T05:00-06")] {
        for stated in [None, Some("20260610"), Some("20260611"), Some("soon")] {
            let bus =
                east(trip, start).passes("C").saying(|it| it.start_date = stated.map(Into::into));
            let seen = bus.passes("G").in_(&gtfs);
            assert_eq!((dates(&seen), &*seen.stops()), (vec!["2026-06-10"], "ABCDEFG"));
            seen.assert_delay(0.0);
        }
    }
}

#[test]
fn times_that_start_again_at_midnight_are_carried_over() {
    let gtfs = Gtfs::town().trip("over", "main", 1435, "ABCDEFG").replace(
        "stop_times.txt",
        ",24:",
        ",00:",
    );
    east("over", "23:55").passes("G").in_(&gtfs).assert_delay(0.0);
}

#[test]
fn when_the_clocks_change_times_count_from_twelve_hours_before_noon() {
    let gtfs = Gtfs::town().trip("owl", "main", 30, "ABCDEFG");
    for (trip, start, date) in [
        ("east", "2026-03-08T08:00-06", "2026-03-08"),
        ("owl", "2026-03-07T23:30-07", "2026-03-08"),
        ("east", "2026-11-01T08:00-07", "2026-11-01"),
        ("owl", "2026-11-01T01:30-06", "2026-11-01"),
    ] {
        let seen = east(trip, start).passes("G").in_(&gtfs);
        assert_eq!(dates(&seen), [date]);
        seen.assert_delay(0.0);
    }
}

#[test]
fn exceptions_override_the_week_and_either_calendar_will_do() {
    let exceptions = "service_id,date,exception_type\ndaily,20260610,2\ndaily,20260613,1";
    let weekdays = Gtfs::town()
        .replace("calendar.txt", "1,1,2026", "0,0,2026")
        .add("calendar_dates.txt", exceptions);
    let runs = |gtfs: &Gtfs| {
        [10, 11, 13, 14].map(|day| {
            east("east", &format!("2026-06-{day}T08:00-06")).stands(0).in_(gtfs).followed[0]
                .matching
        })
    };
    let (yes, no) = (Match::Matched, Match::UnknownTrip);
    assert_eq!(runs(&weekdays), [no, yes, yes, no]);
    assert_eq!(runs(&weekdays.without("calendar.txt")), [no, no, yes, no]);
}

#[test]
fn the_same_trip_on_the_next_day_is_another() {
    let mut bus = east("east", "08:00").passes("G");
    bus.reports.extend(east("east", "2026-06-11T08:00-06").passes("G").reports);
    let seen = bus.in_town();
    assert_eq!((dates(&seen), seen.found.trips.len()), (vec!["2026-06-10", "2026-06-11"], 2));
    seen.assert_delay(0.0);
}

#[test]
fn a_trip_keeps_its_version_and_the_next_takes_the_newest_that_runs() {
    let old = Gtfs::town().load();
    let renamed = Gtfs::town().replace("stops.txt", "Stop", "Halt");
    let (new, future) =
        (renamed.load(), renamed.replace("calendar.txt", "20260101", "20260611").load());
    let bus = east("east", "08:00").passes("G").then_on("west").stands(600).passes("A");
    let (before, after) = bus.reports.split_at(10);

    let mut job = Job::new(vec![old.clone()]);
    before.iter().for_each(|report| drop(job.take(report)));
    job.timetables = vec![future, new.clone(), old.clone()];
    let seen = Seen::of(&mut job, after);
    let versions: Vec<_> = seen.visits().iter().map(|visit| &*visit.timetable).collect();
    assert_eq!(versions, [[old.version(); 7], [new.version(); 7]].concat());
}

#[test]
fn scheduled_visits_come_from_every_day_that_overlaps_and_each_once() {
    let gtfs =
        Gtfs::town().trip("late", "main", 1455, "ABCDEFG").trip("early", "main", 10, "GFEDCBA");
    let timetable = gtfs.load();
    let count =
        |from: &str, until: &str| timetable.scheduled_visits(time(from), time(until)).count();
    assert_eq!(count("00:00", "01:00"), 14);
    assert_eq!(
        (count("08:00", "08:05"), count("08:05", "08:10"), count("08:10", "08:10:01")),
        (3, 3, 2)
    );
    assert_eq!(count("09:00", "08:00"), 0);
}
