//! One pipeline's topics, application id and state folders, apart from every other's.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use kstreams::RawRecord;
use kstreams::kafka::{Reader, Start, TopicSpec, Writer, create_topics};
use kstreams::serdes::{Avro, AvroRecord, Serde};
use rdkafka::admin::{AdminClient, AdminOptions};
use rdkafka::client::DefaultClientContext;
use rtd_feed::Simulator;
use tempfile::TempDir;

use crate::offsets::TIMEOUT;
use crate::{Offsets, Process, Servers, binary, wait_until};

/// A name for a topic or a group that no other run uses.
pub fn unique_name(prefix: &str) -> String {
    format!("{prefix}-{:08x}", uuid::Uuid::new_v4().as_fields().0)
}

/// Dropping it deletes every topic whose name holds its own, changelogs included.
pub struct Pipeline {
    pub servers: Servers,
    /// The application id, and the start of every topic's name.
    pub name: String,
    pub positions: String,
    pub enriched: String,
    pub rejected: String,
    pub partitions: i32,
    folder: TempDir,
}

impl Pipeline {
    /// Names for a pipeline on the shared servers. No topic exists yet.
    pub fn new(prefix: &str) -> Result<Self> {
        Self::on(Servers::shared()?, prefix)
    }

    pub fn on(servers: Servers, prefix: &str) -> Result<Self> {
        let name = unique_name(prefix);
        let (positions, enriched) = (format!("{name}-position"), format!("{name}-enriched"));
        let rejected = rtd_model::topics::rejected(&positions);
        Ok(Self {
            servers,
            name,
            positions,
            enriched,
            rejected,
            partitions: 4,
            folder: TempDir::new()?,
        })
    }

    /// A path in the pipeline's temporary folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// One of our binaries, with this pipeline's settings.
    pub fn command(&self, name: &str) -> Result<Command> {
        let mut command = binary(name)?;
        self.configure(&mut command)?;
        Ok(command)
    }

    /// `rtd-feed`, set to publish this many snapshots of a simulated fleet and end.
    pub fn simulated_feed(&self, vehicles: u32, snapshots: u32) -> Result<Command> {
        let mut command = self.command("rtd-feed")?;
        command.arg("--simulate").env("SIMULATE_VEHICLES", vehicles.to_string());
        command.env("SIMULATE_SNAPSHOTS", snapshots.to_string());
        Ok(command)
    }

    /// Gives any program this pipeline's settings. `STATE_DIR` is `path("state")`.
    pub fn configure(&self, command: &mut Command) -> Result<()> {
        for name in ["BOOTSTRAP_SERVERS", "SCHEMA_REGISTRY_URL"] {
            command.env(name, self.servers.get(name)?);
        }
        command.env("POSITION_TOPIC", &self.positions).env("ENRICHED_TOPIC", &self.enriched);
        command.env("APPLICATION_ID", &self.name).env("STATE_DIR", self.path("state"));
        command.env("PARTITIONS", self.partitions.to_string());
        // So that no test can poll the agency's live feed by leaving this out.
        command.env("FEED_URL", self.path("no-feed"));
        Ok(())
    }

    /// Creates the three topics ahead of the stages, keeping records of any age.
    pub fn create_topics(&self) -> Result<()> {
        let topics = [&self.positions, &self.enriched, &self.rejected]
            .map(|name| TopicSpec::new(name, self.partitions).set("retention.ms", "-1"));
        Ok(create_topics(&self.servers.connection()?, &topics)?)
    }

    /// Writes records to the position topic, whichever topic they came from.
    pub fn write_positions(&self, records: &[RawRecord]) -> Result<()> {
        let mut writer = Writer::new(&self.servers.connection()?)?;
        for record in records {
            writer.send(&RawRecord { topic: self.positions.clone(), ..record.clone() })?;
        }
        Ok(writer.flush()?)
    }

