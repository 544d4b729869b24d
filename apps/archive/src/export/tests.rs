use kstreams::serdes::AvroRecord;
use rtd_model::{
    BusPositionSpeed, EventKind, Location, Match, Prediction, TripPerformed, TripUpdate,
    VehicleEvent, topics,
};
use serde_json::json;

use super::*;
use crate::testing::{WINDOW_COLUMNS, Window, record, window_records, windows_in};
use crate::{ALL_TIME, History};

fn export(folder: &Path, format: Format, records: &[RawRecord], registry: &Registry) -> History {
    let mut export = Export::create(folder, format, topics::ENRICHED, registry).unwrap();
    export.add(records).unwrap();
    export.finish(&Shutdown::new()).unwrap();
    History::open(folder).unwrap()
}

fn cells(history: &History, table: Table, columns: &[&str]) -> Vec<String> {
    let batches = history.read(table, columns, ALL_TIME).unwrap().map(Result::unwrap);
    let line = |row: crate::Row<'_>| {
        Vec::from_iter((0..columns.len()).map(|it| format!("{:?}", row.get(it)))).join(" ")
    };
    batches.flat_map(|batch| Vec::from_iter(batch.rows().map(line))).collect()
}

fn names_in(folder: &Path) -> Vec<String> {
    let name = |path: PathBuf| path.file_name().unwrap().to_str().unwrap().to_owned();
    paths_in(folder).unwrap().into_iter().map(name).collect()
}

fn matched(timestamp: i64) -> BusPositionSpeed {
    BusPositionSpeed {
        id: "=bus".into(),
        timestamp,
        location: Location { lon: -105.0, lat: 39.5 },
        trip_id: Some("t".into()),
        direction_id: Some(1),
        reported_speed: Some(-1.0),
        current_status: Some("STOPPED_AT".into()),
        matching: Some(Match::Matched),
        delay_seconds: Some(-29.6),
        service_date: Some("1970-01-03".into()),
        layover: Some(false),
        ..Default::default()
    }
}

