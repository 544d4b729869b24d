//! Asks the cluster for a topic's end offsets at intervals. That gives the lag even while reading is
//! paused, and tells an idle topic from a lost connection.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::ensure;
use kstreams::kafka::Start;
use kstreams_kafka::plumbing::GroupOffsets;
use rtd_service::Shutdown;

use crate::member::Member;

const INTERVAL: Duration = Duration::from_secs(2);
const FINISHING_INTERVAL: Duration = Duration::from_millis(250);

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
    let (mut logged, mut probed, mut was_drained) = (None, Instant::now(), false);
    while stop.sleep(FINISHING_INTERVAL) {
        let state = member.state();
        let may_finish = state.is_finishing && state.has_joined;
        drop(state);
        if !may_finish && probed.elapsed() < INTERVAL {
            continue;
        }
        let result = lag(offsets, member, start);
        probed = Instant::now();
        let is_drained = may_finish && matches!(result, Ok(0));
        let mut state = member.state();
        // Twice, because a transaction's records appear a moment after its commit has returned.
        state.is_finished |= std::mem::replace(&mut was_drained, is_drained) && is_drained;
        state.outage = result.map(|lag| state.lag = lag).err().map(|error| error.to_string());
        drop(state);
        let problem = member.problem();
        if problem.is_some() != logged.is_some() && !stop.is_requested() {
            match &problem {
                Some(problem) => tracing::warn!("{problem}"),
                None => tracing::info!("reading {}", member.topic),
            }
            logged = problem;
        }
    }
}

fn lag(offsets: &GroupOffsets, member: &Member, start: Start) -> anyhow::Result<u64> {
    let ledgers = member.state().ledgers.clone();
    if ledgers.is_empty() {
        ensure!(!offsets.partitions()?.is_empty(), "the topic does not exist yet");
        return Ok(0);
    }
    let partitions = Vec::from_iter(ledgers.keys().copied());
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
    }
    let lags = ledgers.iter().filter_map(|(partition, ledger)| {
        u64::try_from(ends.get(partition)? - ledger.resume_offset()?).ok()
    });
    Ok(lags.sum())
}
