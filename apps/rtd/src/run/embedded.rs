//! The job with no broker: snapshots go to it through a bounded queue.

use kstreams::embedded::EmbeddedStreams;
use kstreams::{Handle, now_millis};
use rtd_feed::{PositionEncoder, Snapshot};

use super::job::{Launch, RunningJob};
use super::resume::Numbering;

/// Keeps every queue small, however large the fleet.
const BATCH_SIZE: usize = 5000;

pub struct EmbeddedJob {
    streams: EmbeddedStreams,
    encoder: PositionEncoder,
    has_analytics: bool,
    /// For a replay that can be resumed.
    pub(super) numbering: Option<Numbering>,
}

impl EmbeddedJob {
    pub(super) fn start(launch: Launch) -> anyhow::Result<Self> {
        let outlet = launch.outlet;
        let streams =
            EmbeddedStreams::start_fallible(&launch.topology, &launch.config, move |output| {
                outlet.archive_and_send(output).map_err(kstreams::Error::processor)
            })?;
        rtd_stream::watch(launch.monitor, streams.handle())?;
        Ok(Self {
            streams,
            encoder: PositionEncoder::new(&launch.topics.position_topic, launch.registry),
            has_analytics: launch.has_analytics,
            numbering: None,
        })
    }
}

impl RunningJob for EmbeddedJob {
    fn publish_all(&mut self, snapshots: &[Snapshot]) -> kstreams::Result<()> {
        let (input, mut batch) = (self.streams.input(), Vec::new());
        let is_numbered = self.numbering.is_some();
        for snapshot in snapshots {
            // An end has no number, since a stop may have put one anywhere.
            let numbering = self.numbering.as_mut().filter(|_| !snapshot.is_end);
            let mut numbers = numbering.map(|numbering| numbering.next(snapshot));
            let mut send = |batch: Vec<_>| match &mut numbers {
                Some((source, next)) => {
                    let first = std::mem::replace(next, *next + batch.len() as i64);
                    input.send_once(source, first, batch)
                }
                None => input.send(batch),
            };
            let mark = self.encoder.encode_snapshot(snapshot, 1, now_millis(), |record| {
                batch.push(record);
                if batch.len() < BATCH_SIZE { Ok(()) } else { send(std::mem::take(&mut batch)) }
            })?;
            batch.extend(mark.filter(|_| self.has_analytics));
            if is_numbered {
                send(std::mem::take(&mut batch))?;
            }
        }
        if is_numbered { Ok(()) } else { input.send(batch) }
    }

    fn is_caught_up(&self) -> kstreams::Result<bool> {
        self.streams.input().flush().map(|()| true)
    }

    fn handle(&self) -> Handle {
        self.streams.handle()
    }

    fn close(self: Box<Self>) -> anyhow::Result<()> {
        // Its text already holds its sources.
        self.streams.close().map_err(anyhow::Error::msg)
    }
}
