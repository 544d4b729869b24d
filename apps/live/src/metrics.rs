//! The gateway's Prometheus metrics.

use prometheus::{IntCounter, IntCounterVec, IntGauge, Opts};
use rtd_service::Monitor;

pub struct Metrics {
    pub records: IntCounterVec,
    pub requests: IntCounterVec,
    pub turned_away: IntCounterVec,
    pub sent: IntCounter,
    pub vehicles: IntGauge,
    pub connections: IntGauge,
    pub longest_queue: IntGauge,
}

impl Metrics {
    pub fn register(monitor: &Monitor) -> prometheus::Result<Self> {
        let gauge = |name, help| monitor.register(IntGauge::new(name, help)?);
        let counters = |name, help, labels: &[&str]| {
            monitor.register(IntCounterVec::new(Opts::new(name, help), labels)?)
        };
        let by_operation = ["operation", "outcome"];
        Ok(Self {
            records: counters("rtd_live_records_total", "Enriched records read", &["outcome"])?,
            requests: counters("rtd_live_requests_total", "Clients' messages", &by_operation)?,
            turned_away: counters(
                "rtd_live_turned_away_total",
                "Requests refused and connections ended by the gateway",
                &["reason"],
            )?,
            sent: monitor.register(IntCounter::new("rtd_live_sent_total", "Messages sent")?)?,
            vehicles: gauge("rtd_live_vehicles", "Vehicles on the map")?,
            connections: gauge("rtd_live_connections", "Open WebSocket connections")?,
            longest_queue: gauge("rtd_live_longest_queue", "Entries in the longest client queue")?,
        })
    }

    pub fn turn_away(&self, reason: &str) {
        self.turned_away.with_label_values(&[reason]).inc();
    }
}
