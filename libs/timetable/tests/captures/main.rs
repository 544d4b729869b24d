//! Real agencies' timetables and positions. They are not in the repository: `SHARED_DATA` names
//! the folder that holds `static-gtfs/` and `scheduled/`.

use std::path::PathBuf;

use rtd_timetable::Timetable;

fn shared(path: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("SHARED_DATA").expect("SHARED_DATA is set")).join(path)
}

fn load(path: &str) -> Timetable {
    Timetable::load(&std::fs::read(shared(path)).unwrap()).unwrap()
}

#[test]
#[ignore = "needs SHARED_DATA"]
fn timetables_with_ordinary_quirks_load_whole() {
    for (name, trips, warnings) in [
        ("porto-alegre", 387, 0),
        ("mexico-city", 1741, 4),
        ("usf-bullrunner-no-shapes", 15, 0),
        ("redding", 282, 0),
        ("nested-folder", 11, 0),
        ("region-nord", 1098, 1),
        ("septa-rail", 153, 2),
    ] {
        let timetable = load(&format!("static-gtfs/{name}.zip"));
        assert_eq!(
            (timetable.trip_count(), timetable.warnings().total),
            (trips, warnings),
            "{name}"
        );
    }
}
