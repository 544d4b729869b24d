//! Sets up `mec-sink` with jpo-mec-deposit's variables, on topics of its own.

use std::process::Command;

use anyhow::Result;
use kstreams::RawRecord;
use kstreams::kafka::{TopicSpec, Writer, create_topics};
use kstreams::serdes::{Avro, Serde};
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::{Offset, TopicPartitionList};
use rtd_model::BusPositionSpeed;

use crate::{Mosquitto, Offsets, Pipeline, Process, binary, wait_until};

/// An input is named as in the variables: `BSM_MQTT`, `TIM_API`, `BUS_MQTT`.
pub struct Depositor {
    pub pipeline: Pipeline,
    pub command: Command,
}

impl Depositor {
    /// With only `inputs` enabled. Their groups start at the beginning, so records can be written
    /// at any time.
    pub fn new(prefix: &str, inputs: &[&str]) -> Result<Self> {
        Self::on(Pipeline::new(prefix)?, inputs)
    }

    /// The same, on the servers and under the name of `pipeline`.
    pub fn on(mut pipeline: Pipeline, inputs: &[&str]) -> Result<Self> {
        pipeline.partitions = 1;
        let mut command = binary("mec-sink")?;
        pipeline.configure(&mut command)?;
        command.env_remove("BOOTSTRAP_SERVERS").env("SPRING_PROFILES_ACTIVE", "docker");
        command.env("KAFKA_BOOTSTRAP_SERVERS", pipeline.servers.get("BOOTSTRAP_SERVERS")?);
        command.env("KAFKA_CONSUMER_GROUP_ID", &pipeline.name);
        command.env("ETX_MQTT_MULTI_BROKER_ENABLED", "True");
        for kind in ["BSM", "PSM", "SPAT", "TIM", "MAP", "SDSM"] {
            command.env(format!("DEPOSITORS_{kind}_MQTT_ENABLED"), "False");
            command.env(format!("DEPOSITORS_{kind}_API_ENABLED"), "False");
        }

        let mut this = Self { pipeline, command };
        let connection = this.pipeline.servers.connection()?;
        let names = inputs.iter().chain(&["METRICS"]).map(|input| this.topic(input));
        create_topics(&connection, &names.map(|name| TopicSpec::new(name, 1)).collect::<Vec<_>>())?;
        this.command.env("METRICS_KAFKA_TOPIC", this.topic("METRICS"));
        for input in inputs {
            let topic = this.topic(input);
            this.command.env(format!("DEPOSITORS_{input}_ENABLED"), "True");
            this.command.env(format!("DEPOSITORS_{input}_KAFKA_TOPIC"), &topic);
            let consumer: BaseConsumer =
                connection.client_config().set("group.id", this.group(input)).create()?;
            let mut start = TopicPartitionList::new();
            start.add_partition_offset(&topic, 0, Offset::Offset(0))?;
            wait_until("the group exists", || {
                Ok(consumer.commit(&start, CommitMode::Sync).is_ok())
            })?;
        }
        Ok(this)
    }

    pub fn topic(&self, input: &str) -> String {
        match input {
            "BUS_MQTT" => self.pipeline.enriched.clone(),
            _ => format!("{}-{input}", self.pipeline.name),
        }
    }

    fn group(&self, input: &str) -> String {
        let role = if input == "GEOHASH_MQTT" { "publisher" } else { "depositor" };
        format!("{}-{}-{role}", self.pipeline.name, input.to_lowercase().replace('_', "-"))
    }

    pub fn offsets(&self, input: &str) -> Result<Offsets> {
        Offsets::new(&self.pipeline.servers.connection()?, &self.topic(input), &self.group(input))
    }

    pub fn set(&mut self, name: &str, value: impl AsRef<std::ffi::OsStr>) -> &mut Self {
        self.command.env(name, value);
        self
    }

    /// Enables `NMI`, `AV` or `MB`, with a rate that is no limit.
    pub fn add_broker(&mut self, name: &str, broker: &Mosquitto) -> &mut Self {
        self.set(&format!("{name}_MQTT_ENABLED"), "True");
        self.set(&format!("{name}_MQTT_BROKER_URI"), broker.url());
        self.set(&format!("{name}_MQTT_PUBLISH_RATE"), "1000000")
    }

    pub fn start(&mut self) -> Result<Process> {
        Process::spawn(&mut self.command)
    }

    /// Starts it, and waits until every broker is connected and every group is joined.
    pub fn start_healthy(&mut self) -> Result<Process> {
        let mut sink = self.start()?;
        wait_until("mec-sink is healthy", || {
            sink.ensure_running()?;
            let (status, checks) = sink.get("/health")?;
            Ok(status == 200 && checks.contains("-input"))
        })?;
        Ok(sink)
    }

    pub fn write(
        &self,
        input: &str,
        values: impl IntoIterator<Item = impl Into<Vec<u8>>>,
    ) -> Result<()> {
        let mut writer = Writer::new(&self.pipeline.servers.connection()?)?;
        for value in values {
            writer.send(&RawRecord::new(
                self.topic(input),
                "",
                value.into(),
                kstreams::now_millis(),
            ))?;
        }
        Ok(writer.flush()?)
    }

    pub fn write_buses(&self, buses: &[BusPositionSpeed]) -> Result<()> {
        let mut serde = Avro::new(&self.pipeline.servers.registry()?);
        let values = buses.iter().map(|bus| serde.encode_value(&self.pipeline.enriched, bus));
        self.write("BUS_MQTT", values.collect::<Result<Vec<_>, _>>()?)
    }
}
