//! Waiting for a Kafka cluster that is not up yet.

use std::time::Duration;

use kstreams::Recovery;

use crate::{Backoff, Health, Monitor, Shutdown};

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
    while !shutdown.is_requested() {
        match attempt() {
            Err(error) if error.recovery() == Recovery::Retry => {
                let problem = format!("waiting for Kafka: {error}");
                tracing::warn!("{problem}");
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
