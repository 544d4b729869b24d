//! `mec-sink` between Apache Kafka and Mosquitto, and what its tests share.

mod backlog;
mod buses;
mod captures;
mod etx;
mod outage;
mod partner;
mod regional;
mod startup;

use std::process::Command;

use anyhow::Result;
use rtd_e2e::v2x::{FRESH, LAT, LONG, LONG_AGO, bsm, ode, tim};
use rtd_e2e::{Process, root, wait_until};
use rtd_model::{BusPositionSpeed, Location};
use serde_json::Value;

const OUTCOMES: &str = "mec_deposit_mqtt_outcome_total";

pub fn bus(id: &str) -> BusPositionSpeed {
    let location = Location { lat: 41.1269876, lon: -104.7269563 };
    BusPositionSpeed {
        id: id.into(),
        timestamp: kstreams::now_millis(),
        location,
        ..Default::default()
    }
}

/// The series of one broker's outcomes for one type, or the start of it if `outcome` is empty.
fn outcome(broker: &str, message_type: &str, outcome: &str) -> String {
    format!(r#"{OUTCOMES}{{broker="{broker}",message_type="{message_type}",outcome="{outcome}"#)
}

/// Waits until the series that start with `prefix` reach `count`, and expects no more.
fn await_count(sink: &mut Process, prefix: &str, count: u32) -> Result<()> {
    wait_until(&format!("{prefix} is {count}"), || Ok(sink.metric(prefix)? >= count.into()))?;
    assert_eq!(sink.metric(prefix)?, f64::from(count), "{prefix}");
    Ok(())
}

/// The core data of a BSM frame, as asn1tools decodes it.
fn decode_independently(frame: &[u8]) -> Result<Value> {
    let mut command = Command::new(root().join("x"));
    command.arg("python").arg(root().join("dev/e2e/python/decode_bsm.py")).arg(hex::encode(frame));
    Ok(serde_json::from_str(&Process::run(&mut command)?)?)
}
