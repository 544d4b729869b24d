//! Faults in Kafka itself.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, RngExt};
use rdkafka::admin::{AdminClient, AdminOptions};
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::metadata::Metadata;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rtd_e2e::{Offsets, Pipeline, PrivateServers};

use crate::plan::Kind;
use crate::trial::Site;
use crate::wait_until;

pub const BROKERS: [&str; 3] = ["broker-1", "broker-2", "broker-3"];
/// A broker's session.
const TAKEOVER_SECONDS: u64 = 9;
const TIMEOUT: Duration = Duration::from_secs(60);

/// Held by a fault that needs Kafka to take writes throughout, and by one that ends that.
static QUORUM: Mutex<()> = Mutex::new(());
/// Held by a fault that takes brokers away, before [`QUORUM`].
static OUTAGE: Mutex<()> = Mutex::new(());

pub fn strike(
    kind: Kind,
    pipeline: &Pipeline,
    servers: &PrivateServers,
    random: &mut impl Rng,
) -> Result<String> {
    let _outage = OUTAGE.lock();
    match kind {
        Kind::LoseBroker => lose_broker(pipeline, servers, random),
        Kind::LoseTwoBrokers => lose_two_brokers(pipeline, servers, random),
        _ => bail!("{kind:?} does not strike the cluster"),
    }
}

/// Kills a broker, and returns when it is back and holds every record again. If it stays away until
/// the others have taken its partitions over, the job must get on without it.
fn lose_broker(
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
        await_progress(pipeline)?;
    }
    let away = lost_at.elapsed().as_secs();
    servers.up(&[broker])?;
    await_replicas(pipeline)?;
    Ok(format!("{broker}, started again after {away} s"))
}

/// The one that is left can neither take a write nor choose a leader, for longer than a
/// transaction and a session last.
fn lose_two_brokers(
    pipeline: &Pipeline,
    servers: &PrivateServers,
    random: &mut impl Rng,
) -> Result<String> {
    let _quorum = QUORUM.lock();
    let lost = Vec::from_iter(BROKERS.sample(random, 2).copied());
    let seconds = random.random_range(10..20);
    servers.crash(&lost)?;
    std::thread::sleep(Duration::from_secs(seconds));
    servers.up(&lost)?;
    await_replicas(pipeline)?;
    Ok(format!("{}, started again after {seconds} s", lost.join(" and ")))
}

/// Keeps the other faults away from the cluster.
pub fn reserve() -> impl Sized {
    (OUTAGE.lock(), QUORUM.lock())
}

/// Has the coordinators note commits that they cannot replicate, and kills two of them. Kafka tears
/// such a commit if it is then aborted. `commit` lets the workers send theirs.
pub fn crash_in_commits(
    Site { pipeline, servers, .. }: Site<'_>,
    random: &mut impl Rng,
    commit: impl FnOnce() -> Result<()>,
) -> Result<String> {
    let mut brokers = BROKERS;
    brokers.shuffle(random);
    let [frozen, lost @ ..] = brokers;
    servers.while_frozen(frozen, || {
        // Until its last fetches have been answered, or they would carry the notes.
        std::thread::sleep(Duration::from_millis(700));
        commit()?;
        std::thread::sleep(Duration::from_millis(250));
        servers.crash(&lost)
    })?;
    std::thread::sleep(kstreams::Config::new("", "").answer_timeout());
    servers.up(&lost)?;
    await_replicas(pipeline)?;
    Ok(lost.join(" and "))
}

/// Waits until the job has committed what each partition of its input holds now.
pub fn await_progress(pipeline: &Pipeline) -> Result<()> {
    let (mut ends, mut first, mut last) = (Vec::new(), Vec::new(), Vec::new());
    let outcome = wait_until("the job gets on with every partition", || {
        let mut has_passed = || {
            let input = pipeline.offsets(&pipeline.positions)?;
            last = input.consumed_by_partition()?;
            if ends.is_empty() {
                (ends, first) = (input.end_by_partition()?, last.clone());
            }
            anyhow::Ok(last.iter().zip(&ends).all(|(at, end)| at >= end))
        };
        // Nobody answers while two brokers are away.
        Ok(has_passed().unwrap_or(false))
    });
    // The offsets tell a stall from a backlog that a busy machine is slow to work off.
    outcome.with_context(|| format!("the job came from {first:?} to {last:?}, and not to {ends:?}"))
}

/// Waits until a group has read a topic that no longer grows, for as long as `reader` gets on.
pub fn await_end(
    offsets: &Offsets,
    reader: &str,
    mut check: impl FnMut() -> Result<()>,
) -> Result<()> {
    let (end, mut consumed) = (offsets.end()?, 0);
    while consumed < end {
        let before = consumed;
        wait_until(&format!("{reader} gets on from {before} to {end}"), || {
            check()?;
            consumed = offsets.consumed()?;
            Ok(consumed > before)
        })?;
    }
    Ok(())
}

fn await_replicas(pipeline: &Pipeline) -> Result<()> {
    let is_whole = |cluster: Metadata| {
        let mut partitions = cluster.topics().iter().flat_map(|topic| topic.partitions());
        partitions.all(|partition| partition.isr().len() == BROKERS.len())
    };
    wait_until("every replica is in sync", || Ok(metadata(pipeline).is_ok_and(is_whole)))
}

/// Does what Kafka does to a group that has had no member for a week. It waits until it has none.
pub fn expire_offsets(pipeline: &Pipeline, group: &str) -> Result<()> {
    let (options, mut was_there) = (AdminOptions::new(), false);
    wait_until(&format!("{group} is deleted"), || {
        // A client goes on asking the broker that it once took for the coordinator.
        let admin: AdminClient<_> = pipeline.servers.connection()?.client_config().create()?;
        let reply = futures_executor::block_on(admin.delete_groups(&[group], &options));
        // The reply to a deletion can be lost with its broker.
        let is_gone = matches!(reply.as_deref(), Ok([Err((_, Code::GroupIdNotFound))]));
        was_there |= !is_gone;
        Ok(matches!(reply.as_deref(), Ok([Ok(_)])) || (is_gone && was_there))
    })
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
    let _quorum = QUORUM.lock();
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
