//! One instance of the job, and the faults that concern it alone or with one other.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread::sleep;

use anyhow::{Result, ensure};
use rtd_e2e::Disk;

use crate::stage::{MINUTE, Stage};
use crate::trap::{self, Action, Trap};
use crate::trial::Site;
use crate::{damage, wait_until};

const ASSIGNED: &str = "has tasks [";
const WENT_THROUGH: &str = "had timed out has gone through";
const GIVEN_UP: &str = "had timed out is given up";
const REBUILT: &str = "rebuilding the state";
/// The default of `message.timestamp.after.max.ms`, in seconds.
const KAFKAS_LARGEST_LEAD: i64 = 60 * MINUTE;

pub struct Instance {
    pub stage: Stage,
    trap: Trap,
    state: PathBuf,
    disk: Disk,
}

fn await_work(stage: &mut Stage) -> Result<()> {
    let commits = |stage: &mut Stage| stage.process.metric("rtd_stream_commits_total");
    let before = commits(stage)?;
    wait_until("an instance commits and is healthy", || {
        Ok(commits(stage)? > before && stage.is_healthy()?)
    })
}

impl Instance {
    /// `command` is this program, with the job's settings.
    pub fn start(number: usize, mut command: Command, site: Site<'_>) -> Result<Self> {
        let Site { pipeline, logs, .. } = site;
        let disk = Disk::mount(&pipeline.path(&format!("disk-{number}")))?;
        let trap = Trap(pipeline.path(&format!("trap-{number}")));
        command.env(trap::VARIABLE, &trap.0).env("STATE_DIR", &disk.root);
        let log = logs.join(format!("job-{number}.log"));
        let stage = Stage::start(command, site.old("rtd-stream"), log)?;
        Ok(Self { stage, trap, state: disk.root.join(&pipeline.name), disk })
    }

    pub fn await_work(&mut self) -> Result<()> {
        await_work(&mut self.stage)
    }

    pub fn has_standbys(&mut self) -> Result<bool> {
        Ok(self.stage.process.get("/metrics")?.1.contains("rtd_stream_standby_lag{"))
    }

    /// It must work under a wrong clock, unless Kafka refuses that clock's dates. Then it must stop
    /// and name the clock.
    pub fn jump(&mut self, seconds: i64) -> Result<String> {
        self.await_work()?;
        let is_refused = seconds > KAFKAS_LARGEST_LEAD;
        let report = self.stage.with_clock_off_by(seconds, |stage| {
            if is_refused {
                stage.process.wait()?;
                return stage.process.wait_for_log("check this host's clock").map(drop);
            }
            (0..3).try_for_each(|_| await_work(stage))
        })?;
        if is_refused {
            self.stage.start_again()?;
        }
        Ok(report)
    }

    pub fn await_red(&mut self, cause: &str) -> Result<()> {
        wait_until(&format!("health says {cause:?}"), || self.stage.is_unhealthy_for(cause))
    }

    fn await_trap(&mut self) -> Result<()> {
        wait_until("an instance reaches its trap", || {
            // In this order, since the trap may be what ends it.
            let running = self.stage.process.ensure_running();
            if self.trap.has_sprung() { Ok(true) } else { running.map(|()| false) }
        })
    }

    pub fn die_at(&mut self, step: &str) -> Result<()> {
        self.trap.set(step, Action::Kill)?;
        self.await_trap()?;
        self.stage.process.wait().map(drop)
    }

    /// Holds one of its workers when nothing is left of a transaction but to commit it.
    pub fn hold_commit(&mut self) -> Result<()> {
        self.trap.set("offsets-sent", Action::Hold)?;
        self.await_trap()
    }

    pub fn let_go(&self) -> Result<()> {
        self.trap.let_go()
    }

    /// How many of its commits have timed out, and then gone through.
    pub fn late_commits(&mut self) -> Result<usize> {
        self.stage.times_logged(WENT_THROUGH)
    }

    pub fn abandoned_commits(&mut self) -> Result<usize> {
        self.stage.times_logged(GIVEN_UP)
    }

    /// Kills it in mid-transaction, has `harm` work on its state folder, and starts it again. With
    /// `in_restore`, it returns when that has happened to the restore.
    pub fn restart_after<T>(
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
    pub fn freeze_until_replaced(&mut self, step: &str, other: &mut Self) -> Result<()> {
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
    pub fn rebalance_during_restore(&mut self, other: &mut Self) -> Result<()> {
        other.await_work()?;
        self.restart_after(damage::delete_databases, Some(Action::Hold))?;
        other.stage.process.kill()?;
        std::fs::remove_file(other.state.join("instance.json"))?;
        other.stage.start_again()?;
        sleep(kstreams::Config::new("", "").session_timeout);
        wait_until("the group moves on", || Ok(other.stage.times_logged(ASSIGNED)? > 0))?;
        self.let_go()?;
        self.await_work()
    }

    /// It must say what is wrong, keep its state, and go on by itself once there is room.
    pub fn run_out_of_space(&mut self) -> Result<()> {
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
