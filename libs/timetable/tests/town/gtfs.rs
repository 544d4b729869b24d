//! The town's timetable. Places are metres east and north of its centre, and every trip is
//! scheduled at 10 m/s, every day of 2026, in Denver's time zone.
//!
//! | Trip | Route | Leaves | Way |
//! |---|---|---|---|
//! | `east`, `east2` | `main` | 8:00, 8:10 | 6 km east, stops `A` to `G` a kilometre apart |
//! | `west` | `main` | 8:20 | The same street back |
//! | `loop`, `loop2` | `ring` | 9:00, 9:10 | A square of 4 km, from `A` to `A` |
//! | `spur` | `ring` | 10:00 | 2 km east and back on the same street |

use std::collections::BTreeMap;
use std::io::{Cursor, Write};
use std::sync::Arc;

use rtd_model::Location;
use rtd_timetable::Timetable;

pub type Place = (f64, f64);

const STOPS: [(&str, Place); 9] = [
    ("A", (0.0, 0.0)),
    ("B", (1000.0, 0.0)),
    ("C", (2000.0, 0.0)),
    ("D", (3000.0, 0.0)),
    ("E", (4000.0, 0.0)),
    ("F", (5000.0, 0.0)),
    ("G", (6000.0, 0.0)),
    ("H", (1000.0, 1000.0)),
    ("I", (0.0, 1000.0)),
];

pub fn at((east, north): Place) -> Location {
    let lon = -105.0 + east / 111_194.93 / 39.7_f64.to_radians().cos();
    Location { lon, lat: 39.7 + north / 111_194.93 }
}

pub fn places(stops: &str) -> Vec<Place> {
    stops.chars().map(|id| STOPS.iter().find(|stop| stop.0.starts_with(id)).unwrap().1).collect()
}

#[derive(Clone)]
pub struct Gtfs(pub BTreeMap<String, String>);

impl Gtfs {
    pub fn town() -> Self {
        let mut gtfs = Self(BTreeMap::new())
            .add("agency.txt", "agency_name,agency_timezone\nTown,America/Denver")
            .add("routes.txt", "route_id,route_short_name,route_long_name,route_type,route_color")
            .add("routes.txt", "main,1,Main Street,3,00aa55\nring,,The Ring,3,")
            .add("calendar.txt", "service_id,monday,tuesday,wednesday,thursday,friday,saturday,sunday,start_date,end_date")
            .add("calendar.txt", "daily,1,1,1,1,1,1,1,20260101,20261231")
            .add("stops.txt", "stop_id,stop_name,stop_lat,stop_lon")
            .add("shapes.txt", "shape_id,shape_pt_lat,shape_pt_lon,shape_pt_sequence")
            .add("trips.txt", "trip_id,route_id,service_id,direction_id,shape_id,trip_headsign")
            .add("stop_times.txt", "trip_id,arrival_time,departure_time,stop_id,stop_sequence,timepoint");
        for (id, place) in STOPS {
            let Location { lon, lat } = at(place);
            gtfs = gtfs.add("stops.txt", &format!("{id},Stop {id},{lat},{lon}"));
        }
        for stops in ["ABCDEFG", "GFEDCBA", "ABHIA", "ABCBA"] {
            for (number, place) in places(stops).into_iter().enumerate() {
                let Location { lon, lat } = at(place);
                gtfs = gtfs.add("shapes.txt", &format!("{stops},{lat},{lon},{number}"));
            }
        }
        gtfs.trip("east", "main", 480, "ABCDEFG")
            .trip("east2", "main", 490, "ABCDEFG")
            .trip("west", "main", 500, "GFEDCBA")
            .trip("loop", "ring", 540, "ABHIA")
            .trip("loop2", "ring", 550, "ABHIA")
            .trip("spur", "ring", 600, "ABCBA")
    }

    /// A trip that leaves so many minutes into the day. Its sequence numbers are 10, 20 and so on.
    pub fn trip(mut self, id: &str, route: &str, minutes: usize, stops: &str) -> Self {
        let (direction, last) = (u8::from(stops.starts_with('G')), &stops[stops.len() - 1..]);
        self = self.add("trips.txt", &format!("{id},{route},daily,{direction},{stops},To {last}"));
        for (number, stop) in stops.chars().enumerate() {
            let second = minutes * 60 + number * 100;
            let time = format!("{}:{:02}:{:02}", second / 3600, second / 60 % 60, second % 60);
            self =
                self.add("stop_times.txt", &format!("{id},{time},{time},{stop},{}0,", number + 1));
        }
        self
    }

    pub fn add(mut self, file: &str, rows: &str) -> Self {
        *self.0.entry(file.into()).or_default() += &format!("{rows}\n");
        self
    }

    pub fn replace(mut self, file: &str, from: &str, to: &str) -> Self {
        let text = self.0.get_mut(file).unwrap();
        assert!(text.contains(from), "{file} has no {from}");
        *text = text.replace(from, to);
        self
    }

    pub fn without(mut self, file: &str) -> Self {
        self.0.remove(file).unwrap();
        self
    }

    pub fn zip(&self) -> Vec<u8> {
        zip(self.0.iter().map(|(name, text)| (name.clone(), text.clone().into_bytes())))
    }

    pub fn load(&self) -> Arc<Timetable> {
        Arc::new(Timetable::load(&self.zip()).unwrap())
    }
}

pub fn zip(files: impl IntoIterator<Item = (String, Vec<u8>)>) -> Vec<u8> {
    let options = zip::write::SimpleFileOptions::DEFAULT;
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in files {
        zip.start_file(name, options.compression_method(zip::CompressionMethod::Stored)).unwrap();
        zip.write_all(&bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}
