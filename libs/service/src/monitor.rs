//! A process's metrics and health checks, and the HTTP endpoint that serves them.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use parking_lot::RwLock;
use prometheus::core::Collector;
use prometheus::proto::MetricFamily;
use prometheus::{IntGaugeVec, Opts};
use serde::Serialize;

use crate::server::{Limits, Listener, Protocol, host_name, only_for_hosts};

/// Each binary's default port, so that all can run on one machine.
pub mod ports {
    pub const RTD: u16 = 9460;
    pub const FEED: u16 = 9461;
    pub const STREAM: u16 = 9462;
    pub const ELASTIC: u16 = 9463;
    pub const ARCHIVE: u16 = 9464;
    pub const PUBSUB: u16 = 9465;
    pub const RELAY: u16 = 9466;
    pub const LIVE: u16 = 9467;
    /// As jpo-mec-deposit's.
    pub const MEC: u16 = 8082;
}

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Monitoring")]
pub struct MonitorSettings {
    /// Where to serve /metrics and /health: HOST:PORT, or a port on loopback [default: 9460 for
    /// rtd, 9461 for rtd-feed, 9462 for rtd-stream, 9463 for elastic-sink, 9464 for archive-sink,
    /// 9465 for rtd-pubsub,
    /// 9466 for the relay, 9467 for rtd-live, 8082 for mec-sink, or a free port if that is taken]
    #[arg(long, env, value_name = "ADDRESS", value_parser = crate::settings::listen_address)]
    pub metrics_listen: Option<SocketAddr>,

    /// On loopback, the names that it answers to besides localhost, such as a reverse proxy's
    #[arg(long, env, value_name = "NAMES", value_delimiter = ',', value_parser = host_name)]
    pub metrics_allowed_hosts: Vec<String>,
}

/// The result of one health check.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Health {
    pub healthy: bool,
    /// For a person: what is happening, or what is wrong. Never a credential.
    pub detail: String,
}

impl Health {
    pub fn ok(detail: impl Into<String>) -> Self {
        Self { healthy: true, detail: detail.into() }
    }

    pub fn failing(detail: impl Into<String>) -> Self {
        Self { healthy: false, detail: detail.into() }
    }
}

type Check = Box<dyn Fn() -> Health + Send + Sync>;

/// The metrics and checks of one process, shared by its clones. Both can be added at any time.
#[derive(Clone, Default)]
pub struct Monitor {
    registry: prometheus::Registry,
    checks: Arc<RwLock<BTreeMap<String, Check>>>,
}

impl Monitor {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn registry(&self) -> &prometheus::Registry {
        &self.registry
    }

    /// Registers `metric` and hands it back.
    pub fn register<M>(&self, metric: M) -> prometheus::Result<M>
    where
        M: Collector + Clone + 'static,
    {
        self.registry.register(Box::new(metric.clone()))?;
        Ok(metric)
    }

    /// Adds or replaces a check. It runs on every request, so it must not block.
    pub fn add_check(&self, name: &str, check: impl Fn() -> Health + Send + Sync + 'static) {
        let mut checks = self.checks.write();
        checks.insert(name.to_owned(), Box::new(check));
    }

    /// Runs every check.
    pub fn health(&self) -> BTreeMap<String, Health> {
        let checks = self.checks.read();
        checks.iter().map(|(name, check)| (name.clone(), check())).collect()
    }

    /// The `/metrics` page, to serve under another path too.
    pub fn metrics_route() -> axum::routing::MethodRouter<Self> {
        get(metrics)
    }

    /// Serves `/metrics` and `/health` on a background thread until the process ends.
    pub fn serve(
        &self,
        settings: &MonitorSettings,
        default_port: u16,
    ) -> anyhow::Result<SocketAddr> {
        self.serve_with(settings, default_port, Router::new())
    }

