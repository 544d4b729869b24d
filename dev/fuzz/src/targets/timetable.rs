//! A static GTFS zip, and a bus that calls at the stops of whatever was loaded.
//!
//! A checksum would refuse nearly every mutated zip, so the input is also read as bare tables.

use std::collections::HashMap;
use std::io::{Cursor, Write};
use std::sync::Arc;

use rtd_model::BusPositionFeed;
use rtd_timetable::{Findings, Follower, Run, Sighting, Timetable, version_of};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::{NOW, SEPARATOR, assert_brief, messages, position};

const TABLES: [(&str, &str); 9] = [
    ("agency.txt", "agency_timezone\nAmerica/Denver"),
    ("routes.txt", "route_id,route_short_name,route_type,route_color\n15,\"East, 15\",3,0A0B0C"),
    (
        "stops.txt",
        "stop_id,stop_lat,stop_lon,parent_station\na,39.7,-105,\nb,39.71,-105,a\nc,39.72,-105,",
    ),
    (
        "calendar.txt",
        "service_id,monday,tuesday,wednesday,thursday,friday,saturday,sunday,start_date,end_date\n\
         s,1,1,1,1,1,1,1,20230101,20240101",
    ),
    ("calendar_dates.txt", "service_id,date,exception_type\ns,20231113,2"),
    (
        "shapes.txt",
        "shape_id,shape_pt_sequence,shape_pt_lat,shape_pt_lon,shape_dist_traveled\n\
         l,1,39.7,-105,0\nl,2,39.72,-105,2\nl,3,39.7,-105,4",
    ),
    (
        "trips.txt",
        "trip_id,route_id,service_id,shape_id,direction_id\ntrip,15,s,l,1\nagain,15,s,,0",
    ),
    (
        "stop_times.txt",
        "trip_id,stop_id,stop_sequence,arrival_time,departure_time,shape_dist_traveled,timepoint\n\
         trip,a,1,15:15:00,15:15:00,0,1\ntrip,c,2,,,2,0\ntrip,b,3,15:20:00,15:21:00,3,1\n\
         trip,a,4,15:25:00,,4,\nagain,a,1,0:00:00,,,\nagain,c,2,0:05:00,,,",
    ),
    (
        "frequencies.txt",
        "trip_id,start_time,end_time,headway_secs,exact_times\nagain,6:00:00,25:00:00,600,1",
    ),
];

pub fn run(input: &[u8]) {
    for zip in [input, &zipped(input)] {
        match Timetable::load(zip) {
            Ok(timetable) => {
                assert_eq!(timetable.version(), version_of(zip));
                timetable.warnings().first.iter().for_each(assert_brief);
                let timetables = [Arc::new(timetable)];
                ["trip", "again"].into_iter().for_each(|trip| drive(&timetables, trip));
            }
            Err(error) => assert_brief(error),
        }
    }
}

fn drive(timetables: &[Arc<Timetable>; 1], trip: &str) {
    let Some(pattern) = timetables[0].pattern_of(trip) else { return };
    assert!(pattern.stops.is_sorted_by(|a, b| a.along_meters <= b.along_meters));
    let departures = timetables[0].departures(&pattern.stops[0].stop.id, NOW, NOW + 60_000);
    assert!(departures.is_sorted_by_key(|departure| departure.time));

    let (mut follower, mut run, mut findings) = (Follower::default(), None, Findings::default());
    for (call, at) in (0..20).zip(&pattern.stops) {
        let (time, location) = (NOW + call * 200_000, at.stop.location);
        let report = BusPositionFeed {
            timestamp: time,
            location,
            trip_id: Some(trip.into()),
            ..position(0)
        };
        let followed = follower.follow(timetables, &report);
        assert!(followed.meters.is_none_or(|meters| meters >= 0.0));
        let placement = followed.placement;
        let sighting = Sighting { vehicle_id: report.id, label: None, time, location, placement };
        Run::observe(&mut run, timetables, &sighting, &mut findings);
        if let Some(update) = run.as_ref().and_then(|run| run.predict(timetables, &HashMap::new()))
        {
            assert!(update.stops.is_sorted_by(|a, b| a.departure_time < b.arrival_time));
        }
    }
}

fn zipped(tables: &[u8]) -> Vec<u8> {
    let options = SimpleFileOptions::DEFAULT.compression_method(CompressionMethod::Stored);
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for ((name, _), table) in TABLES.iter().zip(messages(tables)) {
        zip.start_file(name, options).expect("memory can be written");
        zip.write_all(table).expect("memory can be written");
    }
    zip.finish().expect("memory can be written").into_inner()
}

pub fn seeds() -> Vec<Vec<u8>> {
    let tables = TABLES.map(|(_, table)| table.as_bytes()).join(SEPARATOR);
    let zip = zipped(&tables);
    assert_eq!(Timetable::load(&zip).expect("the seed loads").warnings().total, 0);
    vec![tables, zip]
}
