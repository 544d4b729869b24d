mod dates;
mod downloads;
mod files;
mod running;

use std::io::Write;
use std::path::Path;

use rtd_model::BusPositionFeed;
use rtd_service::settings::FeedsSettings;
use rtd_timetable::{pack, version_of};

use super::*;
use crate::source::test_server::{Reply, TestServer};
use crate::{Feeds, test_settings};

const DAY: i64 = 86_400_000;
/// Noon of 10 March 2024, UTC.
const TENTH: i64 = 1_710_072_000_000;

/// A timetable of one trip, from the `first` to the `last` of March 2024.
fn write_tables(folder: &Path, trip: &str, first: u8, last: u8) {
    let calendar = format!(
        "service_id,monday,tuesday,wednesday,thursday,friday,saturday,sunday,start_date,end_date\n\
         all,1,1,1,1,1,1,1,202403{first:02},202403{last:02}"
    );
    let stop_times = format!(
        "trip_id,arrival_time,departure_time,stop_id,stop_sequence\n\
         {trip},8:00:00,8:00:00,a,1\n{trip},8:05:00,8:05:00,b,2"
    );
    for (name, rows) in [
        ("agency.txt", "agency_name,agency_timezone\nBuses,UTC"),
        ("calendar.txt", &calendar),
        ("routes.txt", "route_id,route_type\n1,3"),
        ("stop_times.txt", &stop_times),
        ("stops.txt", "stop_id,stop_lat,stop_lon\na,40,-105\nb,40.01,-105"),
        ("trips.txt", &format!("route_id,service_id,trip_id\n1,all,{trip}")),
    ] {
        std::fs::write(folder.join(name), rows).unwrap();
    }
}

fn zip_of(trip: &str, first: u8, last: u8) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    write_tables(folder.path(), trip, first, last);
    pack(folder.path()).unwrap()
}

fn zip(trip: &str) -> Vec<u8> {
    zip_of(trip, 1, 31)
}

fn versions<const N: usize>(zips: [&[u8]; N]) -> [String; N] {
    zips.map(version_of)
}

/// A supplier that is driven by hand, on a clock of its own.
struct Bench {
    supplier: Supplier,
    shelf: Shelf,
    monitor: Monitor,
    now: Instant,
}

impl Bench {
    fn on(shelf: &Shelf, gtfs_url: &str, flags: &[&str]) -> Self {
        let gtfs_url = format!("--gtfs-url={gtfs_url}");
        let mut flags = [&[gtfs_url.as_str()], flags].concat();
        if !flags.iter().any(|flag| flag.starts_with("--feed-url")) {
            flags.push("--feed-url=positions.pb");
        }
        let monitor = Monitor::new();
        let supplier = Supplier::open(None, &test_settings(&flags), &monitor).unwrap().unwrap();
        report(std::slice::from_ref(&supplier), &monitor);
        let mut bench = Self { supplier, shelf: shelf.clone(), monitor, now: Instant::now() };
        bench.pass(0);
        bench
    }

    fn new(gtfs_url: &str, flags: &[&str]) -> Self {
        Self::on(&Shelf::default(), gtfs_url, flags)
    }

    fn pass(&mut self, seconds: u64) {
        self.now += Duration::from_secs(seconds);
        self.supplier.step(&self.shelf, &Turns::default(), self.now);
    }

    fn refresh(&mut self) {
        self.pass(2 * 3600);
    }

    fn named_at(&self, time: i64, trips: &[&str]) -> Vec<String> {
        let report =
            |id: &&str| BusPositionFeed { trip_id: Some((*id).into()), ..Default::default() };
        let positions = trips.iter().map(report).collect();
        let mut snapshot = Snapshot { time: Some(time), positions, ..Snapshot::default() };
        self.supplier.supply.stamp(&mut snapshot);
        assert!(snapshot.timetables.iter().all(|it| self.shelf.get(it).unwrap().is_some()));
        snapshot.timetables
    }

    fn named(&self) -> Vec<String> {
        self.named_at(TENTH, &[])
    }

    #[track_caller]
    fn assert_health(&self, healthy: bool, words: &str) {
        let health = &self.monitor.health()[CHECK_NAME];
        assert!(health.healthy == healthy && health.detail.contains(words), "{health:?}");
        assert!(!health.detail.contains("hunter2"), "{health:?}");
    }
}
