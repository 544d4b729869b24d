//! A windowed sum behind a repartition, and a join, must come through faults with the result that
//! their definitions give.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use anyhow::Result;
use rtd_e2e::{Process, wait_until};

use super::App;

/// Order `n` has the amount `n` and the time `n` ms, and four in five are paid 300 ms later.
const ORDERS: i64 = 24_000;
const SLICE: i64 = 1000;
const CUSTOMERS: i64 = 1500;
const END: i64 = 1_000_000;

pub(super) struct Trial {
    pub app: App,
    pub transaction_timeout: Option<Duration>,
    pub threads: usize,
    written: i64,
    engine: &'static str,
}

fn customer(order: i64) -> String {
    format!("customer-{}", order % CUSTOMERS)
}

impl Trial {
    pub fn new(name: &str) -> Result<Self> {
        Ok(Self {
            app: App::new(name, &["orders", "payments", "sums", "pairs"])?,
            transaction_timeout: None,
            threads: 1,
            written: 0,
            engine: "rocksdb",
        })
    }

    pub fn start(&self, state: &str) -> Result<Process> {
        let mut command = self.app.0.command("windows-and-join")?;
        let timeout = self.transaction_timeout.map(|it| it.as_secs().to_string());
        command.envs(timeout.map(|seconds| ("TRANSACTION_SECONDS", seconds)));
        command.env("JOB_THREADS", self.threads.to_string());
        Process::spawn(command.env("STATE_DIR", self.app.0.path(state)).env("ENGINE", self.engine))
    }

    pub fn write(&mut self, slices: i64) -> Result<()> {
        let orders: Range<i64> = self.written..(self.written + slices * SLICE).min(ORDERS);
        anyhow::ensure!(!orders.is_empty(), "the input ran out");
        self.written = orders.end;
        self.app.write(orders.flat_map(|n| {
            let record = |topic, time| self.app.record(topic, &customer(n), n.to_be_bytes(), time);
            [record("orders", n)]
                .into_iter()
                .chain((n % 5 != 0).then(|| record("payments", n + 300)))
        }))
    }

    pub fn advance(&mut self, job: &mut Process, slices: i64) -> Result<()> {
        self.write(slices)?;
        let orders = self.app.0.offsets(&self.app.topic("orders"))?;
        wait_until("the orders are committed", || {
            job.ensure_running().and_then(|()| Ok(orders.consumed()? == orders.end()?))
        })
    }

    fn kill_mid_transaction(&mut self, mut job: Process) -> Result<()> {
        self.freeze_mid_transaction(&mut job, None)?;
        job.kill()
    }

    /// `other` is held back meanwhile, so that the open transaction is not its.
    pub fn freeze_mid_transaction(
        &mut self,
        job: &mut Process,
        mut other: Option<&mut Process>,
    ) -> Result<()> {
        let pairs = self.app.0.offsets(&self.app.topic("pairs"))?;
        let orders = self.app.0.offsets(&self.app.topic("orders"))?;
        loop {
            if let Some(other) = &mut other {
                wait_until("all is committed", || Ok(orders.consumed()? == orders.end()?))?;
                wait_until("the other is frozen between transactions", || {
                    other.freeze()?;
                    let is_open = pairs.has_open_transaction()?;
                    if is_open { other.thaw().map(|()| false) } else { Ok(true) }
                })?;
            }
            let before = pairs.end()?;
            self.write(1)?;
            wait_until("the job writes", || {
                Ok(pairs.end()? > before || orders.consumed()? == orders.end()?)
            })?;
            job.freeze()?;
            // A commit that was already on its way gets the time to land.
            std::thread::sleep(Duration::from_millis(500));
            let is_open = pairs.has_open_transaction()?;
            other.as_mut().map_or(Ok(()), |other| other.thaw())?;
            if is_open {
                return Ok(());
            }
            job.thaw()?;
        }
    }

