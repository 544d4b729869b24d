//! Asks the cluster for the topics' end offsets at intervals. That gives the lag even while reading is
//! paused, and tells idle topics from a lost connection.

use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use kstreams::kafka::Start;
use kstreams_kafka::plumbing::GroupOffsets;
use rtd_service::{Shutdown, Waiting};

use crate::member::Member;

const INTERVAL: Duration = Duration::from_secs(2);
/// While there is no lag and no trouble. A complaint of the client brings the next probe forward.
const IDLE_INTERVAL: Duration = Duration::from_secs(6);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(250);

/// The thread that asks. Dropping this stops it.
pub(crate) struct Probe {
    stop: Shutdown,
    ended: Shutdown,
}

impl Probe {
    pub fn start(
        offsets: GroupOffsets,
        member: Arc<Member>,
        start: Start,
    ) -> std::io::Result<Self> {
        let probe = Self { stop: Shutdown::new(), ended: Shutdown::new() };
        let bell = member.probe_bell.clone();
        probe.stop.on_request(move || bell.ring());
        let (stop, ended) = (probe.stop.clone(), probe.ended.clone());
        std::thread::Builder::new().name("inbox-probe".into()).spawn(move || {
            repeat(&offsets, &member, start, &stop);
            drop(offsets);
            ended.request();
        })?;
        Ok(probe)
    }

    /// Waits up to `patience` for the thread to let go of the consumer.
    pub fn stop(self, patience: Duration) {
        self.stop.request();
        self.ended.sleep(patience);
    }
}

impl Drop for Probe {
    fn drop(&mut self) {
        self.stop.request();
    }
}

fn repeat(offsets: &GroupOffsets, member: &Member, start: Start, stop: &Shutdown) {
    let (mut waiting, mut was_healthy) = (Some(Waiting::begin()), false);
    let (mut pause, mut was_drained) = (INTERVAL, false);
    loop {
        member.probe_bell.wait(pause);
        // However often the bell rings, probes are this far apart.
        if !stop.sleep(SHORTEST_INTERVAL) {
            return;
        }
        let state = member.state();
        let may_finish = state.is_finishing && state.has_joined;
        drop(state);
        let result = lag(offsets, member, start);
        let has_no_lag = matches!(result, Ok(0));
        let is_drained = may_finish && has_no_lag;
        let mut state = member.state();
        // Twice, because a transaction's records appear a moment after its commit has returned.
        state.is_finished |= std::mem::replace(&mut was_drained, is_drained) && is_drained;
        state.outage = result.map(|lag| state.lag = lag).err().map(|error| error.to_string());
        let is_finished = state.is_finished;
        drop(state);
        if is_finished {
            member.bell.ring();
        }
        let problem = member.problem();
        pause = match (may_finish, has_no_lag && problem.is_none()) {
            (true, _) => Duration::ZERO,
            (false, true) => IDLE_INTERVAL,
            (false, false) => INTERVAL,
        };
        if stop.is_requested() {
            return;
        }
        match (&problem, &mut waiting) {
            (Some(problem), Some(waiting)) => waiting.tell(problem),
            (Some(problem), None) if was_healthy => tracing::warn!("{problem}"),
            (None, _) if !was_healthy => {
                tracing::info!("reading {}", member.topics.join(", "));
                waiting = None;
            }
            _ => {}
        }
        was_healthy = problem.is_none();
    }
}

fn lag(offsets: &GroupOffsets, member: &Member, start: Start) -> anyhow::Result<u64> {
    let lag = lag_of_own_partitions(offsets, member, start)?;
    let has_none = member.state().ledgers.is_empty();
    for topic in &member.topics {
        // With no partitions to ask about, this is also what finds an outage.
        if has_none || !member.state().found.contains(topic) {
            ensure!(!offsets.partitions(topic)?.is_empty(), "{topic} does not exist yet");
            member.state().found.insert(topic.clone());
        }
    }
    Ok(lag)
}

fn lag_of_own_partitions(
    offsets: &GroupOffsets,
    member: &Member,
    start: Start,
) -> anyhow::Result<u64> {
    let ledgers = member.state().ledgers.clone();
    if ledgers.is_empty() {
        return Ok(0);
    }
    let partitions = Vec::from_iter(ledgers.keys().cloned());
    let ends = offsets.ends(&partitions)?;
    if ledgers.values().any(|ledger| ledger.resume_offset().is_none()) {
        // This also gets the start committed, so that a restart does not skip to a later end.
        let committed = offsets.committed(&partitions)?;
        let defaults = if start == Start::End { &ends } else { &offsets.starts(&partitions)? };
        for (partition, ledger) in &ledgers {
            if let Some(&offset) = committed.get(partition).or(defaults.get(partition)) {
                ledger.begin_at(offset);
            }
        }
        member.bell.ring();
    }
    let lags = ledgers.iter().filter_map(|(partition, ledger)| {
        u64::try_from(ends.get(partition)? - ledger.resume_offset()?).ok()
    });
    Ok(lags.sum())
}
