//! Checks a peer's enriched and rejected topics against ours.

use anyhow::{Result, ensure};
use kstreams::RawRecord;
use kstreams::serdes::{Avro, Serde};
use rtd_e2e::Pipeline;
use rtd_model::BusPositionSpeed;
use serde::Serialize;

use crate::agreement::{close, compare, compare_start};

/// The numbers of records that agreed.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Agreed {
    pub enriched: usize,
    pub rejected: usize,
}

/// For a peer that has read all of the input.
pub fn check_all(ours: &Pipeline, theirs: &Pipeline) -> Result<Agreed> {
    let enriched =
        compare(ours.read(&ours.enriched)?, theirs.read(&theirs.enriched)?, same_position(ours)?)?;
    let rejected = compare(ours.read(&ours.rejected)?, theirs.read(&theirs.rejected)?, same_bytes)?;
    ensure!(enriched > 0, "neither job wrote anything");
    Ok(Agreed { enriched, rejected })
}

/// For a peer that was stopped early.
pub fn check_start(ours: &Pipeline, theirs: &Pipeline) -> Result<Agreed> {
    let (part, whole) = (theirs.read(&theirs.enriched)?, ours.read(&ours.enriched)?);
    let (enriched, _) = compare_start(part, whole, same_position(ours)?)?;
    let (part, whole) = (theirs.read(&theirs.rejected)?, ours.read(&ours.rejected)?);
    let (rejected, _) = compare_start(part, whole, same_bytes)?;
    ensure!(enriched > 0, "the peer wrote nothing");
    Ok(Agreed { enriched, rejected })
}

fn same_position(pipeline: &Pipeline) -> Result<impl FnMut(&RawRecord, &RawRecord) -> Result<()>> {
    let mut serde_a = Avro::<BusPositionSpeed>::new(&pipeline.servers.registry()?);
    let mut serde_b = serde_a.clone();
    Ok(move |a: &RawRecord, b: &RawRecord| {
        ensure!(a.timestamp == b.timestamp, "their record timestamps differ");
        let (a, mut b) = (serde_a.decode_value(a)?, serde_b.decode_value(b)?);
        if close(a.meters, b.meters) && close(a.miles_per_hour, b.miles_per_hour) {
            (b.meters, b.miles_per_hour) = (a.meters, a.miles_per_hour);
        }
        ensure!(a == b, "{a:?}\nis not\n{b:?}");
        Ok(())
    })
}

fn same_bytes(a: &RawRecord, b: &RawRecord) -> Result<()> {
    ensure!(a.value == b.value, "they rejected different reports");
    Ok(())
}
