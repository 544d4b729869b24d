use rtd_timetable::{Timetable, pack, version_of};

use crate::bus::time;
use crate::gtfs::{Gtfs, at, zip};

/// Everything that a timetable says, as text.
fn contents(timetable: &Timetable) -> String {
    let (from, until) = (time("00:00"), time("23:59"));
    let stops = timetable.stops().map(|stop| (stop, timetable.departures(&stop.id, from, until)));
    let patterns = timetable.routes().flat_map(|route| timetable.patterns(&route.id));
    let patterns = patterns.map(|it| (&it.id, &it.stops, it.line().collect::<Vec<_>>()));
    format!("{:?} {:?}", stops.collect::<Vec<_>>(), patterns.collect::<Vec<_>>())
}

fn distances(timetable: &Timetable, trip: &str) -> Vec<i32> {
    let stops = timetable.pattern_of(trip).unwrap().stops.iter();
    stops.map(|stop| (stop.along_meters / 10.0).round() as i32 * 10).collect()
}

fn warnings(timetable: &Timetable) -> Vec<String> {
    timetable.warnings().first.iter().map(ToString::to_string).collect()
}

fn refusal(gtfs: &Gtfs) -> String {
    Timetable::load(&gtfs.zip()).unwrap_err().to_string()
}

#[test]
fn a_map_can_read_routes_patterns_and_departures() {
    let town = Gtfs::town().load();
    let (main, ring) = (town.route("main").unwrap(), town.route("ring").unwrap());
    assert_eq!(
        (&*main.name, main.color.as_deref(), &*ring.name),
        ("1", Some("00AA55"), "The Ring")
    );
    assert_eq!(town.patterns("main").map(|it| it.trip_count()).collect::<Vec<_>>(), [2, 1]);
    assert_eq!(town.dates().unwrap().end().to_string(), "2026-12-31");
    assert!(town.knows_trip("east") && !town.knows_trip("north") && warnings(&town).is_empty());
    // `west` only ends there, and `loop` leaves as the range ends.
    let departures = town.departures("A", time("08:00"), time("09:00"));
    let departures: Vec<_> =
        departures.iter().map(|it| (it.trip_id, it.time, it.headsign)).collect();
    let sign = Some("To G");
    assert_eq!(departures, [("east", time("08:00"), sign), ("east2", time("08:10"), sign)]);
}

#[test]
fn files_as_people_save_them_give_the_same_timetable() {
    let town = Gtfs::town();
    let each_line = |text: &str, change: fn(&str) -> String| text.lines().map(change).collect();
    let saves: [&dyn Fn(&str) -> String; 9] = [
        &|text| format!("\u{feff}{}", text.replace('\n', "\r\n")),
        &|text| text.replace('\n', "\r"),
        &|text| text.replace(',', " , "),
        &|text| text.replace(',', ";"),
        &|text| text.replace(',', "\t"),
        &|text| format!("\n{text}\n,,,\n \n"),
        &|text| text.trim_end().to_owned(),
        &|text| each_line(text, |line| format!("\"{}\"\n", line.replace(',', "\",\""))),
        &|text| {
            text.split_once('\n').map(|(head, rows)| head.to_uppercase() + "\n" + rows).unwrap()
        },
    ];
    for (number, save) in saves.iter().enumerate() {
        let files = town
            .0
            .iter()
            .map(|(name, text)| (format!("a/B/{}", name.to_uppercase()), save(text).into()));
        let timetable = Timetable::load(&zip(files)).unwrap();
        assert_eq!(warnings(&timetable), [""; 0], "{number}");
        assert_eq!(contents(&timetable), contents(&town.load()), "{number}");
    }
}

#[test]
fn the_order_of_rows_does_not_matter() {
    let mut shuffled = Gtfs::town();
    for file in ["stop_times.txt", "shapes.txt"] {
        let mut lines: Vec<_> = shuffled.0[file].lines().collect();
        lines[1..].sort_by_key(|line| line.bytes().rev().collect::<Vec<_>>());
        lines[1..].reverse();
        shuffled.0.insert(file.into(), lines.join("\n"));
    }
    assert_eq!(contents(&shuffled.load()), contents(&Gtfs::town().load()));
}

