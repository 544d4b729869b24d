//! How a worker joins the consumer group.

use std::time::Duration;

use rdkafka::consumer::Consumer as _;
use rdkafka::error::RDKafkaErrorCode as Code;

use super::Instance;
use crate::Result;
use crate::kafka::failure;
use crate::kafka::native::Consumer;
use crate::kafka::reader::committed_consumer;

pub(super) fn join_group(instance: &Instance, index: usize) -> Result<Consumer> {
    let config = &instance.config;
    let mut settings = instance.connection.consumer_config();
    settings.set("group.id", &config.application_id).set("auto.offset.reset", "earliest");
    // Only `range` keeps equal partition numbers of different topics on one member.
    settings.set("group.protocol", "classic").set("partition.assignment.strategy", "range");
    settings.set("session.timeout.ms", config.session_timeout.as_millis().to_string());
    // Heartbeats bring the news of a rebalance.
    let heartbeat = (config.session_timeout / 3).min(Duration::from_secs(1));
    settings
        .set("heartbeat.interval.ms", heartbeat.as_millis().to_string())
        .remove("group.instance.id");
    if config.static_membership {
        // A static member gets its old partitions back unasked, so other inputs need another name.
        let inputs = instance
            .layout
            .sources
            .iter()
            .map(|(name, topic)| format!("{name} {} ", topic.partitions));
        let inputs = super::times::hash(&inputs.collect::<String>());
        let name = format!("{}-{inputs:08x}-{index}", instance.directory.instance_id());
        settings.set("group.instance.id", name);
    }
    let consumer = committed_consumer(settings)?;
    let topics: Vec<&str> = instance.layout.sources.keys().map(String::as_str).collect();
    consumer.client().subscribe(&topics).map_err(failure::to("subscribe"))?;
    Ok(consumer)
}

/// After an outage longer than its session, librdkafka can send a heartbeat without its member id.
/// The broker takes that for a second member of the same name, and the client gives up for good.
pub(super) fn is_fenced(consumer: &Consumer) -> bool {
    matches!(consumer.client().client().fatal_error(), Some((Code::FencedInstanceId, _)))
}
