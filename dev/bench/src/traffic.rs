//! Writes records at a steady rate, for the suites that measure a job that is keeping up.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use kstreams::kafka::Writer;
use kstreams::serdes::{Avro, Serde};
use kstreams::{RawRecord, now_millis};
use rtd_e2e::Pipeline;
use rtd_feed::Simulator;
use rtd_model::BusPositionFeed;

pub const POLL_INTERVAL: Duration = Duration::from_secs(30);

/// A simulated fleet's reports without end, each with the time of its poll, from `start` on.
pub fn reports(vehicles: usize, start: i64) -> impl Iterator<Item = (BusPositionFeed, i64)> {
    let fleet = Simulator::new(vehicles, 1, POLL_INTERVAL);
    (start..).step_by(POLL_INTERVAL.as_millis() as usize).flat_map(move |polled| {
        fleet.snapshot_at(polled).positions.into_iter().map(move |position| (position, polled))
    })
}

/// Of a fleet that set out a year ago, so that none is dated after it is published.
pub fn past_reports(vehicles: usize) -> impl Iterator<Item = BusPositionFeed> {
    reports(vehicles, now_millis() - 365 * 86_400_000).map(|(report, _)| report)
}

/// A producer for a pipeline's position topic.
pub struct Traffic {
    writer: Writer,
    serde: Avro<BusPositionFeed>,
    topic: String,
}

impl Traffic {
    /// A record waits up to `linger` for others to share its batch.
    pub fn new(pipeline: &Pipeline, linger: Duration) -> Result<Self> {
        let connection = pipeline.servers.connection()?;
        Ok(Self {
            writer: Writer::new(&connection.set("linger.ms", linger.as_millis().to_string()))?,
            serde: Avro::new(&pipeline.servers.registry()?),
            topic: pipeline.positions.clone(),
        })
    }

    /// Writes `reports` at once, published now.
    pub fn load(&mut self, mut reports: impl Iterator<Item = BusPositionFeed>) -> Result<()> {
        reports.try_for_each(|report| self.send(&report, now_millis()))?;
        Ok(self.writer.flush()?)
    }

    /// Runs `work`, and meanwhile writes `per_second` of `reports`. One that has no time of
    /// publication gets the time when it was due, so that a stall here counts as delay too.
    pub fn during<T>(
        &mut self,
        reports: impl Iterator<Item = (BusPositionFeed, Option<i64>)> + Send,
        per_second: u32,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let send = |(report, published): (_, Option<i64>), due| {
            self.send(&report, published.unwrap_or(due))
        };
        let result = at_pace(reports, per_second, send, work);
        self.writer.flush()?;
        result
    }

    fn send(&mut self, report: &BusPositionFeed, published: i64) -> Result<()> {
        let value = self.serde.encode_value(&self.topic, report)?;
        Ok(self.writer.send(&RawRecord::new(&self.topic, report.id.as_str(), value, published))?)
    }
}

/// Runs `work`, and meanwhile gives `send` each item with the time when it was due.
pub fn at_pace<I, T>(
    items: impl Iterator<Item = I> + Send,
    per_second: u32,
    mut send: impl FnMut(I, i64) -> Result<()> + Send,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let is_done = AtomicBool::new(false);
    let write = || -> Result<()> {
        let (started, start) = (Instant::now(), now_millis());
        for (number, item) in (0..).zip(items) {
            if is_done.load(Ordering::Relaxed) {
                break;
            }
            // In whole milliseconds, as timestamps are.
            let due = number * 1000 / u64::from(per_second);
            std::thread::sleep(Duration::from_millis(due).saturating_sub(started.elapsed()));
            send(item, start + due as i64)?;
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        let writer = scope.spawn(write);
        let result = work();
        is_done.store(true, Ordering::Relaxed);
        writer.join().map_err(|_| anyhow!("the producer panicked"))?.and(result)
    })
}
