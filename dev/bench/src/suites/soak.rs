//! Whether the memory of `rtd-stream`, with all of its defaults, stays flat.
//!
//! The fleet's time runs fast, so that windows close and vehicles are forgotten many times over.

use std::time::Duration;

use anyhow::Result;
use rtd_e2e::Process;
use serde_json::json;

use super::Report;
use crate::contenders;
use crate::options::Options;
use crate::statistics::Spread;
use crate::traffic::{POLL_INTERVAL, Traffic, reports};
use crate::usage::Usage;

const VEHICLES: u32 = 250;
/// A day takes six minutes.
const TIME_LAPSE: u32 = 240;
const RECORDS_PER_SECOND: u32 = VEHICLES * TIME_LAPSE / POLL_INTERVAL.as_secs() as u32;
/// After this long a vehicle leaves, and one with a new id takes its place.
const SHIFT_MILLIS: i64 = 4 * 3_600_000;
/// The last third's median, over the middle third's. In the first, the caches fill. Single samples
/// say little, since memory rises and falls with each checkpoint and compaction.
const FLAT_UP_TO: f64 = 1.05;

pub fn run(options: &Options) -> Result<Report> {
    let minutes = options.soak_minutes;
    let seconds = u32::from(minutes) * 60;
    let pipeline = contenders::pipeline()?;
    // With time to spare, so that the fleet never reaches the present.
    let start = kstreams::now_millis() - i64::from(seconds * TIME_LAPSE) * 1100;
    let in_shifts = reports(VEHICLES as usize, start).map(|(mut report, polled)| {
        let stagger = report.id.bytes().fold(0, |sum, byte| sum * 31 + i64::from(byte)) * 60_000;
        report.id = format!("{}-{}", report.id, (polled + stagger) / SHIFT_MILLIS);
        (report, Some(polled))
    });

    let mut job = Process::spawn(&mut pipeline.command("rtd-stream")?)?;
    let mut traffic = Traffic::new(&pipeline, Duration::from_millis(100))?;
    let samples: Vec<f64> = traffic.during(in_shifts, RECORDS_PER_SECOND, || {
        let sample = |second| {
            std::thread::sleep(Duration::from_secs(1));
            job.ensure_running()?;
            let mib = Usage::of(&job)?.resident_mib;
            if second % 60 == 0 {
                eprintln!("soak: {mib:.0} MiB after minute {} of {minutes}", second / 60);
            }
            Ok(mib)
        };
        (1..=seconds).map(sample).collect()
    })?;
    pipeline.wait_for(&mut job)?;
    let records = pipeline.offsets(&pipeline.positions)?.consumed()?;
    let vehicles = job.metric(r#"rtd_stream_reports_total{outcome="first-sighting"}"#)?;
    job.stop()?;

    let spreads = |per: usize| -> Vec<_> {
        samples.chunks(per).map(|chunk| Spread::of(chunk.iter().copied())).collect()
    };
    let thirds = spreads(samples.len() / 3);
    let growth = thirds[2].median / thirds[1].median;
    let is_flat = growth <= FLAT_UP_TO;
    let text = format!(
        "Soak of {minutes} minutes: {records} positions of {vehicles} vehicles, {VEHICLES} at a time.\n\
         Median memory in each third, with its range: {}, {} and {} MiB. \
         The last is {growth:.3} times the middle one: {} (at most {FLAT_UP_TO}).\n",
        thirds[0],
        thirds[1],
        thirds[2],
        if is_flat { "flat" } else { "NOT FLAT" },
    );
    let figures = json!({
        "records": records,
        "vehicles": vehicles,
        "mib_by_minute": spreads(60),
        "growth": growth,
        "is_flat": is_flat,
    });
    Ok(Report { text, figures: [("soak".into(), figures)].into_iter().collect() })
}
