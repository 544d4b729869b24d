//! State as release 0.1.0 stored it.

use kstreams::prelude::*;
use rtd_model::{RouteSpeed, topics};

use crate::analytics::on_route;
use crate::{Job, START};

const WINDOW: i64 = 300_000;
/// Route 15 in direction 1.
const ROUTE: &[u8] = b"\x01\x0215\x01\x02";

fn sortable(time: i64) -> [u8; 8] {
    (time ^ i64::MIN).to_be_bytes()
}

#[test]
fn open_windows_are_completed_and_written_ones_are_not_written_again() {
    let job = Job::new(&[]);
    let mut store = job.driver.store(&Store::persistent("routeSpeedStore", Bytes, Bytes)).unwrap();
    let index = |start| [b"\0T", &sortable(start + WINDOW)[..], ROUTE, &sortable(start)].concat();
    for start in [START - WINDOW, START] {
        let key = [b"\0D\0\0\0\x06", ROUTE, &sortable(start + WINDOW), &sortable(start)].concat();
        // Seven samples of three vehicles.
        store.put(&key, &vec![1, 0, 2, 14, 6, 2]).unwrap();
        store.put(&index(start), &Vec::new()).unwrap();
    }
    store.put(&b"\0Mcursor".to_vec(), &[index(START - WINDOW), vec![0]].concat()).unwrap();

    [0, 30].into_iter().for_each(|second| job.publish(on_route("a", second, 0.0), second));
    job.go_idle();
    let windows = job.read::<RouteSpeed>(topics::ROUTE_SPEED).into_iter();
    let windows: Vec<_> = windows.map(|it| (it.timestamp, it.samples, it.vehicles)).collect();
    assert_eq!(windows, [(START, 8, 4)]);
    assert_eq!(store.prefix([0]).count(), 0);
}
