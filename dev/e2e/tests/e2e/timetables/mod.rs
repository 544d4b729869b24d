//! How timetables get from a feed to the job on Kafka.

mod shelf;
mod versions;

use std::time::Duration;

use anyhow::{Context, Result};
use rtd_feed::Simulator;

fn fleet() -> Simulator {
    Simulator::new(8, 1, Duration::from_secs(30))
}

/// The fleet's timetable, and a revision of it.
fn zips() -> Result<[Vec<u8>; 2]> {
    let zips = fleet().timetable().zip(fleet().revised_timetable());
    Ok(zips.context("the fleet has no timetable")?.into())
}
