//! Delays between retries.

use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// Delays that double from `first` up to `limit`. Each is lengthened by up to a quarter, so that
/// instances which failed together do not retry together, and none is ever shorter than `first`.
#[derive(Clone, Debug)]
pub struct Backoff {
    first: Duration,
    limit: Duration,
    next: Duration,
    jitter: ChaCha8Rng,
}

impl Backoff {
    pub fn new(first: Duration, limit: Duration) -> Self {
        Self::seeded(first, limit, rand::random())
    }

    /// A backoff whose delays are the same on every run.
    pub fn seeded(first: Duration, limit: Duration, seed: u64) -> Self {
        let jitter = ChaCha8Rng::seed_from_u64(seed);
        Self { first, limit: limit.max(first), next: first, jitter }
    }

    /// How long to wait after one more failure.
    pub fn next_delay(&mut self) -> Duration {
        let delay = self.next;
        self.next = delay.saturating_mul(2).min(self.limit);
        delay.saturating_add(delay.mul_f64(self.jitter.random_range(0.0..0.25)))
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
        let mut backoff = Backoff::seeded(Duration::from_secs(1), Duration::from_secs(5), 7);
        for base in [1.0, 2.0, 4.0, 5.0, 5.0] {
            let delay = backoff.next_delay().as_secs_f64();
            assert!((base..base * 1.25).contains(&delay), "{delay} for {base}");
        }
        backoff.reset();
        assert!(backoff.next_delay() < Duration::from_secs(2));
    }

    #[test]
    fn the_seed_decides_the_jitter() {
        let second = Duration::from_secs(1);
        let first_delay = |seed| Backoff::seeded(second, second, seed).next_delay();
        assert_eq!(first_delay(1), first_delay(1));
        assert_ne!(first_delay(1), first_delay(2));
    }
}
