//! Hands the job's output to the stages after it, each on its own thread behind a bounded queue.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::JoinHandle;

use anyhow::{Context, anyhow, ensure};
use kstreams::RawRecord;
use kstreams::kafka::Connection;
use rtd_archive::EmbeddedSink;
use rtd_inbox::{Feeder, Inbox, Overflow, Status, Subscription};
use rtd_service::{Monitor, Shutdown};

const QUEUED_BATCHES: usize = 4;

/// Takes batches of the job's output, in order. Embedded, they hold every topic that the job
/// writes; on Kafka, the enriched topic from now on, so a stage that must lose nothing there uses
/// [`Stages::add_sink`]. A slow stage holds back the job, and an error ends the run.
pub trait Stage: FnMut(&[RawRecord]) -> anyhow::Result<()> + Send + 'static {}

impl<F: FnMut(&[RawRecord]) -> anyhow::Result<()> + Send + 'static> Stage for F {}

pub struct Stages {
    queues: Vec<SyncSender<Arc<Vec<RawRecord>>>>,
    threads: Vec<(&'static str, JoinHandle<anyhow::Result<()>>)>,
    inboxes: Vec<(&'static str, Status)>,
    feeders: Vec<Feeder>,
    archive: Option<Arc<EmbeddedSink>>,
    /// For the sinks, when embedded.
    overflow: Overflow,
    shutdown: Shutdown,
    is_winding_down: Arc<AtomicBool>,
}

/// The job's end of the queues. When it is dropped, the stages finish and the run stops.
pub struct Outlet {
    queues: Vec<SyncSender<Arc<Vec<RawRecord>>>>,
    feeders: Vec<Feeder>,
    archive: Option<Arc<EmbeddedSink>>,
    _stop: StopOnDrop,
}

/// Ends the run with the thread that holds it, however that ends, unless the run is winding down.
struct StopOnDrop {
    shutdown: Shutdown,
    is_winding_down: Arc<AtomicBool>,
}

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        if !self.is_winding_down.load(Ordering::SeqCst) {
            self.shutdown.request();
        }
    }
}

impl Stages {
    pub fn new(shutdown: &Shutdown, overflow: Overflow) -> Self {
        Self {
            queues: Vec::new(),
            threads: Vec::new(),
            inboxes: Vec::new(),
            feeders: Vec::new(),
            archive: None,
            overflow,
            shutdown: shutdown.clone(),
            is_winding_down: Arc::default(),
        }
    }

    pub fn add(&mut self, name: &'static str, mut stage: impl Stage) -> anyhow::Result<()> {
        let (queue, batches) = sync_channel::<Arc<Vec<RawRecord>>>(QUEUED_BATCHES);
        self.queues.push(queue);
        self.spawn(name, move || batches.into_iter().try_for_each(|batch| stage(&batch)))
    }

    /// Adds a stage that reads an inbox: on Kafka as `subscription` says, and embedded, the job's
    /// output to its topics, which is on disk before the job commits it. `run` should return
    /// when the inbox ends or a stop is requested.
    pub fn add_sink(
        &mut self,
        name: &'static str,
        kafka: Option<&Connection>,
        subscription: &Subscription,
        monitor: &Monitor,
        run: impl FnOnce(&Inbox, &Shutdown) -> anyhow::Result<()> + Send + 'static,
    ) -> anyhow::Result<()> {
        let inbox = match kafka {
            Some(connection) => Inbox::kafka(connection, subscription)?,
            None => {
                let (feeder, inbox) =
                    Inbox::in_process(name, &subscription.topics, &self.overflow)?;
                self.feeders.push(feeder);
                inbox
            }
        };
        inbox.status().watch(monitor, name)?;
        self.inboxes.push((name, inbox.status()));
        let shutdown = self.shutdown.clone();
        self.spawn(name, move || run(&inbox, &shutdown))
    }

