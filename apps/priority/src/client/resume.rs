//! Lets a new process take up a session that the broker has kept.
//!
//! The MQTT client subscribes and unsubscribes in such a session only if it has restored state of
//! its own. The commands that resume one never publish in it, so an empty state is the true one.

use std::future::ready;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use rumqttc5::{
    AckMode, MqttOptions, PersistedAckMode, PersistedSession, SessionStore, SessionStoreError,
    SessionStoreKey,
};

const SESSION_SECONDS: Option<u32> = Some(3600);

type Answer<'a, T> = BoxFuture<'a, Result<T, SessionStoreError>>;

pub(super) fn keep_session(options: &mut MqttOptions) {
    let empty = PersistedSession {
        format_version: 1,
        client_id: options.client_id(),
        clean_start: false,
        session_expiry_interval: SESSION_SECONDS,
        outgoing_inflight_upper_limit: None,
        ack_mode: match options.ack_mode() {
            AckMode::Automatic => PersistedAckMode::Automatic,
            AckMode::Manual => PersistedAckMode::Manual,
        },
        last_pkid: 0,
        last_puback: 0,
        replay: Vec::new(),
        incoming_qos2: Vec::new(),
    };
    options.set_clean_start(false).set_session_expiry_interval(SESSION_SECONDS);
    options.set_session_store(Unchanging(empty));
}

#[derive(Debug)]
struct Unchanging(PersistedSession);

impl SessionStore for Unchanging {
    fn load<'a>(&'a self, _: &'a SessionStoreKey) -> Answer<'a, Option<PersistedSession>> {
        ready(Ok(Some(self.0.clone()))).boxed()
    }

    fn save<'a>(&'a self, _: &'a SessionStoreKey, _: &'a PersistedSession) -> Answer<'a, ()> {
        ready(Ok(())).boxed()
    }

    fn clear<'a>(&'a self, _: &'a SessionStoreKey) -> Answer<'a, ()> {
        ready(Ok(())).boxed()
    }
}
