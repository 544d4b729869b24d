//! `mec-sink` started before Kafka, as after a power cut.

use anyhow::Result;
use rtd_e2e::{Mosquitto, PrivateServers, Process, binary};

#[test]
fn the_metrics_topic_is_created_once_kafka_is_up() -> Result<()> {
    let (servers, broker) = (PrivateServers::new()?, Mosquitto::start()?);
    let mut command = binary("mec-sink")?;
    command.env("KAFKA_BOOTSTRAP_SERVERS", servers.addresses()?.get("BOOTSTRAP_SERVERS")?);
    command.env("NMI_MQTT_ENABLED", "true").env("NMI_MQTT_BROKER_URI", broker.url());
    let mut sink = Process::spawn(&mut command)?;
    sink.wait_for_log("waiting for Kafka")?;
    servers.up(&["kafka"])?;
    sink.wait_for_log("created topic topic.MecDepositMetrics")?;
    sink.stop()
}
