//! The job on Kafka: snapshots go to the position topic, and a follower reads the output back.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, anyhow};
use kstreams::Handle;
use kstreams::kafka::{Connection, KafkaStreams, Reader, Start, create_topics};
use rtd_feed::{KafkaPublisher, Snapshot};
use rtd_service::{Shutdown, wait_for_kafka};
use rtd_stream::Job;

use super::job::{Launch, RunningJob};
use super::stages::Outlet;

const BATCH_SIZE: usize = 5000;
const IDLE_WAIT: Duration = Duration::from_millis(100);

pub struct KafkaJob {
    publisher: KafkaPublisher,
    streams: Arc<KafkaStreams>,
    follower: JoinHandle<()>,
    stop_following: Shutdown,
}

impl KafkaJob {
    /// Waits for a cluster that is not up yet, and returns `None` if a stop comes first.
    pub(super) fn start(launch: Launch, connection: Connection) -> anyhow::Result<Option<Self>> {
        let positions = launch.topics.spec(&launch.topics.position_topic);
        let publisher =
            KafkaPublisher::new(connection.clone(), launch.registry, positions, launch.shutdown)?;
        // Before the job starts, so that none of its output is missed.
        let Some(reader) = open_output(&launch, &connection)? else { return Ok(None) };
        let Launch { topology, config, monitor, shutdown, outlet, .. } = launch;
        let Some(job) = Job::start(&topology, &config, &connection, monitor, shutdown)? else {
            return Ok(None);
        };

        let (streams, stop_following) = (Arc::new(job.streams), Shutdown::new());
        let (followed, stop) = (streams.clone(), stop_following.clone());
        let follower = std::thread::Builder::new()
            .name("follower".into())
            .spawn(move || follow(reader, outlet, &followed, &stop))?;
        Ok(Some(Self { publisher, streams, follower, stop_following }))
    }
}

fn open_output(launch: &Launch, connection: &Connection) -> kstreams::Result<Option<Reader>> {
    let topic = &launch.topics.enriched_topic;
    wait_for_kafka(launch.monitor, rtd_stream::CHECK_NAME, launch.shutdown, || {
        create_topics(connection, &[launch.topics.spec(topic)])?;
        Reader::open(connection, topic, Start::End)
    })
}

/// Ends when the job has failed, and so drops the outlet, which stops the run.
fn follow(mut reader: Reader, outlet: Outlet, streams: &KafkaStreams, stop: &Shutdown) {
    let mut batch = Vec::new();
    while !stop.is_requested() && !streams.has_stopped() {
        match reader.poll(if batch.is_empty() { IDLE_WAIT } else { Duration::ZERO }) {
            Ok(Some(record)) => {
                batch.push(record);
                if batch.len() < BATCH_SIZE {
                    continue;
                }
            }
            Ok(None) => {}
            Err(error) => {
                tracing::warn!("cannot read the job's output: {error}");
                stop.sleep(Duration::from_secs(5));
            }
        }
        if !batch.is_empty() {
            outlet.send(std::mem::take(&mut batch));
        }
    }
}

impl RunningJob for KafkaJob {
    fn publish_all(&mut self, snapshots: &[Snapshot]) -> kstreams::Result<()> {
        self.publisher.publish_all(snapshots)
    }

    fn is_caught_up(&self) -> kstreams::Result<bool> {
        self.streams.is_caught_up()
    }

    fn handle(&self) -> Handle {
        self.streams.handle()
    }

    fn close(self: Box<Self>) -> anyhow::Result<()> {
        self.stop_following.request();
        self.follower.join().map_err(|_| anyhow!("the follower thread panicked"))?;
        Ok(Arc::into_inner(self.streams).context("the job is still in use")?.close()?)
    }
}
