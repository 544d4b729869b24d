//! Faults in the middle of the stream must leave the committed output of an undisturbed run.
//!
//! The input is written in slices around each fault, so that there is always work before and after
//! it, and each test checks that its fault had something to break.

use std::fmt::Debug;
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, Result};
use kstreams::RawRecord;
use kstreams::processor::DeadLetter;
use rtd_e2e::{Pipeline, PrivateServers, Process, Servers, wait_until};

const VEHICLES: usize = 300;
const POSITIONS: usize = 18_000;
const SLICE: usize = 600;

const REPORTS: &str = "rtd_stream_reports_total";

/// The input, in the order of its polls, and what a run without faults makes of it.
struct Reference {
    positions: Vec<RawRecord>,
    enriched: Vec<RawRecord>,
    rejected: Vec<RawRecord>,
}

static REFERENCE: LazyLock<Reference> =
    LazyLock::new(|| Reference::new(Servers::shared().unwrap()).unwrap());

impl Reference {
    fn new(servers: Servers) -> Result<Self> {
        let pipeline = Pipeline::on(servers, "undisturbed")?;
        pipeline.create_topics()?;
        pipeline.write_simulated(VEHICLES, POSITIONS)?;
        pipeline.run_job()?;
        let mut positions = pipeline.committed_records(&pipeline.positions)?;
        positions.sort_by_key(|record| record.timestamp);
        let enriched = pipeline.committed_records(&pipeline.enriched)?;
        let rejected = pipeline.committed_records(&pipeline.rejected)?;
        assert!(enriched.len() > POSITIONS / 2 && !rejected.is_empty());
        Ok(Self { positions, enriched, rejected })
    }
}

/// A run that is given the reference's input a slice at a time.
struct Trial<'a> {
    pipeline: Pipeline,
    reference: &'a Reference,
    unwritten: &'a [RawRecord],
}

impl<'a> Trial<'a> {
    fn new(name: &str) -> Result<Self> {
        Self::on(Servers::shared()?, name, &REFERENCE)
    }

    fn on(servers: Servers, name: &str, reference: &'a Reference) -> Result<Self> {
        let pipeline = Pipeline::on(servers, name)?;
        pipeline.create_topics()?;
        Ok(Self { pipeline, reference, unwritten: &reference.positions })
    }

    /// Commits are slow enough for a transaction to be caught open.
    fn job(&self, state: &str) -> Result<Command> {
        let mut command = self.pipeline.command("rtd-stream")?;
        command.env("STATE_DIR", self.pipeline.path(state)).env("COMMIT_INTERVAL", "1s");
        Ok(command)
    }

    fn start(&self, state: &str) -> Result<Process> {
        Process::spawn(&mut self.job(state)?)
    }

    fn write(&mut self, slices: usize) -> Result<()> {
        let records = self.unwritten.split_off(..slices * SLICE);
        self.pipeline.write_positions(records.context("the input ran out before the fault")?)
    }

    /// Lets `job` commit some state, which whoever comes next will need.
    fn advance(&mut self, job: &mut Process) -> Result<()> {
        self.write(2)?;
        self.pipeline.wait_for(job)
    }

    /// Leaves `job` frozen, with output in Kafka that it has not committed.
    fn freeze_mid_transaction(&mut self, job: &mut Process) -> Result<()> {
        let input = self.pipeline.offsets(&self.pipeline.positions)?;
        let output = self.pipeline.offsets(&self.pipeline.enriched)?;
        loop {
            self.write(1)?;
            wait_until("the job writes", || {
                job.ensure_running()?;
                Ok(output.has_open_transaction()? || input.consumed()? == input.end()?)
            })?;
            job.freeze()?;
            // A commit that was already on its way gets the time to land.
            std::thread::sleep(Duration::from_millis(500));
            if output.has_open_transaction()? && input.consumed()? < input.end()? {
                return Ok(());
            }
            job.thaw()?;
        }
    }

    fn kill_mid_transaction(&mut self, mut job: Process) -> Result<()> {
        self.freeze_mid_transaction(&mut job)?;
        job.kill()
    }

    /// Has `job` do the rest, and compares the committed output.
    fn finish(&mut self, mut job: Process) -> Result<()> {
        assert!(!self.unwritten.is_empty(), "no input was left for after the fault");
        self.pipeline.write_positions(std::mem::take(&mut self.unwritten))?;
        self.pipeline.wait_for(&mut job)?;
        job.stop()?;
        let Self { pipeline, reference, .. } = self;
        let enriched = pipeline.committed_records(&pipeline.enriched)?;
        assert_same(&enriched, &reference.enriched, |record| record.timestamp);
        // A dead letter is dated when it is written.
        let cause =
            |record: &_| DeadLetter::of(record).map(|letter| (letter.reason, letter.offset));
        assert_same(&pipeline.committed_records(&pipeline.rejected)?, &reference.rejected, cause);
        Ok(())
    }

    fn assert_output_was_aborted(&self) -> Result<()> {
        let written = self.pipeline.offsets(&self.pipeline.enriched)?.count_written()?;
        assert!(written > self.reference.enriched.len(), "the fault interrupted no transaction");
        Ok(())
    }
}

