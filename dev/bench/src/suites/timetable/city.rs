//! A made-up timetable with the size and the columns of RTD's, or a multiple of it.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::Result;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

const SHAPES: u32 = 1000;
pub const POINTS: u32 = SHAPES * POINTS_OF_A_SHAPE;
pub const TRIPS: u32 = SHAPES * 20;
pub const STOP_TIMES: u32 = TRIPS * STOPS_OF_A_TRIP;
const POINTS_OF_A_SHAPE: u32 = 400;
const STOPS_OF_A_TRIP: u32 = 40;
/// So many shapes share a street and its stops.
const SHAPES_OF_A_ROUTE: u32 = 5;

/// A winding street, with a point about every 40 m.
fn place(route: u32, point: u32) -> String {
    let lat = 39.0 + f64::from(route) * 0.001 + (f64::from(point) / 7.0).sin() * 0.001;
    format!("{lat:.6},{:.6}", -105.0 + f64::from(point) * 0.0004)
}

/// No two trips take the same times, which is the worst case for memory.
fn stop_time(row: u32, scale: u32) -> String {
    let (trip, call) = (row / STOPS_OF_A_TRIP, row % STOPS_OF_A_TRIP);
    let stop = trip % (SHAPES * scale) / SHAPES_OF_A_ROUTE * STOPS_OF_A_TRIP + call;
    let second = 18_000 + trip * 997 % 68_000 + call * 70 + ((trip >> (call % 20)) & 1) * 20;
    let time = format!("{:02}:{:02}:{:02}", second / 3600, second / 60 % 60, second % 60);
    let (id, meters, is_timepoint) = (115_000_000 + trip, call * 400, u8::from(call % 5 == 0));
    format!("{id},{time},{time},{stop},{},,0,0,{meters},{is_timepoint}", call + 1)
}

pub fn write(folder: &Path, scale: u32, is_shuffled: bool) -> Result<()> {
    let table = |name: &str, header: &str, rows: u32, row: &dyn Fn(u32) -> String| -> Result<()> {
        let mut file = BufWriter::new(File::create(folder.join(name))?);
        writeln!(file, "{header}")?;
        (0..rows).try_for_each(|number| writeln!(file, "{}", row(number)))?;
        Ok(file.flush()?)
    };
    let (shapes, routes) = (SHAPES * scale, SHAPES * scale / SHAPES_OF_A_ROUTE);
    table("agency.txt", "agency_name,agency_timezone", 1, &|_| "City,America/Denver".into())?;
    table("calendar_dates.txt", "service_id,date,exception_type", 28, &|day| {
        format!("all,202602{:02},1", day + 1)
    })?;
    table("routes.txt", "route_id,route_short_name,route_type", routes, &|route| {
        format!("{route},{route},3")
    })?;
    table("stops.txt", "stop_id,stop_name,stop_lat,stop_lon", routes * STOPS_OF_A_TRIP, &|stop| {
        let (route, call) = (stop / STOPS_OF_A_TRIP, stop % STOPS_OF_A_TRIP);
        format!("{stop},Street {route} & Avenue {call},{}", place(route, call * 10))
    })?;
    let header = "shape_id,shape_pt_lat,shape_pt_lon,shape_pt_sequence,shape_dist_traveled";
    table("shapes.txt", header, POINTS * scale, &|row| {
        let (shape, point) = (row / POINTS_OF_A_SHAPE, row % POINTS_OF_A_SHAPE);
        format!("{shape},{},{point},{}", place(shape / SHAPES_OF_A_ROUTE, point), point * 40)
    })?;
    let header = "route_id,service_id,trip_id,trip_headsign,direction_id,block_id,shape_id";
    table("trips.txt", header, TRIPS * scale, &|trip| {
        let (id, shape, route) =
            (115_000_000 + trip, trip % shapes, trip % shapes / SHAPES_OF_A_ROUTE);
        format!("{route},all,{id},End of street {route},0,b_{},{shape}", trip / 8)
    })?;

    let mut order: Vec<_> = (0..STOP_TIMES * scale).collect();
    if is_shuffled {
        order.shuffle(&mut ChaCha8Rng::seed_from_u64(1));
    }
    let header = "trip_id,arrival_time,departure_time,stop_id,stop_sequence,stop_headsign,\
                  pickup_type,drop_off_type,shape_dist_traveled,timepoint";
    table("stop_times.txt", header, STOP_TIMES * scale, &|row| {
        stop_time(order[row as usize], scale)
    })
}
