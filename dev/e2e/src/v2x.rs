//! The smallest ODE records that `mec-sink` takes, each with a number for its bytes.

use serde_json::{Value, json};

/// In the cell 9xm9byu, in tenths of a microdegree.
pub const LAT: i64 = 411_269_876;
pub const LONG: i64 = -1_047_269_563;
/// Messages from the future are never stale on arrival, however slow the machine.
pub const FRESH: &str = "2200-01-01T00:00:00Z";
pub const LONG_AGO: &str = "2020-01-01T00:00:00Z";

/// An ODE record whose bytes are `number`.
pub fn ode(number: u32, received_at: &str, value: Value) -> String {
    let metadata = json!({"asn1": format!("{number:08x}"), "odeReceivedAt": received_at});
    json!({"metadata": metadata, "payload": {"data": {"value": value}}}).to_string()
}

pub fn bsm(number: u32, received_at: &str) -> String {
    ode(
        number,
        received_at,
        json!({"BasicSafetyMessage": {"coreData": {"lat": LAT, "long": LONG}}}),
    )
}

pub fn tim(number: u32) -> String {
    let frames = json!([{"regions": [{"anchor": {"lat": LAT, "long": LONG}}]}]);
    ode(number, LONG_AGO, json!({"TravelerInformation": {"dataFrames": frames}}))
}

/// Its bytes are `number`, and then `padding` zeros.
pub fn map(number: u32, padding: usize) -> String {
    let intersection = json!({"id": {"id": 1}, "refPoint": {"lat": LAT, "long": LONG}});
    let record = ode(number, LONG_AGO, json!({"MapData": {"intersections": [intersection]}}));
    let hex = format!("\"{number:08x}");
    record.replacen(&hex, &(hex.clone() + &"00".repeat(padding)), 1)
}
