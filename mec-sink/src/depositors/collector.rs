//! Reads the whole MAP topic at every start, so that each instance can place every SPaT.

use std::time::Duration;

use kstreams::kafka::{Connection, Reader, Start};
use rtd_inbox::LONG_WAIT;
use rtd_service::{Backoff, Shutdown, Waiting};

use crate::intersections::Intersections;
use crate::kind::Kind;
use crate::ode;

/// Runs until the process ends. Requests `maps_read` once it has caught up, or finds it cannot.
pub fn collect(connection: &Connection, topic: &str, known: &Intersections, maps_read: &Shutdown) {
    let mut backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(10));
    let mut waiting = Waiting::begin();
    while let Err(error) = follow(connection, topic, known, maps_read) {
        maps_read.request();
        waiting.tell(&format!("cannot collect MAPs yet: {error}"));
        std::thread::sleep(backoff.next_delay());
    }
}

fn follow(
    connection: &Connection,
    topic: &str,
    known: &Intersections,
    maps_read: &Shutdown,
) -> kstreams::Result<()> {
    let mut reader = Reader::open(connection, topic, Start::Beginning)?;
    loop {
        if reader.is_caught_up() && !maps_read.is_requested() {
            tracing::info!("{topic} places {} intersections", known.count());
            maps_read.request();
        }
        if let Some(json) = reader.poll(LONG_WAIT)?.and_then(|record| record.value) {
            // Reporting a bad MAP is the MAP depositor's job.
            let _ = ode::read(Kind::MAP, &json, known, kstreams::now_millis());
        }
    }
}
