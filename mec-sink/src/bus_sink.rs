//! Buses as JSON over MQTT, as a stage in another program's process.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use kstreams::serdes::Registry;
use mqtt_priority::PrioritySettings;
use rtd_service::inbox::{Inbox, Start, Subscription};
use rtd_service::{ApplicationSettings, Monitor, Shutdown, TopicSettings};

use crate::MqttSettings;
use crate::depositors::bus::{self, Outage};
use crate::dispatch::Dispatcher;
use crate::meters::Meters;
use crate::service::STOP_GRACE;
use crate::workers::read_all;

const IDLE_CHECK: Duration = Duration::from_millis(20);

pub struct BusSink {
    dispatcher: Arc<Dispatcher>,
    registry: Registry,
    prefix: String,
    outage: Outage,
}

impl BusSink {
    pub const STAGE: &str = "mqtt";

    /// The consumer group that `mec-sink` uses too, so either can take over from the other.
    pub fn subscription(application: &ApplicationSettings, topics: &TopicSettings) -> Subscription {
        Subscription::shared(application, Self::STAGE, [&topics.enriched_topic], Start::Beginning)
    }

    /// Starts connecting to `MQTT_URL`.
    pub fn new(
        settings: &MqttSettings,
        priorities: &PrioritySettings,
        outage: Outage,
        registry: &Registry,
        monitor: &Monitor,
    ) -> Result<Self> {
        let (target, endpoint) = settings.broker()?.context("MQTT_URL is not set")?;
        let mut dispatcher = Dispatcher::new(Arc::new(Meters::new(monitor, None)?), priorities)?;
        dispatcher.add(target, endpoint, monitor)?;
        let prefix = settings.mqtt_topic_prefix.clone();
        Ok(Self { dispatcher: Arc::new(dispatcher), registry: registry.clone(), prefix, outage })
    }

    /// Publishes until the inbox has ended and the broker has it all, or until a stop.
    pub fn run(self, inbox: &Inbox, stop: &Shutdown) -> Result<()> {
        let Self { dispatcher, registry, prefix, outage } = self;
        let mut handle = bus::json(dispatcher.clone(), &registry, prefix, outage);
        // Records that keep nowhere else are read to their end, even after a stop.
        let stop_reading = if outage == Outage::Wait { stop.clone() } else { Shutdown::new() };
        let read = read_all(inbox, &stop_reading, |delivery| handle(delivery, stop));
        while read.is_ok() && !dispatcher.is_idle() && stop.sleep(IDLE_CHECK) {}
        dispatcher.stop(STOP_GRACE);
        read
    }
}
