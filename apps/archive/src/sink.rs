//! The stage that takes the job's records into an archive, from Kafka or in the job's own thread.

use std::time::Duration;

use anyhow::{Context, Result};
use kstreams::RawRecord;
use kstreams::kafka::{Connection, create_topics};
use kstreams::serdes::{Registry, SerdeError};
use prometheus::{IntCounterVec, Opts};
use rtd_inbox::{Inbox, LONG_WAIT, Start, Subscription};
use rtd_model::Table;
use rtd_service::{ApplicationSettings, Backoff, Monitor, Shutdown, TopicSettings, wait_for_kafka};

use crate::ArchiveSettings;
use crate::archive::{Archive, Step};
use crate::rows::{Batch, Decoder};

/// Names the consumer group, the health checks and the metrics.
pub const STAGE: &str = "archive";

const BATCH_SIZE: usize = 5000;

pub struct Sink {
    archive: Archive,
    tables: Vec<Table>,
    names: TopicSettings,
    decoder: Decoder,
    records: IntCounterVec,
    stop: Shutdown,
}

struct Decoded {
    rows: Vec<(Table, Batch)>,
    /// How many records gave the rows.
    records: u64,
    tombstones: u64,
}

impl Sink {
    /// Starts to publish, at first what a killed writer has left.
    pub fn start(
        settings: &ArchiveSettings,
        names: &TopicSettings,
        registry: &Registry,
        monitor: &Monitor,
        stop: &Shutdown,
    ) -> Result<Self> {
        let folder = settings.archive_dir.as_ref().context("ARCHIVE_DIR is not set")?;
        let records = Opts::new("rtd_archive_records_total", "Records, by outcome");
        let records = IntCounterVec::new(records, &["outcome"])?;
        // An alert on a rise needs the series from before it.
        records.with_label_values(&["invalid"]).reset();
        Ok(Self {
            records: monitor.register(records)?,
            archive: Archive::start(folder, settings.archive_interval, monitor)?,
            tables: settings.tables(),
            names: names.clone(),
            decoder: Decoder::new(&settings.tables(), &names.enriched_topic, registry),
            stop: stop.clone(),
        })
    }

    /// Fails if the folder cannot be written.
    pub(crate) fn check(&self) -> Result<()> {
        self.archive.append(&mut Vec::new(), false).context("check ARCHIVE_DIR")
    }

    pub(crate) fn topics(&self) -> impl Iterator<Item = String> {
        self.tables.iter().map(|table| table.topic(&self.names.enriched_topic))
    }

    /// What to give the inbox.
    pub fn subscription(&self, application: &ApplicationSettings) -> Subscription {
        Subscription::shared(application, STAGE, self.topics(), Start::Beginning)
    }

    /// Creates the missing topics, so that a job which does not write one of them does not leave
    /// the sink waiting for it. It waits for a Kafka that is not up yet.
    pub fn create_topics(&self, connection: &Connection, monitor: &Monitor) -> Result<()> {
        let spec = |table: &Table| {
            let spec = self.names.spec(&table.topic(&self.names.enriched_topic));
            if *table == Table::PREDICTIONS { spec.set("cleanup.policy", "compact") } else { spec }
        };
        let specs: Vec<_> = self.tables.iter().map(spec).collect();
        // The inbox's own check takes over under this name.
        let check = format!("{STAGE}-input");
        wait_for_kafka(monitor, &check, &self.stop, || create_topics(connection, &specs))?;
        Ok(())
    }

    /// Archives a Kafka inbox until it ends or a stop is requested, and closes.
    pub fn run(mut self, inbox: &Inbox) -> Result<()> {
        inbox.hurry_on(&self.stop);
        while !self.stop.is_requested()
            && let Some(batch) = inbox.receive(BATCH_SIZE, LONG_WAIT)?
        {
            let (records, receipts): (Vec<_>, Vec<_>) =
                batch.into_iter().map(|delivery| (delivery.record, delivery.receipt)).unzip();
            // Kafka forgets what is settled, so that has to outlast a power cut.
            if self.take(&records, true) {
                receipts.into_iter().for_each(|receipt| receipt.settle());
            }
        }
        self.close()
    }

    /// Publishes all that it has taken.
    pub(crate) fn close(self) -> Result<()> {
        self.archive.close(&self.stop)
    }

    /// Waits until the journal has the records. Returns false if a stop comes first.
    pub(crate) fn take(&mut self, records: &[RawRecord], sync: bool) -> bool {
        let Some(mut decoded) = self.decode(records) else { return false };
        let mut backoff = backoff();
        while !self.append(&mut decoded, sync) {
            if !self.stop.sleep(backoff.next_delay()) {
                return false;
            }
        }
        true
    }

    /// Whether the journal has taken the records, at one attempt.
    pub(crate) fn offer(&mut self, records: &[RawRecord]) -> bool {
        self.decode(records).is_some_and(|mut decoded| self.append(&mut decoded, false))
    }

    fn append(&self, decoded: &mut Decoded, sync: bool) -> bool {
        let is_taken = decoded.rows.is_empty()
            || self.archive.note(Step::Journal, self.archive.append(&mut decoded.rows, sync));
        if is_taken {
            self.count("archived", decoded.records);
            self.count("tombstone", decoded.tombstones);
        }
        is_taken
    }

    /// Waits out an outage of the registry.
    fn decode(&mut self, records: &[RawRecord]) -> Option<Decoded> {
        let (mut count, mut tombstones, mut backoff) = (0, 0, backoff());
        for record in records {
            if !self.decoder.reads(&record.topic) {
                continue;
            }
            let mut added = self.decoder.add(record);
            while let Err(SerdeError::Unavailable(cause)) = added {
                self.archive.note(Step::Decode, Err(anyhow::Error::msg(cause)));
                if !self.stop.sleep(backoff.next_delay()) {
                    return None;
                }
                added = self.decoder.add(record);
            }
            match added {
                Ok(()) if record.value.is_none() => tombstones += 1,
                Ok(()) => count += 1,
                Err(cause) => self.refuse(record, &cause),
            }
        }
        self.archive.note(Step::Decode, Ok(()));
        Some(Decoded { rows: self.decoder.take(), records: count, tombstones })
    }

    fn refuse(&self, RawRecord { topic, partition, offset, .. }: &RawRecord, cause: &SerdeError) {
        self.count("invalid", 1);
        let count = self.records.with_label_values(&["invalid"]).get();
        // A topic that is full of them must not fill the log.
        if count <= 10 || count.is_power_of_two() {
            tracing::warn!(
                "not archiving {topic}, partition {partition}, offset {offset} ({count} so far): {cause}"
            );
        }
    }

    fn count(&self, outcome: &str, records: u64) {
        self.records.with_label_values(&[outcome]).inc_by(records);
    }
}

pub(crate) fn backoff() -> Backoff {
    Backoff::new(Duration::from_millis(200), Duration::from_secs(5))
}
