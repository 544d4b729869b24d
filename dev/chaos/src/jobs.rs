//! The three instances of the job, and the faults that strike them.
//!
//! A fault counts only once it has provably struck: each waits for the sign of that, and fails the
//! run without it. An instance that ends by itself fails the run too.

use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use rand::seq::IndexedRandom;
use rand::{Rng, RngExt};

use crate::feeds::Agencies;
use crate::instance::Instance;
use crate::network::Network;
use crate::plan::Kind;
use crate::stage::{DAY, MINUTE};
use crate::trap::Action;
use crate::trial::Site;
use crate::{cluster, damage, wait_until};

/// Of each instance.
const THREADS: [usize; 3] = [2, 2, 1];
const JUMPS: [i64; 6] = [-2 * DAY, -50 * MINUTE, -3 * MINUTE, 3 * MINUTE, 50 * MINUTE, 2 * DAY];
/// Past `IDLE_TIMEOUT`, when a job that took the pause for an end would close windows.
const PAUSE: Duration = Duration::from_secs(65);

pub struct Jobs<'a> {
    site: Site<'a>,
    agencies: &'a Agencies,
    instances: Vec<Instance>,
    network: Network,
}

impl<'a> Jobs<'a> {
    pub fn start(site: Site<'a>, agencies: &'a Agencies, guarantee: &str) -> Result<Self> {
        let network = Network::start(&site.pipeline.servers)?;
        let start = |(number, threads): (usize, usize)| {
            let mut command = site.pipeline.command("rtd-chaos")?;
            network.connect(&mut command, number);
            command.env("PROCESSING_GUARANTEE", guarantee);
            command.env("NUM_STREAM_THREADS", threads.to_string());
            if number > 0 {
                // Small enough that entries are saved, evicted and read back all the time.
                command.env("STATE_CACHE_SIZE", format!("{threads}MiB"));
            }
            Instance::start(number, command, site)
        };
        let instances = THREADS.into_iter().enumerate().map(start).collect::<Result<_>>()?;
        let mut jobs = Self { site, agencies, instances, network };
        jobs.await_all_working()?;
        Ok(jobs)
    }

    /// Stops them all before it starts the new ones. Returns how far the old ones had read.
    pub fn upgrade(&mut self) -> Result<Vec<i64>> {
        self.instances.iter_mut().try_for_each(|it| it.stage.process.stop())?;
        let pipeline = self.site.pipeline;
        let offsets = pipeline.offsets(&pipeline.positions)?.consumed_by_partition()?;
        self.start_all_again()?;
        self.await_all_working().map(|()| offsets)
    }

    fn start_all_again(&mut self) -> Result<()> {
        self.instances.iter_mut().try_for_each(|it| it.stage.start_again())
    }

    pub fn ensure_running(&mut self) -> Result<()> {
        self.instances.iter_mut().try_for_each(|it| it.stage.process.ensure_running())
    }

    pub fn await_all_working(&mut self) -> Result<()> {
        self.instances.iter_mut().try_for_each(Instance::await_work)
    }

