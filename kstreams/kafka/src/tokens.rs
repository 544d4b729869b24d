//! Lets a client find its connection's token source.
//!
//! A client is made from properties, which are only text. So the source gets a name, and that goes
//! into the property that librdkafka keeps for token callbacks. No client can then be made without
//! it, however its properties were copied and changed.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rdkafka::ClientConfig;

use kstreams_core::TokenSource;

pub(super) const PROPERTY: &str = "sasl.oauthbearer.config";

/// A source can be found by this name for as long as the name lives.
pub(super) struct SourceName(pub String);

impl SourceName {
    pub fn new(source: &TokenSource) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let name = format!("kstreams-tokens-{}", NEXT.fetch_add(1, Ordering::Relaxed));
        sources().insert(name.clone(), source.clone());
        Self(name)
    }
}

impl Drop for SourceName {
    fn drop(&mut self) {
        // Dropped after the lock, since the user's callback may itself own a connection.
        let _source = sources().remove(&self.0);
    }
}

pub(super) fn source_of(config: &ClientConfig) -> Option<TokenSource> {
    let name = config.get(PROPERTY)?;
    sources().get(name).cloned()
}

fn sources() -> MutexGuard<'static, BTreeMap<String, TokenSource>> {
    static SOURCES: Mutex<BTreeMap<String, TokenSource>> = Mutex::new(BTreeMap::new());
    SOURCES.lock().unwrap_or_else(PoisonError::into_inner)
}
