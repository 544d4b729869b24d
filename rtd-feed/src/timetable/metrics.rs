//! The metrics of one feed's timetable.

use prometheus::{GaugeVec, IntCounterVec, IntGauge, Opts};
use rtd_service::Monitor;

use super::editions::Tally;
use super::standing::Standing;

const NO_LABELS: &[&str] = &[];

pub(super) struct Metrics {
    reads: IntCounterVec,
    trips: IntCounterVec,
    versions: IntGauge,
    healthy: IntGauge,
    // Vectors without labels, so that they are absent until they are known.
    unknown_share: GaugeVec,
    expiry: GaugeVec,
}

impl Metrics {
    pub fn register(monitor: &Monitor, feed: Option<&str>) -> prometheus::Result<Self> {
        let opts = |name: &str, help: &str| {
            let labels = feed.iter().map(|&feed| ("feed".to_owned(), feed.to_owned()));
            Opts::new(format!("rtd_timetable_{name}"), help).const_labels(labels.collect())
        };
        let gauge = |name, help| monitor.register(IntGauge::with_opts(opts(name, help))?);
        let optional = |name, help| monitor.register(GaugeVec::new(opts(name, help), NO_LABELS)?);
        let by_outcome = |name, help, outcomes: &[&str]| {
            let counters = IntCounterVec::new(opts(name, help), &["outcome"])?;
            outcomes.iter().for_each(|outcome| counters.with_label_values(&[outcome]).reset());
            monitor.register(counters)
        };
        Ok(Self {
            reads: by_outcome("reads_total", "Attempts to read", &["new", "unchanged", "failed"])?,
            trips: by_outcome(
                "reports_total",
                "Reports of scheduled trips",
                &["known", "unknown"],
            )?,
            versions: gauge("versions", "Versions that snapshots name")?,
            healthy: gauge("healthy", "1 while a timetable is loaded and fits the feed")?,
            unknown_share: optional("unknown_trip_ratio", "Share of unknown trips, lately")?,
            expiry: optional("expiry_timestamp_seconds", "End of the newest version's last day")?,
        })
    }

    pub fn read(&self, outcome: &str) {
        self.reads.with_label_values(&[outcome]).inc();
    }

    pub fn count(&self, tally: Tally) {
        self.trips.with_label_values(&["known"]).inc_by(tally.known);
        self.trips.with_label_values(&["unknown"]).inc_by(tally.unknown);
    }

    pub fn show(&self, standing: &Standing) {
        let newest = standing.editions.newest();
        self.versions.set(standing.editions.versions().len() as i64);
        self.healthy.set((newest.is_some() && standing.health().healthy).into());
        let expiry = newest.and_then(|timetable| {
            let day_after = timetable.dates()?.end().tomorrow().ok()?;
            let midnight = day_after.to_zoned(timetable.time_zone().clone()).ok()?;
            Some(midnight.timestamp().as_second() as f64)
        });
        for (gauge, value) in
            [(&self.unknown_share, standing.unknown.share()), (&self.expiry, expiry)]
        {
            match value {
                Some(value) => gauge.with_label_values(NO_LABELS).set(value),
                None => gauge.reset(),
            }
        }
    }
}