    /// Returns what is worth telling of it.
    pub fn strike(&mut self, kind: Kind, random: &mut impl Rng) -> Result<String> {
        self.ensure_running()?;
        let Site { pipeline, servers, .. } = self.site;
        let index = random.random_range(0..THREADS.len());
        let [victim, other, third] =
            self.instances.get_disjoint_mut([0, 1, 2].map(|it| (index + it) % THREADS.len()))?;
        let mut report = format!("job {index}");
        match kind {
            Kind::KillAt(step) => {
                victim.die_at(step)?;
                sleep(Duration::from_millis(random.random_range(0..500)));
                victim.stage.start_again()?;
            }
            Kind::FreezeAt(step) => victim.freeze_until_replaced(step, other)?,
            Kind::KillDuringRestore => {
                victim.restart_after(damage::delete_databases, Some(Action::Kill))?;
                victim.stage.process.wait()?;
                victim.stage.start_again()?;
            }
            Kind::RebalanceDuringRestore => victim.rebalance_during_restore(other)?,
            Kind::LoseState => victim.restart_after(damage::delete_folder, None)?,
            Kind::DamageState => {
                let damage = |state: &Path| damage::damage_databases(state, random);
                report += &format!(": {}", victim.restart_after(damage, None)?);
            }
            Kind::FillDisk => victim.run_out_of_space()?,
            Kind::RegistryOutage => {
                servers.crash(&["registry"])?;
                // A running job has the schemas in memory.
                victim.stage.crash_and_start()?;
                victim.await_red("schema registry is unavailable")?;
                servers.up(&["registry"])?;
                victim.await_work()?;
            }
            Kind::StallPartition => {
                report = self.stall(random.random_range(0..pipeline.partitions))?
            }
            Kind::FailOver | Kind::HandOver => {
                victim.await_work()?;
                wait_until("another instance has standbys", || {
                    Ok(other.has_standbys()? || third.has_standbys()?)
                })?;
                match kind {
                    Kind::FailOver => victim.die_at("delivered")?,
                    _ => victim.stage.process.stop()?,
                }
                cluster::await_progress(pipeline)?;
                victim.stage.start_again()?;
            }
            Kind::CutOff => {
                victim.await_work()?;
                report += &format!(" from {}", self.network.cut_off(index, random)?);
                victim.await_work()?;
            }
            Kind::CrashInCommit => report = self.crash_in_commits(random)?,
            Kind::JumpJobClock => {
                report += &format!(": {}", victim.jump(*JUMPS.choose(random).unwrap_or(&0))?);
            }
            Kind::ExpireOffsets => {
                self.instances.iter_mut().try_for_each(|it| it.stage.process.kill())?;
                cluster::expire_offsets(pipeline, &pipeline.name)?;
                self.start_all_again()?;
                report = "of every instance".into();
            }
            Kind::PauseInput => self.agencies.while_paused(|| {
                sleep(PAUSE);
                // A task that starts must not take the silence for an end either.
                victim.stage.crash_and_start()?;
                wait_until("the instance is back", || victim.stage.is_healthy())
            })?,
            _ => bail!("{kind:?} does not strike the job"),
        }
        Ok(report)
    }

    /// Each instance has a commit in flight when two brokers die, and must see it through.
    fn crash_in_commits(&mut self, random: &mut impl Rng) -> Result<String> {
        let _cluster = cluster::reserve();
        self.await_all_working()?;
        let late_before = self.total(Instance::late_commits)?;
        let abandoned_before = self.total(Instance::abandoned_commits)?;
        self.instances.iter_mut().try_for_each(Instance::hold_commit)?;
        let commit = || self.instances.iter().try_for_each(Instance::let_go);
        let lost = cluster::crash_in_commits(self.site, random, commit)?;
        let mut late = 0;
        wait_until("the commits that timed out go through", || {
            late = self.total(Instance::late_commits)? - late_before;
            Ok(late >= THREADS.len())
        })?;
        self.await_all_working()?;
        let abandoned = self.total(Instance::abandoned_commits)? - abandoned_before;
        ensure!(abandoned == 0, "{abandoned} commits that had timed out were given up");
        Ok(format!("{lost}: {late} commits went through late"))
    }

    fn total(&mut self, count: fn(&mut Instance) -> Result<usize>) -> Result<usize> {
        self.instances.iter_mut().map(count).sum()
    }

    /// While one partition stands still and the others move, health must name it.
    fn stall(&mut self, partition: i32) -> Result<String> {
        self.await_all_working()?;
        let name = format!("{}-{partition}", self.site.pipeline.positions);
        let cause = format!("behind an open transaction in {name} ");
        let mut is_red = || -> Result<bool> {
            let answers = self.instances.iter_mut().map(|it| it.stage.is_unhealthy_for(&cause));
            Ok(answers.collect::<Result<Vec<_>>>()?.contains(&true))
        };
        cluster::while_blocked(self.site.pipeline, partition, || {
            wait_until(&format!("health names {name}"), &mut is_red)?;
            // Past the idle timeout, when a job that took the stall for silence would close windows.
            sleep(Duration::from_secs(15));
            Ok(())
        })?;
        self.await_all_working()?;
        Ok(name)
    }
}