    /// Writes `count` positions of a simulated fleet, as if polled every 30 s until about now.
    pub fn write_simulated(&self, vehicles: usize, count: usize) -> Result<()> {
        const INTERVAL: Duration = Duration::from_secs(30);
        ensure!(vehicles > 0, "a fleet needs vehicles");
        // Some reports have no fix and are left out, and brokers refuse records from the future.
        let polls = u32::try_from((count + count / 100) / vehicles + 1)?;
        let start = kstreams::now_millis() - i64::try_from((INTERVAL * polls).as_millis())?;
        let fleet = Simulator::new(vehicles, 1, INTERVAL);
        let positions = fleet.snapshots(start).flat_map(|snapshot| {
            let published = snapshot.timestamp.unwrap_or(start);
            snapshot.positions.into_iter().map(move |position| (position, published))
        });

        let mut serde = Avro::new(&self.servers.registry()?);
        let mut writer = Writer::new(&self.servers.connection()?)?;
        for (position, published) in positions.take(count) {
            let value = serde.encode_value(&self.positions, &position)?;
            writer.send(&RawRecord::new(&self.positions, position.id, value, published))?;
        }
        Ok(writer.flush()?)
    }

    /// The offsets of `topic`, and the job's progress in it.
    pub fn offsets(&self, topic: &str) -> Result<Offsets> {
        Offsets::new(&self.servers.connection()?, topic, &self.name)
    }

    /// Waits until every position written so far is committed. Fails at once if `job` ends.
    pub fn wait_for(&self, job: &mut Process) -> Result<()> {
        let input = self.offsets(&self.positions)?;
        let end = input.end()?;
        wait_until("the job has committed its input", || {
            job.ensure_running()?;
            Ok(input.consumed()? >= end)
        })
    }

    /// Runs `rtd-stream` over the positions written so far, and stops it.
    pub fn run_job(&self) -> Result<()> {
        let mut job = Process::spawn(&mut self.command("rtd-stream")?)?;
        self.wait_for(&mut job)?;
        job.stop()
    }

    /// The records that `topic` holds now, without aborted ones, as they arrive.
    pub fn read(&self, topic: &str) -> Result<impl Iterator<Item = Result<RawRecord>> + use<>> {
        let mut reader = Reader::open(&self.servers.connection()?, topic, Start::Beginning)?;
        let mut next = move || {
            if reader.is_caught_up() {
                return Ok(None);
            }
            let record = reader.poll(TIMEOUT)?;
            ensure!(record.is_some() || reader.is_caught_up(), "reading a topic timed out");
            Ok(record)
        };
        Ok(std::iter::from_fn(move || next().transpose()))
    }

    /// The committed records of `topic`, by partition and offset.
    pub fn committed_records(&self, topic: &str) -> Result<Vec<RawRecord>> {
        let mut records = self.read(topic)?.collect::<Result<Vec<_>>>()?;
        records.sort_by_key(|record| record.partition);
        Ok(records)
    }

    /// The values of [`committed_records`](Self::committed_records).
    pub fn committed_values<T: AvroRecord>(&self, topic: &str) -> Result<Vec<T>> {
        let mut serde = Avro::<T>::new(&self.servers.registry()?);
        self.committed_records(topic)?
            .iter()
            .map(|record| Ok(serde.decode_value(record)?))
            .collect()
    }

    fn delete_topics(&self) -> Result<()> {
        let admin: AdminClient<DefaultClientContext> =
            self.servers.connection()?.client_config().create()?;
        let metadata = admin.inner().fetch_metadata(None, TIMEOUT)?;
        let names = metadata.topics().iter().map(|topic| topic.name());
        let ours: Vec<_> = names.filter(|name| name.contains(&self.name)).collect();
        if !ours.is_empty() {
            futures_executor::block_on(admin.delete_topics(&ours, &AdminOptions::new()))?;
        }
        Ok(())
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        if let Err(error) = self.delete_topics() {
            eprintln!("the topics of {} are left behind: {error:#}", self.name);
        }
    }
}