    pub fn finish(&mut self, mut job: Process) -> Result<()> {
        self.write(ORDERS)?;
        // Much later records, in every partition before and after the repartition, close the rest.
        for topic in ["orders", "payments"] {
            let end =
                |n: i64| self.app.record(topic, &format!("{topic}-{n}"), n.to_be_bytes(), END);
            self.app.write((0..100).map(end))?;
        }

        let mut sums = BTreeMap::new();
        (0..ORDERS).for_each(|n| *sums.entry((n % 7, n / 1000 * 1000)).or_insert(0) += n);
        let sums = sums.iter().map(|((group, start), sum)| format!("group-{group} {start} {sum}"));
        let pairs =
            (0..ORDERS).map(|n| format!("{} {n} {:?}", customer(n), (n % 5 != 0).then_some(n)));
        let expected = [("sums", sums.collect::<Vec<_>>()), ("pairs", pairs.collect())];
        for (topic, lines) in &expected {
            wait_until("the results are out", || {
                job.ensure_running().and_then(|()| Ok(self.app.lines(topic)?.len() >= lines.len()))
            })?;
        }
        job.stop()?;
        for (topic, mut lines) in expected {
            lines.sort();
            let found = self.app.lines(topic)?;
            assert_eq!(
                found.iter().zip(&lines).find(|(found, expected)| found != expected),
                None,
                "{topic}"
            );
            assert_eq!(found.len(), lines.len(), "{topic}");
        }
        Ok(())
    }
}

#[test]
fn results_survive_sigkill_with_and_without_the_state_folder() -> Result<()> {
    ["rocksdb", "redb"].into_iter().try_for_each(survive_sigkill)
}

fn survive_sigkill(engine: &'static str) -> Result<()> {
    let mut trial = Trial { engine, ..Trial::new("windows-sigkill")? };
    for _ in 0..2 {
        let mut job = trial.start("state")?;
        trial.advance(&mut job, 4)?;
        trial.kill_mid_transaction(job)?;
    }
    let folder = trial.app.0.path("state").join(&trial.app.0.name);
    assert_eq!(std::fs::read_to_string(folder.join("engine"))?, engine);
    trial.finish(trial.start("new-state")?)?;
    let written = trial.app.0.offsets(&trial.app.topic("pairs"))?.count_written()?;
    assert!(written > ORDERS as usize, "the faults interrupted no transaction");
    Ok(())
}

/// One partition's last record is written before the restart, and the others' after it.
#[test]
fn a_restarted_task_remembers_its_watermark() -> Result<()> {
    let mut trial = Trial::new("windows-watermark")?;
    let mut job = trial.start("state")?;
    trial.advance(&mut job, 2)?;
    let late = |key: &str| trial.app.record("orders", key, 0i64.to_be_bytes(), END);
    trial.app.write([late("first")])?;
    let orders = trial.app.0.offsets(&trial.app.topic("orders"))?;
    wait_until("it is committed", || Ok(orders.consumed()? == orders.end()?))?;
    job.stop()?;

    let _job = trial.start("state")?;
    let probe = App::new("windows-probe", &["keys"])?;
    let keys = (0..40).map(|n| n.to_string()).chain(["first".into()]);
    probe.write(keys.map(|key| probe.record("keys", &key, key.clone(), 1)))?;
    let placed = probe.0.committed_records(&probe.topic("keys"))?;
    let done = placed.iter().find(|it| it.key.as_deref() == Some(b"first")).unwrap().partition;
    let others = placed.iter().filter(|it| it.partition != done);
    trial.app.write(others.map(|it| late(str::from_utf8(it.key.as_ref().unwrap()).unwrap())))?;
    wait_until("a window closes", || {
        Ok(trial.app.lines("sums")?.contains(&"group-0 1000 214214".to_owned()))
    })
}

#[test]
fn results_survive_rebalances() -> Result<()> {
    let mut trial = Trial::new("windows-rebalance")?;
    let mut first = trial.start("first")?;
    trial.advance(&mut first, 6)?;
    trial.write(3)?;
    let mut second = trial.start("second")?;
    let state = trial.app.0.path("second").join(&trial.app.0.name);
    let has_task = |number| state.join(format!("1_{number}")).exists();
    wait_until("the second instance has tasks", || Ok((0..4).any(has_task)))?;
    trial.advance(&mut second, 6)?;
    trial.write(3)?;
    first.stop()?;
    trial.finish(second)
}
