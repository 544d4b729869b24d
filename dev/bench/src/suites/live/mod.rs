//! The live gateway: how soon many clients have a position, and what the map costs with none.

mod clients;
mod delivery;
mod unwatched;

use anyhow::Result;
use serde_json::json;

pub use self::clients::{Clients, Form};
use super::Report;
use crate::options::Options;

const VEHICLES: usize = 3000;

pub fn run(options: &Options) -> Result<Report> {
    let delivery = delivery::measure(options.live_clients.into())?;
    let unwatched = unwatched::measure(options.live_snapshots)?;
    let text = format!("{delivery}\n{unwatched}");
    let figures = json!({"delivery": delivery, "unwatched": unwatched});
    Ok(Report { text, figures: [("live".into(), figures)].into_iter().collect() })
}