#[test]
fn a_bad_row_is_named_and_costs_nothing_else() {
    let timetable = Gtfs::town()
        .replace("stops.txt", "B,Stop B", "X,\"Open,1,1\nY,Nowhere,0,0\nA,Again,1,1\nB,Stop B")
        .replace("trips.txt", "east2,", "lost,gone,daily\nempty,main,daily\neast2,")
        .replace(
            "stop_times.txt",
            "west,8:20",
            "east,8:61:00,,A,5\neast,,,Z,15\neast,,,C,20\nwest,8:20",
        )
        .load();
    assert_eq!(
        warnings(&timetable),
        [
            "stops.txt line 3: a quotation mark is not closed",
            "stops.txt line 4: 0.0, 0.0 is not a place",
            "stops.txt line 5: stop_id \"A\" is on an earlier line too",
            "trips.txt line 3: route_id \"gone\" is unknown",
            "stop_times.txt line 16: arrival_time \"8:61:00\" is not a time as HH:MM:SS",
            "stop_times.txt line 17: stop_id \"Z\" is unknown",
            "stop_times.txt line 18: line 3 has its stop_sequence",
            "trips.txt line 4: trip \"empty\" has fewer than two stops",
        ]
    );
    assert_eq!(contents(&timetable), contents(&Gtfs::town().load()));
}

#[test]
fn warnings_are_bounded_and_all_are_counted() {
    let timetable = Gtfs::town().add("stops.txt", &"bad\n".repeat(500)).load();
    assert_eq!((timetable.warnings().first.len(), timetable.warnings().total), (100, 500));
}

#[test]
fn a_quoted_field_may_hold_commas_and_line_breaks() {
    let timetable = Gtfs::town().replace("stops.txt", "Stop B", "\"B, \"\"the\"\"\nbest\"").load();
    assert_eq!(timetable.stop("B").unwrap().name, "B, \"the\"\nbest");
}

#[test]
fn text_that_is_not_utf_8_is_kept_and_named() {
    let latin = |text: String| {
        text.replace("Stop B", "Troms~")
            .bytes()
            .map(|it| if it == b'~' { 0xf8 } else { it })
            .collect()
    };
    let timetable =
        Timetable::load(&zip(Gtfs::town().0.into_iter().map(|(name, text)| (name, latin(text)))))
            .unwrap();
    assert_eq!(timetable.stop("B").unwrap().name, "Troms\u{fffd}");
    assert!(warnings(&timetable)[0].starts_with("stops.txt line 3: the file is not UTF-8"));
}

#[test]
fn blank_and_disordered_times_are_estimated_by_distance() {
    let timetable = Gtfs::town()
        .replace("stop_times.txt", "east,8:01:40,8:01:40,B,20,\neast,8:03:20,8:03:20", "east,,")
        .replace("stop_times.txt", "8:06:40,8:06:40", "18:06:40,18:06:40")
        .load();
    let leaves = |stop| timetable.departures(stop, time("08:00"), time("08:09"))[0].time;
    assert_eq!((leaves("C"), leaves("E")), (time("08:03:20"), time("08:06:40")));
    assert_eq!(timetable.warnings().total, 1);
}

#[test]
fn stops_are_placed_in_order_on_loops_and_out_and_back_streets() {
    let town = Gtfs::town().load();
    assert_eq!(distances(&town, "loop"), [0, 1000, 2000, 3000, 4000]);
    assert_eq!(distances(&town, "spur"), [0, 1000, 2000, 3000, 4000]);
}

#[test]
fn the_agencys_distances_in_any_unit_say_on_which_pass_a_stop_is_served() {
    let on_the_way_back = |unit: f64| {
        let mut gtfs = Gtfs::town()
            .replace("shapes.txt", "sequence", "sequence,shape_dist_traveled")
            .replace("stop_times.txt", "timepoint", "timepoint,shape_dist_traveled")
            .add("trips.txt", "back,ring,daily,0,marked");
        for (number, east) in [0.0, 2000.0, 0.0].into_iter().enumerate() {
            let (place, mark) = (at((east, 0.0)), number as f64 * 2000.0 * unit);
            gtfs = gtfs
                .add("shapes.txt", &format!("marked,{},{},{number},{mark}", place.lat, place.lon));
        }
        for (number, (stop, meters)) in
            [("A", 0.0), ("B", 3000.0), ("A", 4000.0)].iter().enumerate()
        {
            gtfs = gtfs.add(
                "stop_times.txt",
                &format!("back,7:0{number}:00,,{stop},{number},,{}", meters * unit),
            );
        }
        distances(&gtfs.load(), "back")
    };
    assert_eq!([0.001, 1.0, 3.28].map(on_the_way_back), [[0, 3000, 4000]; 3]);
}

