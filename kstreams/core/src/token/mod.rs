//! Bearer tokens for brokers and registries. No message or `Debug` text here holds a token.

#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::now_millis;

/// The callback is asked at most this often, whatever it answers.
const MIN_PAUSE_MILLIS: i64 = 1000;
const MAX_RETRY_PAUSE_MILLIS: i64 = 10_000;
/// librdkafka counts microseconds, so "never" would overflow.
const MAX_LIFETIME: Duration = Duration::from_secs(365 * 24 * 3600);

/// An OAuth bearer token, and how long it is good for.
#[derive(Clone, PartialEq, Eq)]
pub struct Token {
    value: String,
    expires_at: i64,
    extensions: Vec<(String, String)>,
}

impl Token {
    /// A token that expires `lifetime` from now. Space around it is dropped.
    pub fn new(value: impl AsRef<str>, lifetime: Duration) -> Self {
        let expires_at = now_millis() + lifetime.min(MAX_LIFETIME).as_millis() as i64;
        Self { value: value.as_ref().trim().to_owned(), expires_at, extensions: Vec::new() }
    }

    /// Adds a SASL extension for the brokers, such as Confluent Cloud's `logicalCluster`.
    #[must_use]
    pub fn extension(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.extensions.push((name.into(), value.into()));
        self
    }

    /// The secret itself, for the place that sends it.
    pub fn expose(&self) -> &str {
        &self.value
    }

    /// When it expires, in milliseconds since 1970.
    pub fn expires_at(&self) -> i64 {
        self.expires_at
    }

    /// The SASL extensions, as names and values.
    pub fn extensions(&self) -> &[(String, String)] {
        &self.extensions
    }

    /// librdkafka checks the same, but quotes what it refuses.
    fn checked(self, now: i64) -> Result<Self, String> {
        let is_sound = |(name, value): &(String, String)| {
            !["", "auth"].contains(&name.as_str())
                && name.bytes().all(|it| it.is_ascii_alphabetic())
                && value.bytes().all(|it| it.is_ascii_graphic() || it == b' ')
        };
        if self.value.is_empty() || !self.value.bytes().all(|it| it.is_ascii_graphic()) {
            Err("the token is empty, or holds a space or a character that is not ASCII".into())
        } else if !self.extensions.iter().all(is_sound) {
            Err("an extension needs a name of letters other than `auth`, and an ASCII value".into())
        } else if self.expires_at <= now {
            Err("the token has already expired".into())
        } else {
            Ok(self)
        }
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Token").field("expires_at", &self.expires_at).finish_non_exhaustive()
    }
}

/// Gets tokens from your callback. Clones share one token, however many clients use it.
///
/// The callback is asked again when half of the token's life has passed. If it fails, the old token
/// serves while it lasts, and the callback is tried again after 1 to 10 seconds. It runs on a thread
/// of its own and may block, but it needs a timeout. Its errors are logged, so keep secrets out of
/// them.
///
/// ```
/// use std::time::Duration;
///
/// use kstreams::kafka::Connection;
/// use kstreams::{Token, TokenSource};
///
/// let tokens = TokenSource::new(|| {
///     let token = std::fs::read_to_string("/run/secrets/kafka-token")?;
///     Ok(Token::new(token, Duration::from_secs(600)))
/// });
/// let connection = Connection::new("broker.example:9093").oauth_bearer(&tokens);
/// connection.check()?;
/// # Ok::<(), kstreams::Error>(())
/// ```
#[derive(Clone)]
pub struct TokenSource(Arc<Shared>);

type Cause = Box<dyn std::error::Error + Send + Sync>;

struct Shared {
    callback: Box<dyn Fn() -> Result<Token, Cause> + Send + Sync>,
    /// Held while the callback runs.
    asking: Mutex<()>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    token: Option<Token>,
    failure: Option<String>,
    asked_at: i64,
    pause: i64,
}

impl TokenSource {
    /// Nothing is asked until a client needs a token.
    pub fn new(callback: impl Fn() -> Result<Token, Cause> + Send + Sync + 'static) -> Self {
        let callback = Box::new(callback);
        Self(Arc::new(Shared { callback, asking: Mutex::default(), state: Mutex::default() }))
    }

    /// A token that has not expired, or why there is none. It calls the callback if that is due.
    pub fn token(&self) -> Result<Token, String> {
        self.token_by(now_millis)
    }

    /// Says that a server has refused the token, so that the callback is soon asked for another.
    pub fn renew_soon(&self) {
        let mut state = self.state();
        if state.failure.is_none() {
            state.pause = MIN_PAUSE_MILLIS;
        }
    }

    fn token_by(&self, now: impl Fn() -> i64) -> Result<Token, String> {
        let known = self.state().answer(now());
        let _asking = match (self.0.asking.try_lock(), known) {
            (Ok(guard), _) => guard,
            // Nobody waits for a renewal while the old token is good.
            (Err(_), Ok(token)) => return Ok(token),
            (Err(_), Err(_)) => self.0.asking.lock().unwrap_or_else(PoisonError::into_inner),
        };
        if self.state().is_due(now()) {
            let answer = self.ask().and_then(|token| token.checked(now()));
            if let Err(cause) = &answer {
                tracing::warn!("could not get a bearer token: {cause}");
            }
            self.state().record(answer, now());
        }
        self.state().answer(now())
    }

    /// On a new thread it is outside any async runtime, and a panic ends only that thread.
    fn ask(&self) -> Result<Token, String> {
        let causes = |error: Cause| {
            let chain = std::iter::successors(error.source(), |cause| cause.source());
            chain.fold(error.to_string(), |text, cause| format!("{text}: {cause}"))
        };
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().name("kstreams-token".into());
            let thread = thread.spawn_scoped(scope, || (self.0.callback)().map_err(causes));
            let ended = thread.map_err(|cause| cause.to_string())?.join();
            ended.unwrap_or_else(|_| Err("the token callback panicked".into()))
        })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for TokenSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TokenSource").finish_non_exhaustive()
    }
}

impl State {
    /// Also when the clock has been set back.
    fn is_due(&self, now: i64) -> bool {
        !(self.asked_at..self.asked_at + self.pause).contains(&now)
    }

    fn record(&mut self, answer: Result<Token, String>, now: i64) {
        self.asked_at = now;
        match answer {
            Ok(token) => {
                self.pause = ((token.expires_at - now) / 2).max(MIN_PAUSE_MILLIS);
                (self.token, self.failure) = (Some(token), None);
            }
            Err(cause) => {
                let has_failed_before = self.failure.replace(cause).is_some();
                let pause = if has_failed_before { 2 * self.pause } else { MIN_PAUSE_MILLIS };
                self.pause = pause.min(MAX_RETRY_PAUSE_MILLIS);
            }
        }
    }

    fn answer(&self, now: i64) -> Result<Token, String> {
        let token = self.token.clone().filter(|token| token.expires_at > now);
        token.ok_or_else(|| self.failure.clone().unwrap_or("the token has expired".into()))
    }
}
