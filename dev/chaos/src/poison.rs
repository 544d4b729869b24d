//! Records that the job has to reject, written among the feeds' own.

use std::time::Duration;

use anyhow::Result;
use kstreams::{RawRecord, now_millis};
use rand::{Rng, RngExt};
use rtd_e2e::Pipeline;
use rtd_feed::{PositionEncoder, Simulator};
use rtd_model::{BusPositionFeed, Location};

use crate::wait_until;

/// The start of their keys.
pub const PREFIX: &str = "poison-";

pub struct Poisoner<'a> {
    pipeline: &'a Pipeline,
    /// Values that are Avro, but no usable report.
    unusable: Vec<Vec<u8>>,
}

impl<'a> Poisoner<'a> {
    pub fn new(pipeline: &'a Pipeline) -> Result<Self> {
        let snapshot =
            Simulator::new(10, 1, Duration::from_secs(30)).snapshot_at(1_700_000_000_000);
        let report = || snapshot.positions[0].clone();
        let reports = [
            BusPositionFeed { id: String::new(), ..report() },
            BusPositionFeed { timestamp: i64::MAX, ..report() },
            BusPositionFeed { timestamp: i64::MIN, ..report() },
            BusPositionFeed { location: Location { lon: f64::NAN, lat: 91.0 }, ..report() },
            BusPositionFeed { label: Some("x".repeat(950_000)), ..report() },
        ];
        let mut encoder = PositionEncoder::new(&pipeline.positions, &pipeline.servers.registry()?);
        // The registry can be slow while the stages register their schemas.
        wait_until("the registry answers", || Ok(encoder.encode(&report(), 0).is_ok()))?;
        let encode = |report| Ok(encoder.encode(report, 0)?.value.unwrap_or_default());
        Ok(Self { pipeline, unusable: reports.iter().map(encode).collect::<Result<_>>()? })
    }

    pub fn strike(&self, random: &mut impl Rng) -> Result<String> {
        let avro = &self.unusable[0];
        let broken = [
            [b"not Avro", &random.random::<[u8; 32]>()[..]].concat(),
            avro[..random.random_range(0..avro.len() / 2)].to_vec(),
            [&[0, 1, 0, 0, random.random()], &avro[5..]].concat(),
        ];
        let values = broken.iter().chain(&self.unusable).cloned().map(Some).chain([None]);
        let record = |value| {
            let key = format!("{PREFIX}{}", random.random::<u64>());
            RawRecord { value, ..RawRecord::new("", key, "", now_millis()) }
        };
        let records: Vec<_> = values.map(record).collect();
        wait_until("the poison is written", || {
            Ok(self.pipeline.write_positions(&records).is_ok())
        })?;
        Ok(format!("{} records", records.len()))
    }
}
