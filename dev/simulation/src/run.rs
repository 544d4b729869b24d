//! One run: a job, its input and some faults, all from one number.

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use kstreams_core::runtime::TopicSpec;
use kstreams_core::{Config, RawRecord, Topology};
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::batch::{self, Results};
use crate::cluster::{Cluster, SharedCluster};
use crate::faults::Fault;
use crate::host::Host;
use crate::input::{self, Delivery};
use crate::job::Job;
use crate::{sharing, topology, verdict};

/// After the last input and the last fault.
const PATIENCE: Duration = Duration::from_secs(600);
/// For so long the finished job must write nothing.
const SILENCE: Duration = Duration::from_secs(15);
/// While nothing is written, the clock moves in steps of up to this.
const LONGEST_STEP: Duration = Duration::from_millis(1500);

pub struct Run {
    pub job: Job,
    expected: Results,
    topology: Topology,
    cluster: SharedCluster,
    hosts: Vec<Host>,
    input: VecDeque<Delivery>,
    faults: VecDeque<(Duration, Fault)>,
    random: ChaCha8Rng,
}

/// What a run that agreed went through.
#[derive(Debug, Default, PartialEq)]
pub struct Tally {
    pub results: usize,
    pub faults: usize,
    pub rebalances: u64,
    pub writes: u64,
    pub length: Duration,
}

impl Run {
    pub fn new(seed: u64, number: u64) -> Result<Self> {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        random.set_stream(number);
        let (job, input, expected) = loop {
            let job = Job::random(&mut random);
            let input = input::random(&job, &mut random);
            if let Some(expected) = batch::compute(&job, &input) {
                break (job, input, expected);
            }
        };
        let drag = Duration::from_micros([0, 0, 0, 2000][random.random_range(0..4)]);
        let cluster = Cluster::new(ChaCha8Rng::from_rng(&mut random), drag);
        for (topic, &partitions) in job.topics.iter().enumerate() {
            cluster.lock().broker.create(&TopicSpec::new(topology::input_topic(topic), partitions));
        }

        let mut config = Config::new("job", "");
        config.static_membership = random.random_bool(0.8);
        config.standbys = [0, 1, 1, 1, 2][random.random_range(0..5)];
        if random.random_bool(0.3) {
            // Or no state would ever leave the cache.
            config.cache_bytes = 4000;
        }
        // Most of what happens should meet work in progress.
        let moments: Vec<_> = input.iter().map(|delivery| delivery.at).collect();
        let moment = |random: &mut ChaCha8Rng| {
            let delay = Duration::from_millis(random.random_range(0..2500));
            moments.choose(random).map_or(delay, |at| *at + delay)
        };
        let hosts = (0..random.random_range(1..=3)).map(|index| {
            config.threads = random.random_range(1..=3);
            config.advertised_address = Some(format!("host-{index}"));
            let start = if index == 0 { Duration::ZERO } else { moment(&mut random) };
            Host::new(&cluster, config.clone(), start)
        });
        let hosts = hosts.collect();
        let faults = (0..random.random_range(0..=6))
            .map(|_| (moment(&mut random), Fault::random(&mut random)));
        let mut faults: Vec<_> = faults.collect();
        faults.sort_by_key(|(at, _)| *at);
        let (topology, input, faults) = (topology::build(&job)?, input.into(), faults.into());
        Ok(Self { job, expected, topology, cluster, hosts, input, faults, random })
    }

    /// Runs until the job has given the right results and then stayed silent and healthy.
    pub fn finish(&mut self) -> Result<Tally> {
        let (clock, faults) = (self.cluster.lock().clock.clone(), self.faults.len());
        let (mut writes, mut written_at, mut deadline) = (0, Duration::ZERO, PATIENCE);
        let mut checked_at = Duration::ZERO;
        loop {
            let now = clock.now();
            self.round(now).with_context(|| format!("at {now:?}"))?;
            let written = self.cluster.lock().broker.writes;
            if std::mem::replace(&mut writes, written) != written {
                written_at = now;
            }
            let next = [self.input.front().map(|it| it.at), self.faults.front().map(|it| it.0)];
            let next = next.into_iter().flatten().min();
            if next.is_some() {
                deadline = now + PATIENCE;
            } else if now - written_at.max(checked_at) >= SILENCE {
                checked_at = now;
                match self.check() {
                    Ok(()) => break,
                    Err(error) if now > deadline => bail!(error),
                    Err(_) => {}
                }
            }
            ensure!(now < deadline + 2 * SILENCE, "the job never stops writing");
            let step =
                Duration::from_millis(self.random.random_range(5..120)) + (now - written_at) / 4;
            clock.advance(step.min(LONGEST_STEP).min(next.map_or(Duration::MAX, |at| at - now)));
        }
        let results = self.expected.stages.iter().map(Vec::len).sum();
        let rebalances = self.cluster.lock().group.generation;
        Ok(Tally { results, faults, rebalances, writes, length: clock.now() })
    }

    fn round(&mut self, now: Duration) -> Result<()> {
        while let Some(Delivery { topic, partition, row, .. }) =
            self.input.pop_front_if(|it| it.at <= now)
        {
            let (name, time) =
                (topology::input_topic(topic), row.time + self.job.stamp_error(topic));
            let record = RawRecord::new(name, row.key, row.value.to_be_bytes(), time);
            self.cluster.lock().broker.append(RawRecord { partition, ..record });
        }
        while let Some((_, fault)) = self.faults.pop_front_if(|(at, _)| *at <= now) {
            tracing::info!("{now:?}: {fault:?}");
            fault.inject(&mut self.hosts, &self.cluster, &mut self.random)?;
        }
        self.cluster.lock().tick();
        self.hosts.shuffle(&mut self.random);
        self.hosts.iter_mut().try_for_each(|host| host.step(&self.topology, &mut self.random))
    }

    fn check(&self) -> Result<()> {
        verdict::compare(&self.job, &self.expected, &self.cluster.lock())?;
        match self.hosts.iter().find_map(Host::unrest) {
            Some(unrest) => bail!("the results are right, but of one instance: {unrest}"),
            None => sharing::check(&Vec::from_iter(self.hosts.iter().map(Host::view))),
        }
    }
}
