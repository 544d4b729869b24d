//! The archive of a job without Kafka, which the job's own thread writes before it commits. Behind a
//! queue, a SIGKILL would lose what the job's state has already seen.
//!
//! While the folder cannot be written a replay waits. A live feed goes on, and its records wait in
//! a backlog on disk, as those of the other sinks do. They keep their order: none goes straight to
//! the archive while an older one waits.

use std::sync::Arc;
use std::thread::JoinHandle;

use anyhow::{Context, Result, anyhow, ensure};
use kstreams::RawRecord;
use parking_lot::Mutex;
use rtd_inbox::{Feeder, Inbox, LONG_WAIT, Overflow, Receipt, Status, WhenFull};
use rtd_service::{Monitor, Shutdown};

use crate::sink::{STAGE, Sink, backoff};

const BATCH_SIZE: usize = 5000;

pub struct EmbeddedSink {
    writer: Arc<Mutex<Writer>>,
    backlog: Option<Backlog>,
}

struct Writer {
    sink: Sink,
    is_behind: bool,
}

struct Backlog {
    feeder: Feeder,
    status: Status,
    closing: Shutdown,
    /// Ends with the number of records that it had taken and could not write.
    drain: JoinHandle<Result<usize>>,
}

impl EmbeddedSink {
    /// Fails if the folder cannot be written now.
    pub fn start(sink: Sink, overflow: &Overflow, monitor: &Monitor) -> Result<Self> {
        sink.check()?;
        let topics = Vec::from_iter(sink.topics());
        let writer = Arc::new(Mutex::new(Writer { sink, is_behind: false }));
        if overflow.when_full == WhenFull::Wait {
            return Ok(Self { writer, backlog: None });
        }
        let (feeder, inbox) = Inbox::in_process(STAGE, topics, overflow)?;
        let (status, closing) = (inbox.status(), Shutdown::new());
        status.watch(monitor, STAGE)?;
        writer.lock().is_behind = status.lag() > 0;
        let (shared, stop) = (writer.clone(), closing.clone());
        let thread = std::thread::Builder::new().name("archive-backlog".into());
        let drain = thread.spawn(move || drain(&inbox, &shared, &stop))?;
        Ok(Self { writer, backlog: Some(Backlog { feeder, status, closing, drain }) })
    }

    /// Takes the job's output. It fails only if a stop ends a replay's wait for the folder.
    pub fn write(&self, records: &[RawRecord]) -> Result<()> {
        let mut writer = self.writer.lock();
        let Some(backlog) = &self.backlog else {
            ensure!(
                writer.sink.take(records, false),
                "stopped while ARCHIVE_DIR cannot be written"
            );
            return Ok(());
        };
        if writer.is_behind || !writer.sink.offer(records) {
            writer.is_behind = true;
            backlog.feeder.send(records);
        }
        Ok(())
    }

    /// Gives the backlog a last chance, and publishes all that the archive has taken.
    pub fn close(self) -> Result<()> {
        let mut missed = 0;
        if let Some(Backlog { feeder, status, closing, drain }) = self.backlog {
            drop(feeder);
            closing.request();
            let in_hand = drain.join().map_err(|_| anyhow!("its backlog's thread panicked"))??;
            missed = in_hand as u64 + status.undelivered();
        }
        let writer = Arc::into_inner(self.writer).context("the archive is still in use")?;
        let closed = writer.into_inner().sink.close();
        ensure!(missed == 0, "{missed} records did not reach ARCHIVE_DIR, which cannot be written");
        closed
    }
}

fn drain(inbox: &Inbox, writer: &Mutex<Writer>, closing: &Shutdown) -> Result<usize> {
    while let Some(batch) = inbox.receive(BATCH_SIZE, LONG_WAIT)? {
        let (records, receipts): (Vec<_>, Vec<_>) =
            batch.into_iter().map(|delivery| (delivery.record, delivery.receipt)).unzip();
        let mut backoff = backoff();
        loop {
            let is_last_chance = closing.is_requested();
            let mut writer = writer.lock();
            if writer.sink.offer(&records) {
                receipts.into_iter().for_each(Receipt::settle);
                writer.is_behind = inbox.status().lag() > 0;
                break;
            }
            drop(writer);
            if is_last_chance {
                return Ok(records.len());
            }
            closing.sleep(backoff.next_delay());
        }
    }
    Ok(0)
}
