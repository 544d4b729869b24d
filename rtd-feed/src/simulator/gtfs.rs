//! The simulated routes as a static GTFS zip. No value here needs CSV's quotes.

use std::io::{Cursor, Write};

use jiff::Timestamp;
use jiff::tz::Offset;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::route::{DAY, Pattern, Route};
use super::streets::to_the_right;

/// Denver's winter time all year, so that every day is as long as the next.
const ZONE: &str = "America/Phoenix";
const ZONE_OFFSET: i64 = -7 * 3600;

const CURB_METERS: f64 = 8.0;
const COLORS: [&str; 6] = ["0B6BCB", "C2410C", "15803D", "7E22CE", "B91C1C", "0F766E"];

/// A moment as a service date and a time of that day.
pub(super) struct ServiceTime {
    day: i64,
    pub seconds: i64,
}

impl ServiceTime {
    pub fn at(epoch_seconds: f64) -> Self {
        let local = epoch_seconds as i64 + ZONE_OFFSET;
        Self { day: local.div_euclid(DAY), seconds: local.rem_euclid(DAY) }
    }

    pub fn date(&self) -> String {
        let midnight = Timestamp::from_second(self.day * DAY).unwrap_or_default();
        let date = Offset::UTC.to_datetime(midnight);
        (i32::from(date.year()) * 10_000 + i32::from(date.month()) * 100 + i32::from(date.day()))
            .to_string()
    }

    pub fn time(&self) -> String {
        clock(self.seconds)
    }
}

fn clock(seconds: i64) -> String {
    format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)
}

struct Tables {
    routes: Vec<String>,
    stops: Vec<String>,
    shapes: Vec<String>,
    trips: Vec<String>,
    stop_times: Vec<String>,
    frequencies: Vec<String>,
    /// Seconds that every stop but a trip's first is due later.
    padding: i64,
}

pub(super) fn zip(routes: &[Route], padding: i64) -> Vec<u8> {
    let header = |names: &str| vec![names.to_owned()];
    let mut tables = Tables {
        routes: header(
            "route_id,agency_id,route_short_name,route_long_name,route_type,route_color,\
             route_text_color",
        ),
        stops: header("stop_id,stop_name,stop_lat,stop_lon"),
        shapes: header("shape_id,shape_pt_sequence,shape_pt_lat,shape_pt_lon"),
        trips: header("route_id,service_id,trip_id,trip_headsign,direction_id,block_id,shape_id"),
        stop_times: header("trip_id,arrival_time,departure_time,stop_id,stop_sequence,timepoint"),
        frequencies: header("trip_id,start_time,end_time,headway_secs,exact_times"),
        padding,
    };
    for (route, color) in routes.iter().zip(COLORS.iter().cycle()) {
        let Route { id, name, .. } = route;
        tables.routes.push(format!("{id},sim,{id},{name},3,{color},FFFFFF"));
        for (direction, pattern) in route.patterns.iter().enumerate() {
            tables.add_places(&format!("{id}-{direction}"), pattern);
            tables.add_trips(route, direction);
        }
    }
    tables.pack().expect("writing to memory cannot fail")
}

impl Tables {
    fn add_places(&mut self, shape: &str, pattern: &Pattern) {
        for (sequence, stop) in (1..).zip(&pattern.stops) {
            let street = stop.site.place;
            let curb = to_the_right(street, stop.bearing, CURB_METERS);
            let (id, name) = (&stop.id, &stop.site.name);
            self.stops.push(format!("{id},{name},{:.6},{:.6}", curb.lat, curb.lon));
            if stop.site.is_crossing {
                self.shapes.push(format!("{shape},{sequence},{:.6},{:.6}", street.lat, street.lon));
            }
        }
    }

    fn add_trips(&mut self, route: &Route, direction: usize) {
        let headway = route.headway as i64;
        let anchor = route.patterns[direction].first_departure as i64 + ZONE_OFFSET;
        let first = anchor.rem_euclid(headway);
        if route.is_listed {
            for start in (first..DAY).step_by(headway as usize) {
                let block = ((start - anchor) / headway).rem_euclid(route.vehicles as i64) + 1;
                self.add_trip(route, direction, start, &format!("{}-{block}", route.id));
            }
        } else {
            self.add_trip(route, direction, first, "");
            let (id, end) = (route.trip_id(direction, first), clock(first + DAY - headway + 1));
            self.frequencies.push(format!("{id},{},{end},{headway},1", clock(first)));
        }
    }

    fn add_trip(&mut self, route: &Route, direction: usize, start: i64, block: &str) {
        let (id, stops) = (route.trip_id(direction, start), &route.patterns[direction].stops);
        let (route, headsign) = (&route.id, &stops[stops.len() - 1].site.name);
        self.trips
            .push(format!("{route},daily,{id},{headsign},{direction},{block},{route}-{direction}"));
        for (sequence, stop) in (1..).zip(stops) {
            let time = clock(start + stop.due as i64 + if sequence > 1 { self.padding } else { 0 });
            let timepoint = u8::from(stop.site.is_crossing);
            self.stop_times.push(format!("{id},{time},{time},{},{sequence},{timepoint}", stop.id));
        }
    }

    fn pack(self) -> zip::result::ZipResult<Vec<u8>> {
        let agency = vec![
            "agency_id,agency_name,agency_url,agency_timezone".to_owned(),
            format!("sim,Simulated Transit,https://example.com/,{ZONE}"),
        ];
        let calendar = vec![
            "service_id,monday,tuesday,wednesday,thursday,friday,saturday,sunday,start_date,\
             end_date"
                .to_owned(),
            "daily,1,1,1,1,1,1,1,19700101,21991231".to_owned(),
        ];
        let options = SimpleFileOptions::DEFAULT.compression_method(CompressionMethod::Stored);
        let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
        for (name, rows) in [
            ("agency.txt", agency),
            ("calendar.txt", calendar),
            ("frequencies.txt", self.frequencies),
            ("routes.txt", self.routes),
            ("shapes.txt", self.shapes),
            ("stop_times.txt", self.stop_times),
            ("stops.txt", self.stops),
            ("trips.txt", self.trips),
        ] {
            if rows.len() > 1 {
                archive.start_file(name, options)?;
                writeln!(archive, "{}", rows.join("\n"))?;
            }
        }
        Ok(archive.finish()?.into_inner())
    }
}
