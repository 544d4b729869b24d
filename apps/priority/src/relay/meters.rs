//! The relay's metrics. Every message from the broker ends in exactly one count.

use prometheus::{IntCounter, IntCounterVec, IntGauge, Opts};
use rtd_service::Monitor;

use rtd_mqtt::{Class, Lane};

#[derive(Clone, Copy)]
pub(super) enum Fate {
    Sent,
    /// Pushed out of a full queue.
    Dropped,
    Expired,
    /// The broker sent it again while the relay still had it.
    Duplicate,
    /// Still waiting when the connection ended.
    Disconnected,
}

const FATES: [&str; 5] = ["sent", "dropped", "expired", "duplicate", "disconnected"];

pub(super) struct Meters {
    pub clients: IntGauge,
    pub waiting: IntGauge,
    /// By fate, then for no class and each class.
    messages: [Vec<IntCounter>; FATES.len()],
}

impl Meters {
    pub fn new(monitor: &Monitor) -> prometheus::Result<Self> {
        let options = Opts::new("mqtt_relay_messages_total", "Messages for clients, by outcome");
        let messages = monitor.register(IntCounterVec::new(options, &["class", "outcome"])?)?;
        let by_class = |fate| {
            let classes = ["none"].into_iter().chain(Class::ALL.map(Class::name));
            classes.map(|class| messages.with_label_values(&[class, fate])).collect()
        };
        let gauge = |name, help| monitor.register(IntGauge::new(name, help)?);
        Ok(Self {
            clients: gauge("mqtt_relay_clients", "Open connections")?,
            waiting: gauge("mqtt_relay_waiting", "Messages in all clients' queues")?,
            messages: FATES.map(by_class),
        })
    }

    pub fn count(&self, lane: Lane, fate: Fate) {
        self.messages[fate as usize][lane.class().map_or(0, |class| class as usize + 1)].inc();
    }
}
