//! The start of `mec-sink`: before Kafka, as after a power cut, and with a newer `.env`.

use anyhow::Result;
use rtd_e2e::{Depositor, Mosquitto, PrivateServers, Process, binary};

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

#[test]
fn a_newer_env_file_that_asks_for_polygons_gets_a_warning() -> Result<()> {
    let (mut depositor, broker) = (Depositor::new("polygons", &["BSM_MQTT"])?, Mosquitto::start()?);
    depositor.add_broker("NMI", &broker).set("DEPOSITORS_POLYGON_MQTT_ENABLED", "True");
    depositor.start()?.wait_for_log("there is no polygon publisher").map(drop)
}