#[test]
fn straight_lines_stand_in_for_a_shape_that_is_missing_or_backwards() {
    let timetable = Gtfs::town()
        .replace("trips.txt", "east,main,daily,0,ABCDEFG", "east,main,daily,0,GFEDCBA")
        .replace("trips.txt", "ABHIA", "lost")
        .load();
    assert_eq!(distances(&timetable, "east"), [0, 1000, 2000, 3000, 4000, 5000, 6000]);
    assert_eq!(["east", "loop"].map(|it| &timetable.pattern_of(it).unwrap().shape_id), [&None; 2]);
    assert_eq!(timetable.warnings().total, 2);
}

#[test]
fn a_shape_may_cross_the_antimeridian() {
    let timetable = Gtfs::town()
        .add("stops.txt", "X,X,-16.8,179.99\nY,Y,-16.8,-179.995")
        .add("shapes.txt", "XY,-16.8,179.99,1\nXY,-16.8,-179.99,2")
        .trip("over", "main", 60, "XY")
        .load();
    assert_eq!(distances(&timetable, "over"), [0, 1600]);
}

#[test]
fn the_version_depends_on_the_tables_alone() {
    let town = Gtfs::town();
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in &town.clone().add("README.txt", "Hello").0 {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    let packed = pack(folder.path()).unwrap();
    assert_eq!(packed, pack(folder.path()).unwrap());
    assert_eq!(Timetable::load(&packed).unwrap().version(), version_of(&town.zip()));
    assert_ne!(
        version_of(&packed),
        version_of(&town.replace("stops.txt", "Stop B", "Stop b").zip())
    );
}

#[test]
fn a_timetable_that_cannot_be_used_is_refused_with_the_cause() {
    let town = Gtfs::town;
    let long_trip: String = (100..5100).map(|call| format!("east,9:00,,A,{call}\n")).collect();
    for (gtfs, cause) in [
        (town().without("stops.txt"), "has no stops.txt"),
        (town().without("calendar.txt"), "has no calendar.txt or calendar_dates.txt"),
        (town().replace("trips.txt", "trip_id", "trip"), "trips.txt has no column trip_id"),
        (town().replace("agency.txt", "Denver", "Dover"), "\"America/Dover\" is unknown"),
        (town().replace("calendar.txt", "20260101", "1/1/26"), "\"1/1/26\" is not a date"),
        (
            town().add("stops.txt", &"x".repeat(70_000)),
            "more than 65536 bytes in a row of stops.txt",
        ),
        (town().add("trips.txt", &"\n".repeat(2_000_000)), "more than 2000000 lines in trips.txt"),
        (town().add("stop_times.txt", &long_trip), "more than 5000 stops on one trip"),
    ] {
        assert!(refusal(&gtfs).contains(cause), "{}", refusal(&gtfs));
    }
    assert!(Timetable::load(b"<html>").unwrap_err().to_string().contains("not a zip"));
    let twice = zip(["a", "b"].map(|folder| (format!("{folder}/stop_times.txt"), Vec::new())));
    assert!(Timetable::load(&twice).unwrap_err().to_string().contains("more than one timetable"));
}

#[test]
fn too_many_stops_times_shape_points_are_refused() {
    let points = (0..21_000).map(|point| format!("big,39.7,-105.{point:05},{point}\n"));
    let mut gtfs = Gtfs::town().add("shapes.txt", &points.collect::<String>());
    for trip in 0..10 {
        let calls = (trip..4900).map(|call| format!("t{trip},8:00,,A,{call}\n"));
        gtfs = (gtfs.add("trips.txt", &format!("t{trip},main,daily,0,big")))
            .add("stop_times.txt", &calls.collect::<String>());
    }
    assert!(refusal(&gtfs).ends_with("stops times shape points"));
}

#[test]
fn a_zip_that_is_damaged_or_claims_too_much_is_refused() {
    let sound = Gtfs::town().zip();
    let find = |text: &[u8]| sound.windows(text.len()).position(|it| it == text).unwrap();
    let (mut damaged, mut large) = (sound.clone(), sound.clone());
    damaged[find(b"Stop B")] = b'X';
    let error = Timetable::load(&damaged).unwrap_err().to_string();
    assert!(error.contains("stops.txt cannot be read"), "{error}");
    // The top byte of the first file's unpacked size, in the zip's directory.
    large[find(b"PK\x01\x02") + 27] = 0x90;
    assert!(Timetable::load(&large).unwrap_err().to_string().ends_with("bytes unpacked"));
}
