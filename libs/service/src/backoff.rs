//! Delays between retries.

use std::time::Duration;

/// Delays that double from `first` up to `limit`. Each is lengthened by up to a quarter, so that
/// instances which failed together do not retry together, and none is ever shorter than `first`.
#[derive(Clone, Debug)]
pub struct Backoff {
    first: Duration,
    limit: Duration,
    next: Duration,
}

impl Backoff {
    pub fn new(first: Duration, limit: Duration) -> Self {
        Self { first, limit: limit.max(first), next: first }
    }

    /// How long to wait after one more failure.
    pub fn next_delay(&mut self) -> Duration {
        let delay = self.next;
        self.next = delay.saturating_mul(2).min(self.limit);
        delay.saturating_add(delay.mul_f64(rand::random_range(0.0..0.25)))
    }

    /// Starts again from the first delay, after a success.
    pub fn reset(&mut self) {
        self.next = self.first;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_double_up_to_the_limit_and_start_again_after_a_reset() {
        let mut backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(5));
        for base in [1.0, 2.0, 4.0, 5.0, 5.0] {
            let delay = backoff.next_delay().as_secs_f64();
            assert!((base..base * 1.25).contains(&delay), "{delay} for {base}");
        }
        backoff.reset();
        assert!(backoff.next_delay() < Duration::from_secs(2));
    }

    #[test]
    fn instances_that_fail_together_do_not_retry_together() {
        let first_delay = || Backoff::new(Duration::from_secs(1), Duration::MAX).next_delay();
        let one = first_delay();
        assert!((0..10).any(|_| first_delay() != one));
    }
}
