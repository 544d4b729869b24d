//! Buses as JSON over MQTT, as a stage in another program's process.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use kstreams::serdes::Registry;
use rtd_inbox::{Inbox, Start, Subscription};
use rtd_mqtt::PrioritySettings;
use rtd_service::{ApplicationSettings, Monitor, Shutdown, TopicSettings};

use crate::MqttSettings;
use crate::depositors::bus;
use crate::dispatch::Dispatcher;
use crate::kind::Source;
use crate::meters::Meters;
use crate::settings::PLAIN_BROKER;
use crate::workers::{STOP_GRACE, read_all};

const IDLE_CHECK: Duration = Duration::from_millis(5);

pub struct BusSink {
    dispatcher: Arc<Dispatcher>,
    registry: Registry,
    prefix: String,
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
        registry: &Registry,
        monitor: &Monitor,
    ) -> Result<Self> {
        let (target, endpoint) = settings.broker()?.context("MQTT_URL is not set")?;
        let mut dispatcher = Dispatcher::new(Arc::new(Meters::new(monitor, None)?), priorities)?;
        dispatcher.add(target, endpoint, monitor)?;
        let prefix = settings.mqtt_topic_prefix.clone();
        Ok(Self { dispatcher: Arc::new(dispatcher), registry: registry.clone(), prefix })
    }

    /// Publishes until the inbox has ended and the broker has it all, or until a stop. Unless
    /// `records_keep`, as on Kafka, a stop waits while the broker takes more, and fails if it leaves
    /// any behind.
    pub fn run(self, inbox: &Inbox, records_keep: bool, stop: &Shutdown) -> Result<()> {
        let Self { dispatcher, registry, prefix } = self;
        let mut handle = bus::json(dispatcher.clone(), &registry, prefix);
        if records_keep {
            let read = read_all(inbox, stop, |delivery| handle(delivery, stop));
            while read.is_ok() && !dispatcher.is_idle() && stop.sleep(IDLE_CHECK) {}
            dispatcher.stop(STOP_GRACE);
            return read;
        }

        let (give_up, mut left) = (Shutdown::new(), 0);
        let read = read_all(inbox, &give_up, |delivery| {
            let has_room = || dispatcher.has_room_for_bus(Source::BusJson);
            if !give_up.is_requested() && wait(&dispatcher, stop, has_room) {
                handle(delivery, stop);
            } else {
                give_up.request();
                left += 1;
            }
        });
        if read.is_ok() && left == 0 {
            wait(&dispatcher, stop, || dispatcher.is_idle());
        }
        dispatcher.stop(STOP_GRACE);
        read?;
        left += dispatcher.cut_short();
        ensure!(left == 0, "stopped with {left} records not published");
        Ok(())
    }
}

/// Waits until `is_done`. Returns false if a stop is requested and the broker takes nothing more.
fn wait(dispatcher: &Dispatcher, stop: &Shutdown, is_done: impl Fn() -> bool) -> bool {
    let (mut published, mut since) = (0, Instant::now());
    while !is_done() {
        let before = std::mem::replace(&mut published, dispatcher.published(PLAIN_BROKER));
        if published > before || !stop.is_requested() {
            since = Instant::now();
        } else if since.elapsed() >= STOP_GRACE {
            return false;
        }
        std::thread::sleep(IDLE_CHECK);
    }
    true
}
