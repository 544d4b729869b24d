//! The gateway's Prometheus metrics.

use prometheus::{IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts};
use rtd_model::Table;
use rtd_service::Monitor;

use crate::fleet::Fleet;

pub struct Metrics {
    records: IntCounterVec,
    results: IntCounterVec,
    pub requests: IntCounterVec,
    pub turned_away: IntCounterVec,
    pub sent: IntCounter,
    vehicles: IntGaugeVec,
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
        let vehicles = Opts::new("rtd_live_vehicles", "Vehicles on the map");
        Ok(Self {
            records: counters(
                "rtd_live_records_total",
                "Enriched records read",
                &["feed", "outcome"],
            )?,
            results: counters(
                "rtd_live_results_total",
                "The job's other records read",
                &["feed", "table", "outcome"],
            )?,
            requests: counters("rtd_live_requests_total", "Clients' messages", &by_operation)?,
            turned_away: counters(
                "rtd_live_turned_away_total",
                "Requests refused and connections ended by the gateway",
                &["reason"],
            )?,
            sent: monitor.register(IntCounter::new("rtd_live_sent_total", "Messages sent")?)?,
            vehicles: monitor.register(IntGaugeVec::new(vehicles, &["feed"])?)?,
            connections: gauge("rtd_live_connections", "Open WebSocket connections")?,
            longest_queue: gauge("rtd_live_longest_queue", "Entries in the longest client queue")?,
        })
    }

    pub fn count_record(&self, table: &Table, feed: Option<&str>, outcome: &str) {
        let feed = feed.unwrap_or_default();
        match table.name == Table::POSITIONS.name {
            true => self.records.with_label_values(&[feed, outcome]).inc(),
            false => self.results.with_label_values(&[feed, table.name, outcome]).inc(),
        }
    }

    pub fn count_vehicles(&self, fleet: &Fleet) {
        for feed in fleet.listed() {
            let gauge =
                self.vehicles.with_label_values(&[feed.name.as_deref().unwrap_or_default()]);
            gauge.set(feed.vehicles.len() as i64);
        }
    }

    pub fn turn_away(&self, reason: &str) {
        self.turned_away.with_label_values(&[reason]).inc();
    }
}
