//! The live map as a stage of `rtd run`.

use kstreams::RawRecord;
use kstreams::kafka::Connection;
use kstreams::serdes::Registry;
use rtd_live::Gateway;
use rtd_service::{Monitor, Shutdown};

use super::Settings;
use super::stages::Stages;

/// Starts the map, unless it is turned off. On Kafka it reads for itself, to restore the fleet.
pub(super) fn start(
    settings: &Settings,
    kafka: Option<&Connection>,
    registry: &Registry,
    monitor: &Monitor,
    shutdown: &Shutdown,
    stages: &mut Stages,
) -> anyhow::Result<Option<Gateway>> {
    if settings.no_live {
        return Ok(None);
    }
    let mut gateway = Gateway::start(&settings.live, &settings.application, monitor)?;
    let mut intake = gateway.intake(registry, &settings.topics.enriched_topic);
    match kafka {
        Some(connection) => gateway.follow(intake, connection.clone(), shutdown)?,
        None => stages.add("live", move |batch: &[RawRecord]| Ok(intake.accept(batch)?))?,
    }
    Ok(Some(gateway))
}
