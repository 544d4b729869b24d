//! Hands the job's output to the stages after it, each on its own thread behind a bounded queue.

use std::sync::Arc;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::JoinHandle;

use anyhow::{Context, anyhow};
use kstreams::RawRecord;
use rtd_service::Shutdown;

const QUEUED_BATCHES: usize = 4;

/// Takes batches of the job's output, in order. Embedded, they hold every topic that the job
/// writes; on Kafka, the enriched topic from now on, so a stage that must lose nothing there reads
/// it with a consumer group of its own. A slow stage holds back the job, and an error ends the run.
pub trait Stage: FnMut(&[RawRecord]) -> anyhow::Result<()> + Send + 'static {}

impl<F: FnMut(&[RawRecord]) -> anyhow::Result<()> + Send + 'static> Stage for F {}

pub struct Stages {
    queues: Vec<SyncSender<Arc<Vec<RawRecord>>>>,
    threads: Vec<(&'static str, JoinHandle<anyhow::Result<()>>)>,
    shutdown: Shutdown,
}

/// The job's end of the queues. When it is dropped, the stages finish and the run stops.
pub struct Outlet {
    queues: Vec<SyncSender<Arc<Vec<RawRecord>>>>,
    _stop: StopOnDrop,
}

/// Ends the run with the thread that holds it, however that ends.
struct StopOnDrop(Shutdown);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.request();
    }
}

impl Stages {
    pub fn new(shutdown: &Shutdown) -> Self {
        Self { queues: Vec::new(), threads: Vec::new(), shutdown: shutdown.clone() }
    }

    pub fn add(&mut self, name: &'static str, mut stage: impl Stage) -> anyhow::Result<()> {
        let (queue, batches) = sync_channel::<Arc<Vec<RawRecord>>>(QUEUED_BATCHES);
        let stop = StopOnDrop(self.shutdown.clone());
        let thread = std::thread::Builder::new().name(name.into()).spawn(move || {
            let _stop = stop;
            batches.into_iter().try_for_each(|batch| stage(&batch))
        })?;
        self.queues.push(queue);
        self.threads.push((name, thread));
        Ok(())
    }

    /// The way in to the stages added so far.
    pub fn take_outlet(&mut self) -> Outlet {
        Outlet {
            queues: std::mem::take(&mut self.queues),
            _stop: StopOnDrop(self.shutdown.clone()),
        }
    }

    /// Waits for every stage to finish its queue, once the outlet is dropped.
    pub fn join(self) -> anyhow::Result<()> {
        drop(self.queues);
        let mut outcome = Ok(());
        for (name, thread) in self.threads {
            let ended = thread.join().unwrap_or_else(|_| Err(anyhow!("it panicked")));
            outcome = outcome.and(ended.with_context(|| format!("the {name} stage failed")));
        }
        outcome
    }
}

impl Outlet {
    /// Waits while any stage's queue is full.
    pub fn send(&self, records: Vec<RawRecord>) {
        let batch = Arc::new(records);
        for queue in &self.queues {
            // A stage that has failed has stopped the run, and reports when it is joined.
            let _ = queue.send(batch.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failing_stage_stops_the_run_while_the_others_get_everything() {
        let shutdown = Shutdown::new();
        let mut stages = Stages::new(&shutdown);
        let (seen, offsets) = std::sync::mpsc::channel();
        stages.add("broken", |_: &[RawRecord]| Err(anyhow!("disk full"))).unwrap();
        stages.add("sound", move |batch: &[RawRecord]| Ok(seen.send(batch[0].offset)?)).unwrap();

        let outlet = stages.take_outlet();
        (0..20).for_each(|offset| outlet.send(vec![RawRecord { offset, ..RawRecord::default() }]));
        shutdown.wait();
        drop(outlet);

        assert_eq!(
            format!("{:#}", stages.join().unwrap_err()),
            "the broken stage failed: disk full"
        );
        assert!(offsets.iter().eq(0..20));
    }
}
