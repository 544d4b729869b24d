//! Waiting for a Kafka cluster that is not up yet.

use std::time::{Duration, Instant};

use kstreams::Recovery;

use crate::{Backoff, Health, Monitor, Shutdown};

/// Longer than topics take to be created and groups to be joined, also after a crash.
const USUAL_START: Duration = Duration::from_secs(15);

/// Logs what a starting stage waits for. Stages start in any order, so that is a warning only once
/// it has lasted.
pub struct Waiting {
    since: Instant,
    /// With whether it was told as a warning.
    told: Option<(String, bool)>,
}

impl Waiting {
    pub fn begin() -> Self {
        Self { since: Instant::now(), told: None }
    }

    /// Repeats are left out.
    pub fn tell(&mut self, problem: &str) {
        let now = (problem.to_owned(), self.since.elapsed() >= USUAL_START);
        match self.told.replace(now.clone()) {
            Some(before) if before == now => {}
            _ if now.1 => tracing::warn!("{problem}"),
            _ => tracing::info!("{problem}"),
        }
    }
}

/// Repeats `attempt` while it fails in a way that waiting can cure, and returns `None` if
/// `shutdown` comes first. Meanwhile the health check named `check` fails with the cause, until the
/// caller replaces it.
pub fn wait_for_kafka<T>(
    monitor: &Monitor,
    check: &str,
    shutdown: &Shutdown,
    mut attempt: impl FnMut() -> kstreams::Result<T>,
) -> kstreams::Result<Option<T>> {
    let mut backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(10));
    let mut waiting = Waiting::begin();
    while !shutdown.is_requested() {
        match attempt() {
            Err(error) if error.recovery() == Recovery::Retry => {
                let problem = format!("waiting for Kafka: {error}");
                waiting.tell(&problem);
                monitor.add_check(check, move || Health::failing(&problem));
                shutdown.sleep(backoff.next_delay());
            }
            outcome => return outcome.map(Some),
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use kstreams::Error;

    use super::*;

    fn outage() -> Error {
        Error::Kafka { action: "connect".into(), cause: "no broker".into() }
    }

    #[test]
    fn an_outage_shows_in_health_and_a_refusal_ends_the_wait() {
        let monitor = Monitor::new();
        let mut errors = vec![Error::Config("wrong".into()), outage()];
        let attempt = || Err::<(), _>(errors.pop().unwrap());
        let outcome = wait_for_kafka(&monitor, "job", &Shutdown::new(), attempt);
        assert!(matches!(outcome, Err(Error::Config(_))));
        let check = &monitor.health()["job"];
        assert!(!check.healthy && check.detail.contains("no broker"), "{check:?}");
    }

    #[test]
    fn a_stop_ends_the_wait() {
        let shutdown = Shutdown::new();
        let attempt = || {
            shutdown.request();
            Err::<(), _>(outage())
        };
        assert!(matches!(wait_for_kafka(&Monitor::new(), "job", &shutdown, attempt), Ok(None)));
    }
}
