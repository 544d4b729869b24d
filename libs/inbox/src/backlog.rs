//! What an inbox in process keeps on disk, so that a stalled stage holds back no other, and a crash
//! loses nothing.
//!
//! Every record is on disk before it is in the queue, and they keep their order. Each is received,
//! left for the next run, or counted as lost.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use kstreams::RawRecord;
use parking_lot::{Condvar, Mutex};
use prometheus::IntCounter;

use crate::delivery::Delivery;
use crate::ledger::{Ledger, Receipt};
use crate::queue::Writer;
use crate::spool::Spool;

const ROOM_CHECK: Duration = Duration::from_millis(100);
const LOG_INTERVAL: Duration = Duration::from_secs(60);

/// Where the records are kept that the stages have not settled.
#[derive(Clone, Debug)]
pub struct Overflow {
    /// Each stage has a folder of its own in it.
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

impl Overflow {
    /// 1 GiB for each stage, past which the feeder waits.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), bytes: 1 << 30, when_full: WhenFull::Wait }
    }
}

pub(crate) struct Backlog {
    stage: String,
    when_full: WhenFull,
    state: Mutex<State>,
    shrunk: Condvar,
    ledger: Arc<Ledger>,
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
    pub fn new(stage: &str, writer: Writer, overflow: &Overflow) -> anyhow::Result<Self> {
        let folder = overflow.folder.join(stage);
        let spool = Spool::open(&folder, overflow.bytes).with_context(|| {
            format!("cannot keep the {stage} sink's backlog in {}", folder.display())
        })?;
        if !spool.is_empty() {
            tracing::info!("{} records of an earlier run wait for the {stage} sink", spool.len());
        }
        let state =
            State { spool, writer: Some(writer), has_ended: false, problem: None, logged: None };
        Ok(Self {
            stage: stage.to_owned(),
            when_full: overflow.when_full,
            state: Mutex::new(state),
            shrunk: Condvar::new(),
            ledger: Arc::default(),
            lost: IntCounter::new(
                format!("rtd_{}_lost_total", stage.replace('-', "_")),
                "Records dropped from the stage's backlog",
            )?,
        })
    }

    /// Takes a batch that is not empty. Returns false if the inbox is closed.
    pub fn add(&self, batch: Vec<RawRecord>) -> bool {
        let mut state = self.state.lock();
        self.note_settled(&mut state);
        loop {
            let State { spool, writer, .. } = &mut *state;
            let Some(queue) = writer.as_ref().filter(|queue| !queue.is_closed()) else {
                if spool.is_full() || spool.push(&batch).is_err() {
                    self.lost.inc_by(batch.len() as u64);
                }
                return false;
            };
            if spool.is_empty() && queue.wait_for_room(Duration::ZERO) {
                let first = spool.push_as_read(&batch);
                queue.push(self.deliveries(first.as_ref().ok().copied(), batch));
                match first {
                    Ok(_) => state.problem = None,
                    Err(error) => self.complain(&mut state, unwritable(&error)),
                }
                return true;
            }
            let obstacle = if state.spool.is_full() {
                "SINK_BACKLOG is full".to_owned()
            } else {
                match state.spool.push(&batch) {
                    Ok(()) => return true,
                    Err(error) => unwritable(&error),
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
        self.note_settled(state);
        while let Some(queue) = state.writer.as_ref().filter(|it| it.wait_for_room(Duration::ZERO))
        {
            match state.spool.pop() {
                Ok(Some((first, batch))) => queue.push(self.deliveries(Some(first), batch)),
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

    /// For a stage that settles nothing more.
    pub fn close(&self) {
        let state = &mut *self.state.lock();
        self.note_settled(state);
        state.spool.close();
    }

    /// The number of records that wait on disk alone.
    pub fn len(&self) -> u64 {
        self.state.lock().spool.len()
    }

    pub fn problem(&self) -> Option<String> {
        self.state.lock().problem.clone()
    }

    fn note_settled(&self, state: &mut State) {
        self.ledger.resume_offset().into_iter().for_each(|number| state.spool.settle(number));
    }

    /// `first` is the first one's number, if they are on disk.
    fn deliveries(&self, first: Option<i64>, batch: Vec<RawRecord>) -> Vec<Delivery> {
        let receipt = |at| first.map_or_else(Receipt::detached, |it| self.ledger.issue(it + at));
        (0..).zip(batch).map(|(at, record)| Delivery { record, receipt: receipt(at) }).collect()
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

fn unwritable(error: &std::io::Error) -> String {
    format!("its backlog cannot be written to STATE_DIR ({error})")
}