    /// Like [`Monitor::serve`], with a stage's own `routes` beside the two.
    pub fn serve_with(
        &self,
        settings: &MonitorSettings,
        default_port: u16,
        routes: Router,
    ) -> anyhow::Result<SocketAddr> {
        let mut routes = Router::new()
            .route("/metrics", get(metrics))
            .route("/health", get(health))
            .with_state(self.clone())
            .merge(routes);
        let listener =
            Listener::for_setting("METRICS_LISTEN", settings.metrics_listen, default_port)?;
        let address = listener.address();
        if address.ip().is_loopback() {
            let names = settings.metrics_allowed_hosts.clone();
            routes = only_for_hosts(routes, "METRICS_ALLOWED_HOSTS", names);
        }
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let serving = listener.serve(Protocol::Http, Limits::default(), routes);
        std::thread::Builder::new()
            .name("monitor".into())
            .spawn(move || runtime.block_on(serving))?;
        tracing::info!("serving http://{address}/metrics and /health");
        Ok(address)
    }
}

async fn metrics(State(monitor): State<Monitor>) -> Response {
    let mut families = monitor.registry.gather();
    families.extend(health_metric(&monitor).into_iter().flatten());
    // A feed without a name has no label.
    for metric in families.iter_mut().flat_map(|family| family.mut_metric()) {
        let labels = metric.take_label().into_iter().filter(|label| !label.value().is_empty());
        metric.set_label(labels.collect());
    }
    match prometheus::TextEncoder::new().encode_to_string(&families) {
        Ok(text) => ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}

fn health_metric(monitor: &Monitor) -> prometheus::Result<Vec<MetricFamily>> {
    let opts = Opts::new("rtd_health", "1 while this check of /health passes");
    let gauges = IntGaugeVec::new(opts, &["check"])?;
    for (name, health) in monitor.health() {
        gauges.with_label_values(&[name]).set(health.healthy.into());
    }
    let mut families = gauges.collect();
    families.retain(|family| !family.get_metric().is_empty());
    Ok(families)
}

async fn health(State(monitor): State<Monitor>) -> Response {
    let checks = monitor.health();
    // A process with no checks yet is still starting.
    let healthy = !checks.is_empty() && checks.values().all(|check| check.healthy);
    let status = if healthy { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    (status, Json(serde_json::json!({ "healthy": healthy, "checks": checks }))).into_response()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fetch(address: SocketAddr, path: &str) -> (u16, String) {
        let builder = crate::http::client_builder(std::time::Duration::from_secs(30), None);
        let client = builder.unwrap().build().unwrap();
        let response = client.get(format!("http://{address}{path}")).send().unwrap();
        (response.status().as_u16(), response.text().unwrap())
    }

    #[test]
    fn health_is_200_only_while_every_check_passes() {
        let monitor = Monitor::new();
        let address = monitor.serve(&MonitorSettings::default(), 0).unwrap();
        assert_eq!(fetch(address, "/health").0, 503);
        monitor.add_check("feed", || Health::ok("polling"));
        let body = r#"{"healthy":true,"checks":{"feed":{"healthy":true,"detail":"polling"}}}"#;
        assert_eq!(fetch(address, "/health"), (200, body.to_owned()));
        monitor.add_check("kafka", || Health::failing("down"));
        assert_eq!(fetch(address, "/health").0, 503);
        let metrics = fetch(address, "/metrics").1;
        for line in [r#"rtd_health{check="feed"} 1"#, r#"rtd_health{check="kafka"} 0"#] {
            assert!(metrics.contains(line), "{metrics}");
        }
    }

    #[test]
    fn metrics_are_served_beside_a_stages_own_routes() {
        let monitor = Monitor::new();
        let routes = Router::new().route("/own", get(async || "mine"));
        let address = monitor.serve_with(&MonitorSettings::default(), 0, routes).unwrap();
        monitor
            .register(prometheus::IntCounter::new("polls_total", "Polls").unwrap())
            .unwrap()
            .inc();
        assert!(fetch(address, "/metrics").1.contains("polls_total 1"));
        assert_eq!(fetch(address, "/own").1, "mine");
    }
}
