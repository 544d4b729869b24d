use std::time::Duration;

use kstreams::now_millis;

use super::*;

const DAY: i64 = 86_400_000;

fn zip(trip: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    for (name, rows) in [
        ("agency", "agency_name,agency_timezone\nBuses,UTC".to_owned()),
        ("calendar_dates", "service_id,date,exception_type\nday,20240101,1".into()),
        ("routes", "route_id,route_type\n1,3".into()),
        ("stops", "stop_id,stop_lat,stop_lon\na,40,-105\nb,40.01,-105".into()),
        ("trips", format!("route_id,service_id,trip_id\n1,day,{trip}")),
        (
            "stop_times",
            format!(
                "trip_id,arrival_time,departure_time,stop_id,stop_sequence\n\
                 {trip},8:00:00,8:00:00,a,1\n{trip},8:05:00,8:05:00,b,2"
            ),
        ),
    ] {
        std::fs::write(folder.path().join(name).with_extension("txt"), rows).unwrap();
    }
    rtd_timetable::pack(folder.path()).unwrap()
}

fn put(shelf: &Shelf, trip: &str) -> String {
    shelf.put(&zip(trip)).unwrap().version().to_owned()
}

fn wait_until(mut is_so: impl FnMut() -> bool) {
    let started = Instant::now();
    while !is_so() {
        assert!(started.elapsed() < Duration::from_secs(60));
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[test]
fn a_version_is_loaded_once_and_again_only_after_it_was_long_unused() {
    let shelf = Shelf::default();
    let held = shelf.put(&zip("t1")).unwrap();
    let (version, watched) = (held.version().to_owned(), Arc::downgrade(&held));
    let pass_hours = |hours: u64| {
        shelf.0.loaded.forget_unused(Instant::now() + Duration::from_secs(hours * 3600));
    };
    [2, 4].into_iter().for_each(pass_hours);
    assert!(Arc::ptr_eq(&held, &shelf.clone().get(&version).unwrap().unwrap()));
    assert!(Arc::ptr_eq(&held, &shelf.put(&zip("t1")).unwrap()));
    drop(held);
    [6, 8].into_iter().for_each(pass_hours);
    assert!(watched.upgrade().is_none());
    assert!(shelf.get(&version).unwrap().unwrap().knows_trip("t1"));
}

#[test]
fn a_folder_keeps_zips_and_listings_for_the_next_process() {
    let state = tempfile::tempdir().unwrap();
    let folder = state.path().join("timetables");
    let shelf = Shelf::in_folder(&folder);
    assert!(shelf.listed(None, "url").unwrap().is_empty() && !folder.exists());
    let versions = [put(&shelf, "t1")];
    shelf.list(None, "url?key=hunter2", &versions).unwrap();

    let shelf = Shelf::in_folder(&folder);
    assert_eq!(shelf.listed(None, "url?key=hunter2").unwrap(), versions);
    assert!(shelf.listed(None, "other").unwrap().is_empty());
    assert!(shelf.listed(Some("other"), "url?key=hunter2").unwrap().is_empty());
    assert!(shelf.get(&versions[0]).unwrap().unwrap().knows_trip("t1"));
    assert!(!std::fs::read_to_string(folder.join("feed-.json")).unwrap().contains("hunter2"));
    assert!(shelf.get(&format!("../timetables/{}", versions[0])).unwrap().is_none());
}

#[test]
fn a_lost_or_damaged_version_shows_in_health_until_it_is_put_back() {
    let folder = tempfile::tempdir().unwrap();
    let version = put(&Shelf::in_folder(folder.path()), "t1");
    std::fs::write(folder.path().join(&version).with_extension("zip"), "damaged").unwrap();
    let (shelf, monitor) = (Shelf::in_folder(folder.path()), Monitor::new());
    shelf.report_to(&monitor);
    assert!(monitor.health().is_empty());
    assert!(shelf.get(&version).unwrap().is_none());
    wait_until(|| !monitor.health().is_empty());
    let check = &monitor.health()["timetable-shelf"];
    assert!(!check.healthy && check.detail.contains(&version), "{check:?}");

    put(&shelf, "t1");
    assert!(monitor.health()["timetable-shelf"].healthy);
    assert!(Shelf::in_folder(folder.path()).get(&version).unwrap().is_some());
}

#[test]
fn a_zip_that_cannot_be_read_is_not_kept() {
    let (shelf, mut damaged) = (Shelf::default(), zip("t1"));
    damaged[45..60].fill(0xff);
    assert!(matches!(shelf.put(&damaged), Err(PutError::Unusable(_))));
    assert!(!shelf.has(&version_of(&zip("t1"))).unwrap());
}

#[test]
fn a_version_is_removed_two_weeks_after_the_last_feed_named_it() {
    let folder = tempfile::tempdir().unwrap();
    for shelf in [Shelf::default(), Shelf::in_folder(folder.path())] {
        let versions = ["t1", "t2", "t3"].map(|trip| put(&shelf, trip));
        let start = now_millis();
        let list = |feed, versions: &[String], day: i64| {
            shelf.list_at(feed, "url", versions, start + day * DAY).unwrap();
        };
        let kept_on = |day: i64| {
            list("a", &versions[2..], day);
            shelf.tidy(start + day * DAY).unwrap();
            versions.each_ref().map(|version| shelf.has(version).unwrap())
        };
        list("a", &versions[..2], 0);
        list("stopped", &versions[1..2], 0);
        assert_eq!(kept_on(20), [true; 3]);
        assert_eq!(kept_on(33), [true; 3]);
        assert_eq!(kept_on(35), [false, true, true]);
        assert_eq!(kept_on(61), [false, false, true]);
    }
}