    /// Has an embedded job's own thread write to `sink`, before it commits.
    pub fn add_archive(
        &mut self,
        sink: rtd_archive::Sink,
        monitor: &Monitor,
    ) -> anyhow::Result<()> {
        self.archive = Some(Arc::new(EmbeddedSink::start(sink, &self.overflow, monitor)?));
        Ok(())
    }

    /// Lets the sinks take as long as they need over the rest of the output, when the feed has
    /// simply ended. A signal still stops them.
    pub fn wind_down(&self) {
        self.is_winding_down.store(true, Ordering::SeqCst);
    }

    /// Tells how many records wait in this process for the sink that is furthest behind.
    pub fn waiting(&self) -> impl Fn() -> u64 + use<> {
        let inboxes: Vec<_> = self.inboxes.iter().map(|(_, inbox)| inbox.clone()).collect();
        move || inboxes.iter().map(|it| it.lag().min(it.undelivered())).max().unwrap_or(0)
    }

    fn stop_on_drop(&self) -> StopOnDrop {
        StopOnDrop {
            shutdown: self.shutdown.clone(),
            is_winding_down: self.is_winding_down.clone(),
        }
    }

    fn spawn(
        &mut self,
        name: &'static str,
        body: impl FnOnce() -> anyhow::Result<()> + Send + 'static,
    ) -> anyhow::Result<()> {
        let stop = self.stop_on_drop();
        let thread = std::thread::Builder::new().name(name.into()).spawn(move || {
            let _stop = stop;
            body()
        })?;
        self.threads.push((name, thread));
        Ok(())
    }

    /// The way in to the stages added so far.
    pub fn take_outlet(&mut self) -> Outlet {
        Outlet {
            queues: std::mem::take(&mut self.queues),
            feeders: std::mem::take(&mut self.feeders),
            archive: self.archive.clone(),
            _stop: self.stop_on_drop(),
        }
    }

    /// Waits for every stage to finish its queue, once the outlet is dropped.
    pub fn join(self) -> anyhow::Result<()> {
        drop((self.queues, self.feeders));
        for (name, inbox) in &self.inboxes {
            inbox.finish();
            if inbox.undelivered() > 0 && inbox.lag() > 0 {
                tracing::info!("{} records still wait for the {name} sink", inbox.lag());
            }
        }
        let archive = self.archive.and_then(Arc::into_inner);
        let mut outcome =
            archive.map_or(Ok(()), EmbeddedSink::close).context("the archive stage failed");
        for (name, thread) in self.threads {
            let ended = thread.join().unwrap_or_else(|_| Err(anyhow!("it panicked")));
            outcome = outcome.and(ended.with_context(|| format!("the {name} stage failed")));
        }
        let mut missed = Vec::new();
        for (name, inbox) in self.inboxes.iter().filter(|(_, inbox)| inbox.undelivered() > 0) {
            missed.push(format!("{} records did not reach the {name} sink", inbox.undelivered()));
        }
        ensure!(outcome.is_err() || missed.is_empty(), missed.join("; "));
        missed.iter().for_each(|line| tracing::error!("{line}"));
        outcome
    }
}

impl Outlet {
    /// Like [`Self::send`], after the archive has them safely.
    pub fn archive_and_send(&self, records: Vec<RawRecord>) -> anyhow::Result<()> {
        if let Some(archive) = &self.archive {
            archive.write(&records)?;
        }
        self.send(records);
        Ok(())
    }

    /// Waits while any stage's queue is full.
    pub fn send(&self, records: Vec<RawRecord>) {
        let batch = Arc::new(records);
        for queue in &self.queues {
            // A stage that has failed has stopped the run, and reports when it is joined.
            let _ = queue.send(batch.clone());
        }
        for feeder in &self.feeders {
            // So does a sink that has closed its inbox.
            feeder.send(&batch);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failing_stage_stops_the_run_while_the_others_get_everything() {
        let shutdown = Shutdown::new();
        let mut stages = Stages::new(&shutdown, Overflow::new("unused"));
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
