//! What an inbox in process holds beyond its queue, so that a stalled stage holds back no other.
//!
//! Records keep their order: none enters the queue while an older one is on disk. Each is either
//! received or counted as lost.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use kstreams::RawRecord;
use parking_lot::{Condvar, Mutex};
use prometheus::IntCounter;

use crate::delivery::Delivery;
use crate::ledger::Receipt;
use crate::queue::Writer;
use crate::spool::Spool;

const ROOM_CHECK: Duration = Duration::from_millis(100);
const LOG_INTERVAL: Duration = Duration::from_secs(60);

/// Where the records go that a stage is not ready for.
#[derive(Clone, Debug)]
pub struct Overflow {
    pub folder: PathBuf,
    /// The most that one inbox keeps there.
    pub bytes: u64,
    pub when_full: WhenFull,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WhenFull {
    /// For a replay, whose input keeps.
    Wait,
    /// For a live feed, which does not.
    DropOldest,
}

impl Default for Overflow {
    fn default() -> Self {
        Self { folder: std::env::temp_dir(), bytes: 1 << 30, when_full: WhenFull::Wait }
    }
}

pub(crate) struct Backlog {
    stage: String,
    when_full: WhenFull,
    state: Mutex<State>,
    shrunk: Condvar,
    pub lost: IntCounter,
}

struct State {
    spool: Spool,
    /// Gone once the input has ended and the spool is empty, which ends the inbox.
    writer: Option<Writer>,
    has_ended: bool,
    /// Why records were lost or held up, until the stage has caught up.
    problem: Option<String>,
    logged: Option<Instant>,
}

impl Backlog {
    pub fn new(stage: &str, writer: Writer, overflow: &Overflow) -> prometheus::Result<Self> {
        let spool = Spool::new(overflow.folder.clone(), overflow.bytes);
        let state =
            State { spool, writer: Some(writer), has_ended: false, problem: None, logged: None };
        Ok(Self {
            stage: stage.to_owned(),
            when_full: overflow.when_full,
            state: Mutex::new(state),
            shrunk: Condvar::new(),
            lost: IntCounter::new(
                format!("rtd_{}_lost_total", stage.replace('-', "_")),
                "Records dropped from the stage's backlog",
            )?,
        })
    }

    /// Takes a batch that is not empty. Returns false if the inbox is closed.
    pub fn add(&self, batch: Vec<RawRecord>) -> bool {
        let mut state = self.state.lock();
        loop {
            let Some(queue) = state.writer.as_ref().filter(|queue| !queue.is_closed()) else {
                self.lost.inc_by(batch.len() as u64);
                return false;
            };
            if state.spool.is_empty() && queue.wait_for_room(Duration::ZERO) {
                queue.push(deliveries(batch));
                state.problem = None;
                return true;
            }
            let obstacle = if state.spool.is_full() {
                "SINK_BACKLOG is full".to_owned()
            } else {
                match state.spool.push(&batch) {
                    Ok(()) => return true,
                    Err(error) => format!("its backlog cannot be written to STATE_DIR ({error})"),
                }
            };
            if self.when_full == WhenFull::Wait {
                self.complain(&mut state, format!("{obstacle}, so the replay waits"));
                self.shrunk.wait_for(&mut state, ROOM_CHECK);
            } else if state.spool.is_empty() {
                self.lose(&mut state, batch.len() as u64, &obstacle);
                return true;
            } else {
                let records = state.spool.shed();
                self.lose(&mut state, records, &obstacle);
            }
        }
    }

    /// Moves records from disk to the queue, while that has room.
    pub fn refill(&self) {
        let mut guard = self.state.lock();
        let state = &mut *guard;
        while let Some(queue) = state.writer.as_ref().filter(|it| it.wait_for_room(Duration::ZERO))
        {
            match state.spool.pop() {
                Ok(Some(batch)) => queue.push(deliveries(batch)),
                Ok(None) => break,
                Err(error) => {
                    let records = state.spool.shed();
                    self.lose(state, records, &format!("its backlog cannot be read ({error})"));
                }
            }
        }
        state.writer.take_if(|_| state.has_ended && state.spool.is_empty());
        self.shrunk.notify_all();
    }

    /// Says that nothing more will be added.
    pub fn end(&self) {
        let state = &mut *self.state.lock();
        state.has_ended = true;
        state.writer.take_if(|_| state.spool.is_empty() || std::thread::panicking());
    }

    /// The number of records on disk.
    pub fn len(&self) -> u64 {
        self.state.lock().spool.len()
    }

    pub fn problem(&self) -> Option<String> {
        self.state.lock().problem.clone()
    }

    fn lose(&self, state: &mut State, records: u64, cause: &str) {
        self.lost.inc_by(records);
        self.complain(state, format!("{cause}; {} records are lost so far", self.lost.get()));
    }

    fn complain(&self, state: &mut State, problem: String) {
        if state.logged.is_none_or(|at| at.elapsed() >= LOG_INTERVAL) {
            tracing::warn!("the {} sink is behind: {problem}", self.stage);
            state.logged = Some(Instant::now());
        }
        state.problem = Some(problem);
    }
}

fn deliveries(batch: Vec<RawRecord>) -> Vec<Delivery> {
    batch.into_iter().map(|record| Delivery { record, receipt: Receipt::detached() }).collect()
}
