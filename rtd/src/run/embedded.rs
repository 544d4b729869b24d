//! The job with no broker: snapshots go to it through a bounded queue.

use kstreams::embedded::EmbeddedStreams;
use kstreams::{Handle, now_millis};
use rtd_feed::{PositionEncoder, Snapshot};

use super::{Launch, RunningJob};

/// Keeps every queue small, however large the fleet.
const BATCH_SIZE: usize = 5000;

pub struct EmbeddedJob {
    streams: EmbeddedStreams,
    encoder: PositionEncoder,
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
        })
    }
}

impl RunningJob for EmbeddedJob {
    fn publish(&mut self, snapshot: &Snapshot) -> kstreams::Result<()> {
        let (input, now) = (self.streams.input(), now_millis());
        for batch in snapshot.positions.chunks(BATCH_SIZE) {
            let records = batch.iter().map(|position| self.encoder.encode(position, now));
            input.send(records.collect::<Result<_, _>>()?)?;
        }
        Ok(())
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
