//! Logging to standard error, filtered by `RUST_LOG`, or else by Spring's `LOGGING_LEVEL`.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::EnvFilter;
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

const CLIENT_WARNINGS_PER_PERIOD: u32 = 3;
const PERIOD: Duration = Duration::from_secs(30);

pub(crate) fn init(level: Option<LevelFilter>) {
    let variables = ["RUST_LOG", "LOGGING_LEVEL"].into_iter().flat_map(std::env::var);
    let mut given = level.map(|level| level.to_string()).into_iter().chain(variables);
    let directives = given.find(|text| !text.trim().is_empty()).unwrap_or_default();
    let filter = EnvFilter::builder()
        .with_default_directive(LevelFilter::INFO.into())
        .parse_lossy(directives.trim())
        // Below this level the HTTP client logs whole URLs, keys included.
        .add_directive("reqwest=warn".parse().expect("the directive is well formed"));
    let colour_refused = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal() && !colour_refused)
        // Otherwise a closed standard error makes every log call panic.
        .log_internal_errors(false)
        .finish()
        .with(ClientWarningLimit::new())
        .init();
}

/// While no broker is reachable, librdkafka warns some twenty times a second, which would fill a
/// disk in a long outage. The stages report the outage themselves, at each retry.
struct ClientWarningLimit(Mutex<(Instant, u32)>);

impl ClientWarningLimit {
    fn new() -> Self {
        Self(Mutex::new((Instant::now(), 0)))
    }

    fn admits(&self, now: Instant) -> bool {
        let (since, count) = &mut *self.0.lock();
        if now.saturating_duration_since(*since) >= PERIOD {
            (*since, *count) = (now, 0);
        }
        *count = count.saturating_add(1);
        *count <= CLIENT_WARNINGS_PER_PERIOD
    }
}

impl<S: Subscriber> Layer<S> for ClientWarningLimit {
    fn event_enabled(&self, event: &Event<'_>, _: Context<'_, S>) -> bool {
        let event = event.metadata();
        // rdkafka's own records arrive through the `log` crate.
        let is_from_client = matches!(event.target(), "librdkafka" | "log");
        !(is_from_client && *event.level() <= Level::WARN) || self.admits(Instant::now())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_period_admits_a_few_client_warnings() {
        let limit = ClientWarningLimit::new();
        for time in [Instant::now(), Instant::now() + PERIOD * 2] {
            assert_eq!((0..100).filter(|_| limit.admits(time)).count(), 3);
        }
    }
}