#[test]
fn each_kind_of_column_reads_back_from_both_formats() {
    let registry = Registry::in_memory();
    let event = VehicleEvent {
        id: "bus".into(),
        timestamp: 5,
        kind: EventKind::OffRoute,
        location: Location::default(),
        route_id: None,
        label: None,
        seconds: 0.0,
        trip_id: None,
        stop_id: None,
        feed: None,
    };
    let records = [
        record(Table::POSITIONS, &matched(1500), &registry),
        record(Table::EVENTS, &event, &registry),
    ];
    let folder = tempfile::tempdir().unwrap();
    for format in Format::ALL {
        let history =
            export(&folder.path().join(format.file_name("out")), format, &records, &registry);
        let columns =
            ["id", "timestamp", "location.lon", "directionId", "serviceDate", "layover", "bearing"];
        assert_eq!(
            cells(&history, Table::POSITIONS, &columns),
            [r#"Text("=bus") Integer(1500) Real(-105.0) Integer(1) Integer(2) Integer(0) Null"#]
        );
        let kind = format!("{:?}", Value::Text(EventKind::OffRoute.name()));
        assert_eq!(cells(&history, Table::EVENTS, &["kind"]), [kind]);
        assert!(history.has(Table::HEADWAYS) && history.span(Table::HEADWAYS).unwrap().is_none());
        assert_eq!(history.span(Table::POSITIONS).unwrap(), Some(1500..=1500));
    }
}

#[test]
fn a_range_of_time_is_found_among_several_row_groups() {
    let (registry, folder) = (Registry::in_memory(), tempfile::tempdir().unwrap());
    let all =
        Vec::from_iter((0..70_000).map(|time| Window { time, route: 1, samples: 1, version: 1 }));
    let history =
        export(folder.path(), Format::Parquet, &window_records(&all, &registry), &registry);
    let read = |time| history.read(Table::ROUTE_SPEEDS, &WINDOW_COLUMNS, time).unwrap();
    assert_eq!(windows_in(read(65_530..65_540)), all[65_530..65_540]);
    assert_eq!(read(69_000..69_001).count(), 3, "the first row group is passed over");
}

#[test]
fn a_prediction_is_a_row_for_each_stop_of_the_next_half_hour() {
    let (registry, folder) = (Registry::in_memory(), tempfile::tempdir().unwrap());
    let update = |timestamp, minutes: &[i64]| {
        let stop = |&it: &i64| Prediction {
            stop_sequence: it,
            arrival_time: it * 60_000,
            ..Default::default()
        };
        let stops = minutes.iter().map(stop).collect();
        let update =
            TripUpdate { timestamp, vehicle_id: "bus".into(), stops, ..Default::default() };
        record(Table::PREDICTIONS, &update, &registry)
    };
    let tombstone = RawRecord { value: None, ..update(0, &[]) };
    let records = [update(0, &[1, 30, 31]), update(7, &[]), tombstone, update(9, &[2])];
    let history = export(folder.path(), Format::Parquet, &records, &registry);
    assert_eq!(
        cells(&history, Table::PREDICTIONS, &["vehicle_id", "report_time", "stop_sequence"]),
        [(0, 1), (0, 30), (9, 2)]
            .map(|(at, stop)| format!(r#"Text("bus") Integer({at}) Integer({stop})"#))
    );
}

#[test]
fn a_record_of_the_first_schema_gets_defaults_and_a_bad_one_leaves_nothing() {
    #[derive(serde::Serialize, serde::Deserialize)]
    #[serde(transparent)]
    struct Java(serde_json::Value);

    impl AvroRecord for Java {
        const SCHEMA: &str = include_str!("../../../../dev/e2e/java-schemas/BusPositionSpeed.avsc");
    }

    let (registry, folder) = (Registry::in_memory(), tempfile::tempdir().unwrap());
    let java = |timestamp: i64| {
        let value = json!({"id": "a", "timestamp": timestamp, "location": {"lon": -105.0, "lat": 39.5},
            "bearing": 90.0, "milesPerHour": 12.5, "h3": "8c"});
        record(Table::POSITIONS, &Java(value), &registry)
    };
    let mut cut = java(2);
    cut.value.as_mut().unwrap().truncate(20);
    let mut export =
        Export::create(folder.path(), Format::Parquet, topics::ENRICHED, &registry).unwrap();
    for bad in [cut, java(-1), java(i64::MAX)] {
        assert!(export.add(&[bad]).is_err());
    }
    export.add(&[java(1)]).unwrap();
    export.finish(&Shutdown::new()).unwrap();
    let columns = ["timestamp", "milesPerHour", "timeSource", "feed"];
    assert_eq!(
        cells(&History::open(folder.path()).unwrap(), Table::POSITIONS, &columns),
        [r#"Integer(1) Real(12.5) Text("vehicle") Null"#]
    );
}

#[test]
fn the_timetables_tables_come_and_go_with_it() {
    let (registry, folder) = (Registry::in_memory(), tempfile::tempdir().unwrap());
    let trip = TripPerformed {
        timestamp: 2000,
        service_date: "1970-01-03".into(),
        trip_id_performed: "run".into(),
        vehicle_id: "=bus".into(),
        trip_id_scheduled: Some("t".into()),
        ..Default::default()
    };
    let mut records =
        Vec::from([1000, 2000].map(|it| record(Table::POSITIONS, &matched(it), &registry)));
    records.push(record(Table::TRIPS_PERFORMED, &trip, &registry));
    export(folder.path(), Format::Csv, &records, &registry);
    assert_eq!(names_in(folder.path()).len(), Table::ALL.len() + 1);
    let locations = fs::read_to_string(folder.path().join("vehicle_locations.csv")).unwrap();
    assert_eq!(
        Vec::from_iter(locations.lines().skip(1)),
        [
            "'=bus@1000,1970-01-03,1970-01-01T00:00:01.000Z,,,,'=bus,,,Stopped at,39.5,-105.0,,,,-30,In service,",
            "'=bus@2000,1970-01-03,1970-01-01T00:00:02.000Z,run,t,,'=bus,,,Stopped at,39.5,-105.0,,,,-30,In service,",
        ]
    );

    fs::write(folder.path().join("headways.csv"), "route,minutes\n15,a user's own\n").unwrap();
    export(folder.path(), Format::Csv, &[], &registry);
    let plain =
        ["cell_speeds.csv", "events.csv", "headways.csv", "positions.csv", "route_speeds.csv"];
    assert_eq!(names_in(folder.path()), plain);
}

#[test]
fn a_damaged_file_is_named_and_causes_no_panic() {
    let (registry, folder) = (Registry::in_memory(), tempfile::tempdir().unwrap());
    let records = [1, 2, 3].map(|time| record(Table::POSITIONS, &matched(time), &registry));
    let history = export(folder.path(), Format::Parquet, &records, &registry);
    let path = folder.path().join("positions.parquet");
    let (sound, mut refusals) = (fs::read(&path).unwrap(), 0);
    for place in (0..sound.len()).step_by(7) {
        let mut bytes = sound.clone();
        bytes[place] ^= 1 << (place % 8);
        fs::write(&path, bytes).unwrap();
        let rows =
            history.sorted(Table::POSITIONS).and_then(|mut it| it.try_for_each(|it| it.map(drop)));
        if let Err(error) = rows {
            assert!(error.to_string().contains("positions.parquet"), "{error:#}");
            refusals += 1;
        }
    }
    assert!(refusals > 10);
}
