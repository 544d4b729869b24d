//! The application's choice of what becomes of a record that fails.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::Failure;

const BACKOFF: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(5));

/// What becomes of a record that cannot be read, processed or written.
///
/// ```
/// # use kstreams::prelude::*;
/// let patient = OnError::dead_letter().after_retries(5);
/// let choosy = OnError::choose(|failure| match failure.find::<std::io::Error>() {
///     Some(_) => OnError::retry(),
///     None => OnError::skip(),
/// });
/// ```
#[derive(Clone)]
#[must_use]
pub struct OnError {
    /// `None` is without end.
    retries: Option<u32>,
    backoff: Option<(Duration, Duration)>,
    then: Then,
}

#[derive(Clone)]
enum Then {
    GiveUp(Resort),
    Choose(Arc<dyn Fn(&Failure) -> OnError + Send + Sync>),
}

/// What is left when no retry is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Resort {
    Skip,
    DeadLetter,
    Stop,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Decision {
    RetryAfter(Duration),
    GiveUp(Resort),
}

impl OnError {
    /// Passes over the record, and counts it in [`Counts::dropped`](crate::Counts::dropped).
    pub fn skip() -> Self {
        Self::at_once(Then::GiveUp(Resort::Skip))
    }

    /// Sends the record to the dead-letter topic, in the same transaction as all other output.
    pub fn dead_letter() -> Self {
        Self::at_once(Then::GiveUp(Resort::DeadLetter))
    }

    /// Stops the instance with [`Error::Record`](crate::Error::Record). The record is not
    /// committed, so the next start tries it again.
    pub fn stop() -> Self {
        Self::at_once(Then::GiveUp(Resort::Stop))
    }

    /// Tries again until it works. The later records of its key wait.
    pub fn retry() -> Self {
        Self { retries: None, ..Self::stop() }
    }

    /// Looks at each failure, and does what `choose` says.
    pub fn choose(choose: impl Fn(&Failure) -> Self + Send + Sync + 'static) -> Self {
        Self::at_once(Then::Choose(Arc::new(choose)))
    }

    /// First tries again, up to this many times.
    pub fn after_retries(self, retries: u32) -> Self {
        Self { retries: Some(retries), ..self }
    }

    /// The pause before the first retry. It doubles with each, up to `longest`. The default is from
    /// 100 ms to 5 s, and the least 1 ms.
    pub fn backoff(self, first: Duration, longest: Duration) -> Self {
        Self { backoff: Some((first, longest)), ..self }
    }

    fn at_once(then: Then) -> Self {
        Self { retries: Some(0), backoff: None, then }
    }

    pub(crate) fn may_retry(&self) -> bool {
        self.retries != Some(0) || matches!(self.then, Then::Choose(_))
    }

    /// For a record that has been tried again `retried` times, and has now failed with `failure`.
    pub(crate) fn decide(&self, failure: &Failure, retried: u32) -> Decision {
        match (self.retries.and_then(|retries| retried.checked_sub(retries)), &self.then) {
            (None, _) => {
                let (first, longest) = self.backoff.unwrap_or(BACKOFF);
                let pause = first.saturating_mul(1 << retried.min(31)).min(longest);
                // The upper bound keeps sums of times from overflowing.
                let bounds = (Duration::from_millis(1), Duration::from_secs(u32::MAX.into()));
                Decision::RetryAfter(pause.clamp(bounds.0, bounds.1))
            }
            (Some(_), Then::GiveUp(resort)) => Decision::GiveUp(*resort),
            (Some(since), Then::Choose(choose)) => {
                let chosen = choose(failure);
                Self { backoff: chosen.backoff.or(self.backoff), ..chosen }.decide(failure, since)
            }
        }
    }
}

impl fmt::Debug for OnError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let then: &dyn fmt::Debug = match &self.then {
            Then::GiveUp(resort) => resort,
            Then::Choose(_) => &format_args!("Choose"),
        };
        f.debug_struct("OnError").field("retries", &self.retries).field("then", then).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_the_longest_and_a_choice_inherits_them() {
        let ms = Duration::from_millis;
        let on_error =
            OnError::choose(|_| OnError::skip().after_retries(4)).backoff(ms(10), ms(50));
        let decisions = [0, 1, 2, 3, 4].map(|retried| on_error.decide(&"down".into(), retried));
        assert_eq!(decisions[..4], [10, 20, 40, 50].map(|pause| Decision::RetryAfter(ms(pause))));
        assert_eq!(decisions[4], Decision::GiveUp(Resort::Skip));
        let last = OnError::retry().decide(&"down".into(), u32::MAX);
        assert_eq!(last, Decision::RetryAfter(BACKOFF.1));
    }
}
