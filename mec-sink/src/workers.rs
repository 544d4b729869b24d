//! The depositors' threads: each reads one inbox, and any one's failure stops the process.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Result, anyhow};
use parking_lot::Mutex;
use rtd_inbox::{Delivery, Inbox, LONG_WAIT};
use rtd_service::Shutdown;

const BATCH: usize = 100;
/// For connected brokers to take what waits. Container runtimes allow 10 s in all.
pub(crate) const STOP_GRACE: Duration = Duration::from_secs(3);

/// Ends the process with an error, from any thread.
#[derive(Clone)]
pub struct Alarm {
    shutdown: Shutdown,
    first: Arc<Mutex<Option<anyhow::Error>>>,
}

impl Alarm {
    pub fn raise(&self, error: anyhow::Error) {
        self.first.lock().get_or_insert(error);
        self.shutdown.request();
    }
}

pub struct Workers {
    pub alarm: Alarm,
    stop: Shutdown,
    threads: Mutex<Vec<JoinHandle<()>>>,
    inboxes: Mutex<Vec<Arc<Inbox>>>,
}

impl Workers {
    pub fn new(shutdown: &Shutdown) -> Self {
        let alarm = Alarm { shutdown: shutdown.clone(), first: Arc::default() };
        Self { alarm, stop: shutdown.clone(), threads: Mutex::default(), inboxes: Mutex::default() }
    }

    /// Calls `handle` for each record. One whose receipt it drops comes again after a restart.
    pub fn consume(
        &self,
        name: &str,
        inbox: Inbox,
        mut handle: impl FnMut(Delivery, &Shutdown) + Send + 'static,
    ) -> Result<()> {
        let inbox = Arc::new(inbox);
        self.inboxes.lock().push(Arc::clone(&inbox));
        let (alarm, stop, failed) =
            (self.alarm.clone(), self.stop.clone(), format!("{name} failed"));
        self.threads.lock().push(std::thread::Builder::new().name(name.into()).spawn(
            move || {
                let work = || read_all(&inbox, &stop, |delivery| handle(delivery, &stop));
                let ended = catch_unwind(AssertUnwindSafe(work));
                if let Err(error) = ended.unwrap_or_else(|_| Err(anyhow!("it panicked"))) {
                    alarm.raise(error.context(failed));
                }
            },
        )?);
        Ok(())
    }

    /// Stops reading, lets `settle` end what was read, and only then commits.
    pub fn stop(self, settle: impl FnOnce()) -> Result<()> {
        self.stop.request();
        // Their panics were caught, and raised the alarm.
        self.threads.into_inner().into_iter().for_each(|thread| drop(thread.join()));
        settle();
        // Side by side, because each waits for Kafka.
        std::thread::scope(|scope| {
            for inbox in self.inboxes.into_inner() {
                scope.spawn(move || drop(inbox));
            }
        });
        let first = self.alarm.first.lock().take();
        first.map_or(Ok(()), Err)
    }
}

/// Reads until the inbox ends or a stop is requested.
pub fn read_all(inbox: &Inbox, stop: &Shutdown, mut handle: impl FnMut(Delivery)) -> Result<()> {
    inbox.hurry_on(stop);
    while !stop.is_requested()
        && let Some(batch) = inbox.receive(BATCH, LONG_WAIT)?
    {
        batch.into_iter().filter(|delivery| !delivery.receipt.is_revoked()).for_each(&mut handle);
    }
    Ok(())
}
