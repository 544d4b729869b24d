//! The Prometheus series, under jpo-mec-deposit's names, and the log of failures.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use kstreams::now_millis;
use parking_lot::Mutex;
use prometheus::core::Collector;
use prometheus::{GaugeVec, HistogramOpts, HistogramVec, IntCounterVec, IntGauge, Opts};
use rtd_service::Monitor;

use crate::deposit::Outcome;
use crate::kind::Source;
use crate::records::{Recorder, Report};

const BY_TYPE: &[&str] = &["message_type"];
const LOG_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub enum Channel {
    Mqtt,
    Api,
}

fn options(name: &str, help: &str) -> Opts {
    Opts::new(format!("mec_deposit_{name}"), help)
}

fn counter(
    monitor: &Monitor,
    name: &str,
    help: &str,
    labels: &[&str],
) -> prometheus::Result<IntCounterVec> {
    monitor.register(IntCounterVec::new(options(name, help), labels)?)
}

struct ChannelMeters {
    name: &'static str,
    stale: IntCounterVec,
    errors: IntCounterVec,
    seconds: HistogramVec,
    longest: GaugeVec,
    /// Not exposed: the longest since the last [`Meters::age_maxima`].
    longest_lately: GaugeVec,
}

impl ChannelMeters {
    fn new(name: &'static str, monitor: &Monitor) -> prometheus::Result<Self> {
        let named = |suffix| format!("etx_{}_{suffix}", name.to_lowercase());
        let seconds = options(&named("processing_seconds"), "Time from receipt to deposit");
        let longest = options(&named("processing_seconds_max"), "The longest in 1 to 2 minutes");
        Ok(Self {
            name,
            stale: counter(monitor, &named("stale_total"), "Messages too old to send", BY_TYPE)?,
            errors: counter(monitor, &named("error_total"), "Messages that failed", BY_TYPE)?,
            seconds: monitor.register(HistogramVec::new(HistogramOpts::from(seconds), BY_TYPE)?)?,
            longest: monitor.register(GaugeVec::new(longest.clone(), BY_TYPE)?)?,
            longest_lately: GaugeVec::new(longest, BY_TYPE)?,
        })
    }
}

pub struct Meters {
    channels: [ChannelMeters; 2],
    received: IntCounterVec,
    cut: IntCounterVec,
    outcomes: IntCounterVec,
    publishes: IntCounterVec,
    /// By broker, the counter for one kind of drop.
    skipped: HashMap<&'static str, (Outcome, IntCounterVec)>,
    pub etx_publish_rate: IntGauge,
    recorder: Option<Recorder>,
    last_logged: Mutex<HashMap<(&'static str, &'static str), Instant>>,
}

impl Meters {
    pub fn new(monitor: &Monitor, recorder: Option<Recorder>) -> prometheus::Result<Self> {
        let counter = |name: &str, help, labels| counter(monitor, name, help, labels);
        let mut skipped = HashMap::new();
        for broker in ["nmi", "av", "mb"] {
            let name = format!("{broker}_mqtt_circuit_skipped_total");
            let meter = counter(&name, "Messages dropped by the open circuit breaker", &[])?;
            skipped.insert(broker, (Outcome::CircuitOpen, meter));
        }
        let limited = counter("etx_mqtt_ratelimit_skipped_total", "Messages over the rate", &[])?;
        skipped.insert("etx", (Outcome::RateLimited, limited));
        let rate = options("etx_mqtt_publish_rate", "Publishes to ETX in the last second");
        Ok(Self {
            channels: [ChannelMeters::new("MQTT", monitor)?, ChannelMeters::new("API", monitor)?],
            received: counter("mqtt_received_total", "Messages read for the brokers", BY_TYPE)?,
            cut: counter("mqtt_cells_cut_total", "Messages with too many cells", BY_TYPE)?,
            outcomes: counter(
                "mqtt_outcome_total",
                "How each message ended at each broker",
                &["broker", "message_type", "outcome"],
            )?,
            publishes: counter(
                "mqtt_publish_total",
                "Messages that a broker should have got",
                &["broker", "outcome"],
            )?,
            skipped,
            etx_publish_rate: monitor.register(IntGauge::with_opts(rate)?)?,
            recorder,
            last_logged: Mutex::default(),
        })
    }

    /// Starts a broker's series at zero, so that a first failure shows as an increase.
    pub fn add_broker(&self, broker: &str, sources: &[Source]) {
        for outcome in ["success", "failure"] {
            self.publishes.with_label_values(&[broker, outcome]);
        }
        if let Some((_, meter)) = self.skipped.get(broker) {
            meter.with_label_values::<&str>(&[]);
        }
        sources.iter().for_each(|source| self.add_type(Channel::Mqtt, source.name()));
    }

