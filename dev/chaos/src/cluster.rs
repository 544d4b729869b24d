//! Faults in Kafka itself.

use std::time::{Duration, Instant};

use anyhow::Result;
use rand::seq::IndexedRandom;
use rand::{Rng, RngExt};
use rdkafka::metadata::Metadata;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rtd_e2e::{Pipeline, PrivateServers};

use crate::wait_until;

pub const BROKERS: [&str; 3] = ["broker-1", "broker-2", "broker-3"];
/// A broker's session.
const TAKEOVER_SECONDS: u64 = 9;
const TIMEOUT: Duration = Duration::from_secs(60);

/// Kills a broker, and returns when it is back and holds every record again. If it stays away until
/// the others have taken its partitions over, the job must get on without it.
pub fn lose_broker(
    pipeline: &Pipeline,
    servers: &PrivateServers,
    random: &mut impl Rng,
) -> Result<String> {
    let (broker, seconds) =
        (BROKERS.choose(random).unwrap_or(&""), random.random_range(0..2 * TAKEOVER_SECONDS));
    servers.crash(&[broker])?;
    let lost_at = Instant::now();
    std::thread::sleep(Duration::from_secs(seconds));
    if seconds >= TAKEOVER_SECONDS {
        wait_until("the others lead", || {
            Ok(metadata(pipeline).is_ok_and(|it| it.brokers().len() < BROKERS.len()))
        })?;
        let input = pipeline.offsets(&pipeline.positions)?;
        let ends = input.end_by_partition()?;
        wait_until("the job gets on with every partition", || {
            Ok(input
                .consumed_by_partition()?
                .iter()
                .zip(&ends)
                .all(|(consumed, end)| consumed >= end))
        })?;
    }
    let away = lost_at.elapsed().as_secs();
    servers.up(&[broker])?;
    let is_whole = |cluster: Metadata| {
        let mut partitions = cluster.topics().iter().flat_map(|topic| topic.partitions());
        partitions.all(|partition| partition.isr().len() == BROKERS.len())
    };
    wait_until("every replica is in sync", || Ok(metadata(pipeline).is_ok_and(is_whole)))?;
    Ok(format!("{broker}, started again after {away} s"))
}

pub fn metadata(pipeline: &Pipeline) -> Result<Metadata> {
    let client: BaseProducer = pipeline.servers.connection()?.client_config().create()?;
    Ok(client.client().fetch_metadata(None, TIMEOUT)?)
}

/// Runs `body` while a stranger's open transaction hides all that is added to one input partition.
pub fn while_blocked(
    pipeline: &Pipeline,
    partition: i32,
    body: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let mut config = pipeline.servers.connection()?.client_config();
    config.set("transactional.id", "stranger").set("transaction.timeout.ms", "600000");
    let producer: BaseProducer = config.create()?;
    producer.init_transactions(TIMEOUT)?;
    producer.begin_transaction()?;
    let record = BaseRecord::to(&pipeline.positions).partition(partition).key("").payload("");
    producer.send(record).map_err(|(error, _)| error)?;
    producer.flush(TIMEOUT)?;
    let input = pipeline.offsets(&pipeline.positions)?;
    wait_until("the partition is blocked", || input.has_open_transaction())?;
    body()?;
    Ok(producer.abort_transaction(TIMEOUT)?)
}
