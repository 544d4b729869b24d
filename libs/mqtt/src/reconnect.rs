//! The one loop that keeps a broker connected. What happens on a connection is a [`Session`]'s job.

use std::time::{Duration, Instant};

use rtd_service::Backoff;

use crate::{Endpoint, Link};

const FIRST_RETRY: Duration = Duration::from_millis(100);

/// The use that is made of one connection after another.
pub trait Session {
    /// The pauses between attempts grow up to this.
    const LONGEST_RETRY: Duration;
    /// A connection that is ready for less time counts as one more failure in a row.
    const LASTING: Duration;

    /// One connection's whole life. It sets `ready_at` once it works, and `Ok` ends the loop.
    fn run(
        &self,
        endpoint: &Endpoint,
        link: &mut impl Link,
        ready_at: &mut Option<Instant>,
    ) -> impl Future<Output = anyhow::Result<()>>;

    /// Reports why there is no connection, and waits for `pause`. Returns whether to try again.
    fn recover(&self, problem: String, pause: Duration) -> impl Future<Output = bool>;
}

/// Runs `session` on each new connection to the link's broker, until it says to stop.
pub async fn stay_connected<S: Session>(session: &S, link: &mut impl Link) {
    let mut backoff = Backoff::new(FIRST_RETRY, S::LONGEST_RETRY);
    let mut failures = 0_u32;
    loop {
        let mut ready_at = None;
        let problem = match ask(link, failures) {
            Ok(endpoint) => match session.run(&endpoint, link, &mut ready_at).await {
                Ok(()) => return,
                Err(cause) => format!("{}: {cause}", endpoint.url),
            },
            Err(cause) => cause,
        };
        if ready_at.is_some_and(|since| since.elapsed() >= S::LASTING) {
            failures = 0;
            backoff.reset();
        }
        failures = failures.saturating_add(1);
        if !session.recover(problem, backoff.next_delay()).await {
            return;
        }
    }
}

/// On a thread of its own, because a link may use a blocking client, which a runtime forbids.
fn ask(link: &mut impl Link, failures: u32) -> Result<Endpoint, String> {
    std::thread::scope(|scope| {
        let asking = std::thread::Builder::new().spawn_scoped(scope, || link.endpoint(failures));
        let asking = asking.map_err(|error| format!("cannot start a thread: {error}"))?;
        asking.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;

    /// Notes the failures that it is told of.
    struct Counting(Vec<u32>);

    impl Link for Counting {
        fn endpoint(&mut self, failures: u32) -> Result<Endpoint, String> {
            assert!(tokio::runtime::Handle::try_current().is_err());
            self.0.push(failures);
            let url = "mqtt://me:hunter2@127.0.0.1".parse().unwrap();
            Ok(Endpoint { url, client_id: String::new(), tls: None, greeting: None })
        }
    }

    /// Its third connection works for a while, and it stops after the fourth.
    struct Flaky(RefCell<Vec<Duration>>);

    impl Session for Flaky {
        const LONGEST_RETRY: Duration = Duration::from_secs(5);
        const LASTING: Duration = Duration::ZERO;

        async fn run(
            &self,
            _: &Endpoint,
            _: &mut impl Link,
            ready_at: &mut Option<Instant>,
        ) -> anyhow::Result<()> {
            *ready_at = (self.0.borrow().len() == 2).then(Instant::now);
            anyhow::bail!("broken")
        }

        async fn recover(&self, problem: String, pause: Duration) -> bool {
            assert_eq!(problem, "mqtt://127.0.0.1:1883: broken");
            self.0.borrow_mut().push(pause);
            self.0.borrow().len() < 4
        }
    }

    #[tokio::test]
    async fn failures_and_pauses_grow_until_a_connection_lasts() {
        let (session, mut link) = (Flaky(RefCell::default()), Counting(Vec::new()));
        stay_connected(&session, &mut link).await;
        assert_eq!(link.0, [0, 1, 2, 1]);
        let steps: Vec<_> = session.0.take().iter().map(|it| it.as_millis() / 100).collect();
        assert_eq!(steps, [1, 2, 1, 2]);
    }
}