    pub fn add_type(&self, channel: Channel, message_type: &str) {
        let meters = &self.channels[channel as usize];
        meters.stale.with_label_values(&[message_type]);
        meters.errors.with_label_values(&[message_type]);
        meters.seconds.with_label_values(&[message_type]);
        meters.longest.with_label_values(&[message_type]);
    }

    pub fn received(&self, message_type: &'static str, counts: bool, is_cut: bool) {
        self.received.with_label_values(&[message_type]).inc_by(counts.into());
        if is_cut {
            self.cut.with_label_values(&[message_type]).inc();
            self.warn("cut", message_type, "it has more cells than DEPOSITORS_TIM_MAX_CELLS");
        }
    }

    pub fn leg_ended(&self, broker: &str, message_type: &str, outcome: Outcome) {
        if let Some((_, meter)) = self.skipped.get(broker).filter(|(kind, _)| *kind == outcome) {
            meter.with_label_values::<&str>(&[]).inc();
        }
        if !outcome.is_skip() {
            let result = if outcome == Outcome::Success { "success" } else { "failure" };
            self.publishes.with_label_values(&[broker, result]).inc();
        }
        self.outcomes.with_label_values(&[broker, message_type, outcome.name()]).inc();
    }

    pub fn stale(&self, message_type: &'static str) {
        self.channels[Channel::Mqtt as usize].stale.with_label_values(&[message_type]).inc();
        self.warn("stale", message_type, "it is stale");
    }

    /// Counts a message that was deposited everywhere, or failed with `error`. `complete` adds the
    /// details to its record, if records are written.
    pub fn concluded(
        &self,
        channel: Channel,
        message_type: &'static str,
        received_at: Option<i64>,
        error: Option<String>,
        complete: impl FnOnce(Report) -> Report,
    ) {
        let (meters, now) = (&self.channels[channel as usize], now_millis());
        let latency_ms = received_at.map(|then| now.saturating_sub(then).max(0));
        if let Some(error) = &error {
            meters.errors.with_label_values(&[message_type]).inc();
            self.warn(meters.name, message_type, error);
        } else if let Some(seconds) = latency_ms.map(|millis| millis as f64 / 1000.0) {
            meters.seconds.with_label_values(&[message_type]).observe(seconds);
            for gauges in [&meters.longest, &meters.longest_lately] {
                let gauge = gauges.with_label_values(&[message_type]);
                gauge.set(gauge.get().max(seconds));
            }
        }
        if let Some(recorder) = &self.recorder {
            recorder.write(&complete(Report {
                depositor_type: meters.name,
                message_type,
                ode_received_at: received_at,
                mec_deposited_at: now,
                latency_ms,
                success: error.is_none(),
                error_message: error,
                ..Report::default()
            }));
        }
    }

    /// Forgets the maxima from before the previous call.
    pub fn age_maxima(&self) {
        for ChannelMeters { longest, longest_lately, .. } in &self.channels {
            for series in longest.collect().iter().flat_map(|family| family.get_metric()) {
                let labels = [series.get_label()[0].value()];
                let lately = longest_lately.with_label_values(&labels);
                longest.with_label_values(&labels).set(lately.get());
                lately.set(0.0);
            }
        }
    }

    pub fn flush(&self) {
        self.recorder.iter().for_each(Recorder::flush);
    }

    /// Logs a sample of each `subject`, because a fault can repeat thousands of times a second.
    pub fn warn(&self, subject: &'static str, message_type: &'static str, cause: &str) {
        let mut last_logged = self.last_logged.lock();
        let key = (subject, message_type);
        if last_logged.get(&key).is_none_or(|then| then.elapsed() >= LOG_INTERVAL) {
            last_logged.insert(key, Instant::now());
            drop(last_logged);
            tracing::warn!("a {message_type} was not fully deposited: {}", cause.escape_debug());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_time_outlives_one_ageing_but_not_two() {
        let meters = Meters::new(&Monitor::new(), None).unwrap();
        meters.concluded(Channel::Api, "TIM", Some(now_millis() - 5000), None, |report| report);
        let longest = meters.channels[1].longest.with_label_values(&["TIM"]);
        meters.age_maxima();
        assert!(longest.get() >= 5.0);
        meters.age_maxima();
        assert_eq!(longest.get(), 0.0);
    }
}
