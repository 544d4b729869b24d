//! Which client holds which filter. A subscription counts only while its client is connected.

use std::collections::HashMap;

use indexmap::IndexMap;

use crate::broker::{Event, Reach};

/// Connected clients, and their subscriptions, each.
const MAX_TRACKED: usize = 200_000;
const MAX_PARKED_CLIENTS: usize = 20_000;
const MAX_PARKED_FILTERS: usize = 256;

#[derive(Default)]
struct Session {
    /// With whether it was made on this connection. One from an earlier connection may have ended
    /// unseen: the log does not tell how long an MQTT 5 session lasts.
    filters: HashMap<String, bool>,
    ends_with_connection: bool,
}

#[derive(Default)]
pub(super) struct Sessions {
    connected: HashMap<String, Session>,
    /// The filters that would come back, without a line in the log, if their client resumed its
    /// session. Oldest first.
    parked: IndexMap<String, Vec<String>>,
    has_forgotten_some: bool,
    listeners: HashMap<Reach, usize>,
    certain: usize,
    pub events: Vec<Event>,
}

impl Sessions {
    pub fn is_connected(&self, client: &str) -> bool {
        self.connected.contains_key(client)
    }

    /// Whether this client could have a stored session that there was no room to remember.
    pub fn may_have_forgotten(&self, client: &str) -> bool {
        self.has_forgotten_some && !self.parked.contains_key(client) && !self.is_connected(client)
    }

    /// How many subscriptions the broker holds at the least.
    pub fn certain(&self) -> usize {
        self.certain
    }

    pub fn is_overfull(&self) -> bool {
        self.certain.max(self.connected.len()) > MAX_TRACKED
    }

    pub fn connect(&mut self, client: &str, is_clean: bool, is_mqtt_5: bool) {
        // A connection that takes over an id ends the earlier one, with no line of its own.
        self.close(client);
        let parked = self.parked.shift_remove(client);
        let ends_with_connection = is_clean && !is_mqtt_5;
        self.connected
            .insert(client.into(), Session { ends_with_connection, ..Session::default() });
        for filter in parked.filter(|_| !is_clean).unwrap_or_default() {
            self.hold(client, &filter, false);
        }
        self.events.push(Event::Connected(client.into()));
    }

    pub fn disconnect(&mut self, client: &str) {
        self.close(client);
        self.events.push(Event::Disconnected(client.into()));
    }

    pub fn expire(&mut self, client: &str) {
        self.parked.shift_remove(client);
    }

    pub fn subscribe(&mut self, client: &str, filter: &str) {
        self.hold(client, filter, true);
    }

    pub fn unsubscribe(&mut self, client: &str, filter: &str) {
        let session = self.connected.get_mut(client);
        if let Some(is_certain) = session.and_then(|session| session.filters.remove(filter)) {
            self.release(filter, is_certain);
        }
    }

    fn hold(&mut self, client: &str, filter: &str, is_certain: bool) {
        let session = self.connected.entry(client.into()).or_default();
        let before = session.filters.insert(filter.into(), is_certain);
        self.certain += usize::from(is_certain && before != Some(true));
        if let (None, Some(reach)) = (before, Reach::of(filter)) {
            let listeners = self.listeners.entry(reach).or_default();
            *listeners += 1;
            if *listeners == 1 {
                self.events.push(Event::Subscribed(reach));
            }
        }
    }

    fn release(&mut self, filter: &str, was_certain: bool) {
        self.certain -= usize::from(was_certain);
        let Some(reach) = Reach::of(filter) else { return };
        match self.listeners.get_mut(&reach) {
            Some(listeners @ 2..) => *listeners -= 1,
            _ => {
                self.listeners.remove(&reach);
                self.events.push(Event::Unsubscribed(reach));
            }
        }
    }

    fn close(&mut self, client: &str) {
        let Some(session) = self.connected.remove(client) else { return };
        for (filter, is_certain) in &session.filters {
            self.release(filter, *is_certain);
        }
        let filters: Vec<_> =
            session.filters.into_keys().filter(|filter| Reach::of(filter).is_some()).collect();
        if session.ends_with_connection || filters.is_empty() {
            return;
        }
        if filters.len() > MAX_PARKED_FILTERS {
            self.has_forgotten_some = true;
            return;
        }
        self.parked.insert(client.into(), filters);
        if self.parked.len() > MAX_PARKED_CLIENTS {
            self.parked.drain(..MAX_PARKED_CLIENTS / 10);
            self.has_forgotten_some = true;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeSet, HashSet};

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use uuid::Uuid;

    use super::*;

    #[test]
    fn the_oldest_parked_sessions_are_forgotten_knowingly() {
        let mut sessions = Sessions::default();
        for client in 0..=MAX_PARKED_CLIENTS {
            sessions.subscribe(&client.to_string(), "#");
            sessions.disconnect(&client.to_string());
        }
        assert!(sessions.parked.len() <= MAX_PARKED_CLIENTS);
        assert!(sessions.may_have_forgotten("0"));
        assert!(!sessions.may_have_forgotten(&MAX_PARKED_CLIENTS.to_string()));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_events_add_up_to_what_a_broker_holds(
            steps in prop::collection::vec((0..6, 0..3_usize, 0..5_usize), 0..80),
        ) {
            let topic = Uuid::from_u128(1);
            let filters = [&topic.to_string(), &format!("{topic}/#"), "#", "+", "other"];
            let mut sessions = Sessions::default();
            let mut is_online = [false; 3];
            let mut held = BTreeSet::new();
            let mut reported = HashSet::new();
            for (kind, client, filter) in steps {
                let (id, filter) = (client.to_string(), filters[filter]);
                match (kind, is_online[client]) {
                    (0 | 1, _) => {
                        sessions.connect(&id, kind == 0, true);
                        held.retain(|(holder, _)| kind == 1 || *holder != client);
                        is_online[client] = true;
                    }
                    (2, true) => {
                        sessions.disconnect(&id);
                        is_online[client] = false;
                    }
                    (3, true) => {
                        sessions.unsubscribe(&id, filter);
                        held.remove(&(client, filter));
                    }
                    (_, true) => {
                        sessions.subscribe(&id, filter);
                        held.insert((client, filter));
                    }
                    (_, false) => {
                        sessions.expire(&id);
                        held.retain(|(holder, _)| *holder != client);
                    }
                }
                for event in sessions.events.drain(..) {
                    match event {
                        Event::Subscribed(reach) => prop_assert!(reported.insert(reach)),
                        Event::Unsubscribed(reach) => prop_assert!(reported.remove(&reach)),
                        _ => {}
                    }
                }
                let live = held.iter().filter(|(holder, _)| is_online[*holder]);
                let wanted: HashSet<_> = live.filter_map(|(_, filter)| Reach::of(filter)).collect();
                prop_assert_eq!(&reported, &wanted);
                prop_assert!(sessions.certain() <= held.len());
            }
        }
    }
}