fn wait_for_tasks(job: &mut Process) -> Result<()> {
    wait_until("the instance runs a task", || {
        let (status, report) = job.get("/health")?;
        Ok(status == 200 && report.contains(" running") && !report.contains(" 0 running"))
    })
}

/// Compares partitions, keys, values and one more `detail`, in order.
fn assert_same<T: Debug + PartialEq>(
    found: &[RawRecord],
    expected: &[RawRecord],
    detail: impl Fn(&RawRecord) -> T,
) {
    for (a, b) in found.iter().zip(expected) {
        assert_eq!(
            (a.partition, &a.key, &a.value, detail(a)),
            (b.partition, &b.key, &b.value, detail(b)),
            "at offset {} of {}",
            a.offset,
            a.topic
        );
    }
    assert_eq!(found.len(), expected.len());
}

#[test]
fn sigkill_mid_transaction_loses_and_repeats_nothing() -> Result<()> {
    let mut trial = Trial::new("sigkill")?;
    for _ in 0..2 {
        let mut job = trial.start("state")?;
        trial.advance(&mut job)?;
        trial.kill_mid_transaction(job)?;
    }
    trial.finish(trial.start("state")?)?;
    trial.assert_output_was_aborted()
}

#[test]
fn after_sigkill_only_the_unsaved_end_of_the_changelog_is_read() -> Result<()> {
    let mut trial = Trial::new("sigkill-tail")?;
    let mut job = trial.start("state")?;
    for _ in 0..4 {
        trial.advance(&mut job)?;
    }
    job.stop()?;
    let changelog = format!("{}-busPositionStore-changelog", trial.pipeline.name);
    let saved = trial.pipeline.committed_records(&changelog)?.len();

    let mut job = trial.start("state")?;
    trial.write(1)?;
    trial.pipeline.wait_for(&mut job)?;
    job.kill()?;
    let tail = trial.pipeline.committed_records(&changelog)?.len() - saved;
    let mut job = Process::spawn(trial.job("state")?.env("ANALYTICS", "false"))?;
    trial.advance(&mut job)?;
    assert!(tail < saved && job.metric("rtd_stream_restored_records_total")? <= tail as f64);
    trial.finish(job)
}

#[test]
fn a_state_folder_deleted_after_sigkill_is_restored_from_the_changelog() -> Result<()> {
    let mut trial = Trial::new("lost-state")?;
    let mut job = trial.start("state")?;
    trial.advance(&mut job)?;
    trial.kill_mid_transaction(job)?;
    std::fs::remove_dir_all(trial.pipeline.path("state"))?;
    trial.finish(trial.start("state")?)?;
    trial.assert_output_was_aborted()
}

#[test]
fn a_second_instance_shares_the_work_and_then_takes_it_over() -> Result<()> {
    let mut trial = Trial::new("scale-out")?;
    let mut first = trial.start("first")?;
    trial.advance(&mut first)?;

    trial.write(1)?;
    let mut second = Process::spawn(trial.job("second")?.env("NUM_STREAM_THREADS", "2"))?;
    wait_for_tasks(&mut second)?;
    wait_for_tasks(&mut first)?;
    trial.pipeline.wait_for(&mut second)?;
    let before = [first.metric(REPORTS)?, second.metric(REPORTS)?];
    trial.advance(&mut second)?;
    wait_until("both instances have processed records", || {
        Ok(first.metric(REPORTS)? > before[0] && second.metric(REPORTS)? > before[1])
    })?;

    trial.write(1)?;
    first.stop()?;
    trial.finish(second)
}

#[test]
fn an_instance_that_wakes_after_losing_its_partitions_cannot_commit() -> Result<()> {
    let mut trial = Trial::new("zombie")?;
    let mut zombie = trial.start("zombie")?;
    trial.advance(&mut zombie)?;
    trial.freeze_mid_transaction(&mut zombie)?;

    let mut successor = trial.start("successor")?;
    trial.advance(&mut successor)?;
    zombie.thaw()?;
    trial.advance(&mut successor)?;
    // It then has to carry on alone, from a store that has fallen behind.
    successor.stop()?;
    trial.finish(zombie)?;
    trial.assert_output_was_aborted()
}

#[test]
fn the_job_outlasts_a_broker_outage_that_starts_mid_transaction() -> Result<()> {
    const SERVERS: &[&str] = &["kafka", "registry"];
    let servers = PrivateServers::new()?;
    servers.up(SERVERS)?;
    // Schema ids differ from one registry to another.
    let reference = Reference::new(servers.addresses()?)?;
    let mut trial = Trial::on(servers.addresses()?, "restart", &reference)?;
    let mut job = trial.start("state")?;
    trial.advance(&mut job)?;

    trial.freeze_mid_transaction(&mut job)?;
    servers.down(SERVERS)?;
    job.thaw()?;
    // By then its session has run out too.
    wait_until("the job reports the outage", || Ok(job.get("/health")?.0 == 503))?;
    servers.up(SERVERS)?;
    trial.finish(job)
}
