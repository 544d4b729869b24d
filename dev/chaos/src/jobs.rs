//! The three instances of the job, and the faults that strike them.
//!
//! A fault counts only once it has provably struck: each waits for the sign of that, and fails the
//! run without it. An instance that ends by itself fails the run too.

use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use rand::{Rng, RngExt};
use rtd_e2e::{Disk, Pipeline, PrivateServers};

use crate::plan::Kind;
use crate::stage::Stage;
use crate::trap::{self, Action, Trap};
use crate::{cluster, damage, wait_until};

const INSTANCES: usize = 3;
const ASSIGNED: &str = "has tasks [";
const REBUILT: &str = "rebuilding the state";

pub struct Jobs<'a> {
    pipeline: &'a Pipeline,
    servers: &'a PrivateServers,
    instances: Vec<Instance>,
}

struct Instance {
    stage: Stage,
    trap: Trap,
    state: PathBuf,
    disk: Disk,
}

impl<'a> Jobs<'a> {
    pub fn start(
        pipeline: &'a Pipeline,
        servers: &'a PrivateServers,
        guarantee: &str,
        logs: &Path,
    ) -> Result<Self> {
        let start = |number| {
            let disk = Disk::mount(&pipeline.path(&format!("disk-{number}")))?;
            let trap = Trap(pipeline.path(&format!("trap-{number}")));
            let mut command = pipeline.command("rtd-chaos")?;
            command.env(trap::VARIABLE, &trap.0).env("PROCESSING_GUARANTEE", guarantee);
            // Small enough that entries are saved, evicted and read back all the time.
            command.env("STATE_DIR", &disk.root).env("STATE_CACHE_SIZE", "512KiB");
            let stage = Stage::start(command, logs.join(format!("job-{number}.log")))?;
            Ok(Instance { stage, trap, state: disk.root.join(&pipeline.name), disk })
        };
        let instances = (0..INSTANCES).map(start).collect::<Result<_>>()?;
        let mut jobs = Self { pipeline, servers, instances };
        jobs.await_all_working()?;
        Ok(jobs)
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
        let index = random.random_range(0..INSTANCES);
        let [victim, other] = self.instances.get_disjoint_mut([index, (index + 1) % INSTANCES])?;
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
            Kind::LoseState => victim.restart_after(lose_folder, None)?,
            Kind::DamageState => {
                let damage = |state: &Path| damage::damage_databases(state, random);
                report += &format!(": {}", victim.restart_after(damage, None)?);
            }
            Kind::FillDisk => victim.run_out_of_space()?,
            Kind::RegistryOutage => {
                self.servers.crash(&["registry"])?;
                // A running job has the schemas in memory.
                victim.stage.crash_and_start()?;
                victim.await_red("schema registry is unavailable")?;
                self.servers.up(&["registry"])?;
                victim.await_work()?;
            }
            Kind::StallPartition => {
                report = self.stall(random.random_range(0..self.pipeline.partitions))?
            }
            _ => bail!("{kind:?} does not strike the job"),
        }
        Ok(report)
    }

    /// While one partition stands still and the others move, health must name it.
    fn stall(&mut self, partition: i32) -> Result<String> {
        self.await_all_working()?;
        let name = format!("{}-{partition}", self.pipeline.positions);
        let cause = format!("behind an open transaction in {name} ");
        let mut is_red = || -> Result<bool> {
            let answers = self.instances.iter_mut().map(|it| it.stage.is_unhealthy_for(&cause));
            Ok(answers.collect::<Result<Vec<_>>>()?.contains(&true))
        };
        cluster::while_blocked(self.pipeline, partition, || {
            wait_until(&format!("health names {name}"), &mut is_red)?;
            // Past the idle timeout, when a job that took the stall for silence would close windows.
            sleep(Duration::from_secs(15));
            Ok(())
        })?;
        self.await_all_working()?;
        Ok(name)
    }
}

impl Instance {
    fn await_work(&mut self) -> Result<()> {
        let commits = |stage: &mut Stage| stage.process.metric("rtd_stream_commits_total");
        let before = commits(&mut self.stage)?;
        wait_until("an instance commits and is healthy", || {
            Ok(commits(&mut self.stage)? > before && self.stage.is_healthy()?)
        })
    }

    fn await_red(&mut self, cause: &str) -> Result<()> {
        wait_until(&format!("health says {cause:?}"), || self.stage.is_unhealthy_for(cause))
    }

    fn await_trap(&mut self) -> Result<()> {
        wait_until("an instance reaches its trap", || {
            // In this order, since the trap may be what ends it.
            let running = self.stage.process.ensure_running();
            if self.trap.has_sprung() { Ok(true) } else { running.map(|()| false) }
        })
    }

    fn die_at(&mut self, step: &str) -> Result<()> {
        self.trap.set(step, Action::Kill)?;
        self.await_trap()?;
        self.stage.process.wait().map(drop)
    }

    /// Kills it in mid-transaction, has `harm` work on its state folder, and starts it again. With
    /// `in_restore`, it returns when that has happened to the restore.
    fn restart_after<T>(
        &mut self,
        harm: impl FnOnce(&Path) -> Result<T>,
        in_restore: Option<Action>,
    ) -> Result<T> {
        self.die_at("delivered")?;
        let outcome = harm(&self.state)?;
        in_restore.map(|action| self.trap.set("restoring", action)).transpose()?;
        self.stage.start_again()?;
        self.await_trap().map(|()| outcome)
    }

    /// It wakes at `step` only after `other` has been given its share and has committed.
    fn freeze_until_replaced(&mut self, step: &str, other: &mut Self) -> Result<()> {
        other.await_work()?;
        self.trap.set(step, Action::Freeze)?;
        self.await_trap()?;
        let assignments = other.stage.times_logged(ASSIGNED)?;
        other.await_rebalance(assignments)?;
        self.stage.process.thaw()
    }

    /// Waits until the group has given up on a member that has just stopped, and this one has gone
    /// on. It had logged so many `assignments` before.
    fn await_rebalance(&mut self, assignments: usize) -> Result<()> {
        sleep(kstreams::Config::new("", "").session_timeout);
        wait_until("the group moves on", || Ok(self.stage.times_logged(ASSIGNED)? > assignments))?;
        self.await_work()
    }

    /// While this one is held in its restore, `other` dies and joins again under a new identity.
    fn rebalance_during_restore(&mut self, other: &mut Self) -> Result<()> {
        other.await_work()?;
        self.restart_after(damage::delete_databases, Some(Action::Hold))?;
        other.stage.process.kill()?;
        std::fs::remove_file(other.state.join("instance.json"))?;
        other.stage.start_again()?;
        sleep(kstreams::Config::new("", "").session_timeout);
        wait_until("the group moves on", || Ok(other.stage.times_logged(ASSIGNED)? > 0))?;
        self.trap.let_go()?;
        self.await_work()
    }

    /// It must say what is wrong, keep its state, and go on by itself once there is room.
    fn run_out_of_space(&mut self) -> Result<()> {
        // Damage from an earlier fault must not be taken for the full disk's.
        self.restart_after(damage::delete_databases, None)?;
        self.await_work()?;
        wait_until("health says that the disk is full", || {
            self.disk.fill()?;
            self.stage.is_unhealthy_for("No space left")
        })?;
        self.disk.free()?;
        self.await_work()?;
        ensure!(self.stage.times_logged(REBUILT)? == 0, "a full disk cost the job its state");
        Ok(())
    }
}

fn lose_folder(state: &Path) -> Result<()> {
    Ok(std::fs::remove_dir_all(state)?)
}
