//! The job with no broker: snapshots go to it through a bounded queue.

use kstreams::embedded::EmbeddedStreams;
use kstreams::{Handle, now_millis};
use rtd_feed::{PositionEncoder, Snapshot};

use super::job::{Launch, RunningJob};

/// Keeps every queue small, however large the fleet.
const BATCH_SIZE: usize = 5000;

pub struct EmbeddedJob {
    streams: EmbeddedStreams,
    encoder: PositionEncoder,
    has_analytics: bool,
}

impl EmbeddedJob {
    pub(super) fn start(launch: Launch) -> anyhow::Result<Self> {
        let outlet = launch.outlet;
        let streams = EmbeddedStreams::start(&launch.topology, &launch.config, move |output| {
            outlet.send(output)
        })?;
        rtd_stream::watch(launch.monitor, streams.handle())?;
        Ok(Self {
            streams,
            encoder: PositionEncoder::new(&launch.topics.position_topic, launch.registry),
            has_analytics: launch.has_analytics,
        })
    }
}

impl RunningJob for EmbeddedJob {
    fn publish_all(&mut self, snapshots: &[Snapshot]) -> kstreams::Result<()> {
        let (input, mut batch) = (self.streams.input(), Vec::new());
        for snapshot in snapshots {
            let mark = self.encoder.encode_snapshot(snapshot, 1, now_millis(), |record| {
                batch.push(record);
                if batch.len() < BATCH_SIZE {
                    Ok(())
                } else {
                    input.send(std::mem::take(&mut batch))
                }
            })?;
            batch.extend(mark.filter(|_| self.has_analytics));
        }
        input.send(batch)
    }

    fn is_caught_up(&self) -> kstreams::Result<bool> {
        self.streams.input().flush().map(|()| true)
    }

    fn handle(&self) -> Handle {
        self.streams.handle()
    }

    fn close(self: Box<Self>) -> anyhow::Result<()> {
        Ok(self.streams.close()?)
    }
}
