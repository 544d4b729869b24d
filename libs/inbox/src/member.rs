//! An inbox's member of the group: its partitions, the offsets that are safe, and its trouble.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use kstreams_kafka::plumbing::{Bell, Offsets, Partition};
use parking_lot::{Mutex, MutexGuard};

use crate::ledger::{Ledger, Receipt};

pub(crate) struct Member {
    pub topics: Vec<String>,
    /// Ends the wait of the thread that polls.
    pub bell: Bell,
    /// Ends the wait of the thread that probes.
    pub probe_bell: Bell,
    state: Mutex<State>,
}

#[derive(Default)]
pub(crate) struct State {
    pub ledgers: BTreeMap<Partition, Arc<Ledger>>,
    pub has_joined: bool,
    /// Partitions of the first assignment where the client does not know yet where to start. Until
    /// it does, a reader from the end would miss what is written.
    unplaced: BTreeSet<Partition>,
    /// The topics that are known to exist.
    pub found: BTreeSet<String>,
    pub is_finishing: bool,
    pub is_finished: bool,
    pub lag: u64,
    /// Why the last probe failed.
    pub outage: Option<String>,
    /// The client's last complaint, which knows the cause where a probe only times out.
    complaint: Option<(Instant, String)>,
    /// Trouble that a probe does not see. The client repeats it for as long as it lasts.
    refusal: Option<(Instant, String)>,
}

impl Member {
    pub fn new(topics: &[String]) -> Self {
        let (bell, probe_bell, state) = Default::default();
        Self { topics: topics.into(), bell, probe_bell, state }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// For a message.
    pub fn subject(&self) -> String {
        match &self.topics[..] {
            [only] => only.clone(),
            all => format!("{} topics", all.len()),
        }
    }

    pub fn problem(&self) -> Option<String> {
        let state = self.state();
        let recent = |event: &Option<(Instant, String)>| {
            event.clone().filter(|(at, _)| at.elapsed().as_secs() < 15).map(|(_, text)| text)
        };
        let problem = match (&state.outage, recent(&state.complaint)) {
            (Some(outage), Some(cause)) => Some(format!("{outage} ({cause})")),
            (Some(outage), None) => Some(outage.clone()),
            (None, _) => recent(&state.refusal),
        };
        let is_joining = !state.has_joined || !state.unplaced.is_empty();
        let problem = problem.or(is_joining.then(|| "joining the group".into()))?;
        Some(format!("reading {}: {problem}", self.subject()))
    }

    pub fn note_complaint(&self, cause: String) {
        self.state().complaint = Some((Instant::now(), cause));
        self.probe_bell.ring();
    }

    pub fn note_refusal(&self, cause: String) {
        self.note_complaint(cause.clone());
        self.state().refusal = Some((Instant::now(), cause));
    }

    pub fn assign(&self, partitions: &[Partition]) {
        let mut state = self.state();
        if !std::mem::replace(&mut state.has_joined, true) {
            state.unplaced.extend(partitions.iter().cloned());
        }
        state.ledgers.extend(partitions.iter().map(|it| (it.clone(), Arc::default())));
        state.found.extend(partitions.iter().map(|(topic, _)| topic.clone()));
        self.probe_bell.ring();
    }

    pub fn revoke(&self, partitions: &[Partition]) {
        let mut state = self.state();
        for partition in partitions {
            state.ledgers.remove(partition).inspect(|ledger| ledger.revoke());
            state.unplaced.remove(partition);
            state.found.remove(&partition.0);
        }
    }

    /// `None` if the partition is not this member's.
    pub fn issue(&self, partition: &Partition, offset: i64) -> Option<Receipt> {
        self.state().place(partition).map(|ledger| ledger.issue(offset))
    }

    /// Moves past trailing transaction markers and aborted records, which would show as lag.
    pub fn reach_end(&self, partition: &Partition, offset: i64) {
        if let Some(ledger) = self.state().place(partition) {
            ledger.pass(offset);
        }
    }

    /// Where the next owner must start, in the partitions where that is known.
    pub fn resume_offsets(&self) -> Offsets {
        let state = self.state();
        let ledgers = state.ledgers.iter();
        ledgers.filter_map(|(it, ledger)| Some((it.clone(), ledger.resume_offset()?))).collect()
    }

    /// Whether the stage has settled every record that it was given.
    pub fn is_settled(&self) -> bool {
        self.state().ledgers.values().all(|ledger| ledger.is_settled())
    }
}

impl State {
    /// The ledger of a partition that the client has begun to read.
    fn place(&mut self, partition: &Partition) -> Option<&Arc<Ledger>> {
        self.unplaced.remove(partition);
        self.ledgers.get(partition)
    }
}
