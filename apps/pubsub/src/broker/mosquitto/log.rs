//! Reads what Mosquitto publishes about its clients.
//!
//! Ids and filters are printed unquoted, spaces and all. Where a line can be read in two ways, or
//! in none, the reading that keeps topics published wins.

use super::sessions::Sessions;
use crate::broker::Event;

const SUBSCRIBE: &str = "$SYS/broker/log/M/subscribe";
const UNSUBSCRIBE: &str = "$SYS/broker/log/M/unsubscribe";
const NOTICE: &str = "$SYS/broker/log/N";
const PLAIN_COUNT: &str = "$SYS/broker/subscriptions/count";
const SHARED_COUNT: &str = "$SYS/broker/shared_subscriptions/count";
/// Opens each round of statistics. The counts follow, but only if they have changed.
const UPTIME: &str = "$SYS/broker/uptime";
const WILLS: &str = "publisher/disconnect";

/// To subscribe to in this order, so that the log shows all of these subscriptions too.
pub(super) const TOPICS: [&str; 7] =
    [SUBSCRIBE, UNSUBSCRIBE, NOTICE, PLAIN_COUNT, SHARED_COUNT, UPTIME, WILLS];

/// The broker cuts a line off here.
const LONGEST_LINE: usize = 999;

/// What follows `Client <id>` when a connection ends. "disconnected, not authorised" is left out:
/// a refused newcomer may have the id of a client that stays.
const ENDINGS: [&str; 6] = [
    " closed its connection.",
    " disconnected.",
    " has exceeded timeout, disconnecting.",
    " been disconnected by administrative action.",
    " disconnected due to ",
    " disconnected: ",
];

#[derive(Default)]
pub(super) struct Log {
    /// How often `": "` occurs up to the end of a line's timestamp.
    timestamp_separators: usize,
    sessions: Sessions,
    plain_count: Option<usize>,
    shared_count: usize,
    certain_at_last_round: Option<usize>,
}

impl Log {
    /// Starts from the line about our own first subscription, which proves that the log is
    /// published and shows the form of its timestamps.
    pub fn from_own_line(line: &str, client: &str) -> Option<Self> {
        let timestamp = line.strip_suffix(&format!("{client} 0 {SUBSCRIBE}"))?;
        let mut log =
            Self { timestamp_separators: timestamp.matches(": ").count(), ..Self::default() };
        log.sessions.subscribe(client, SUBSCRIBE);
        Some(log)
    }

    pub fn is_overfull(&self) -> bool {
        self.sessions.is_overfull()
    }

    pub fn read(&mut self, topic: &str, payload: &str, is_retained: bool) -> Vec<Event> {
        let line = payload.splitn(self.timestamp_separators + 1, ": ").last().unwrap_or_default();
        match topic {
            PLAIN_COUNT => self.plain_count = payload.parse().ok(),
            SHARED_COUNT => self.shared_count = payload.parse().unwrap_or_default(),
            // Anything else that was retained is old news.
            _ if is_retained => {}
            UPTIME => self.compare_counts(),
            SUBSCRIBE if payload.len() >= LONGEST_LINE => self.doubt(),
            SUBSCRIBE => self.subscribe(line),
            UNSUBSCRIBE => self.unsubscribe(line),
            NOTICE => self.notice(line).unwrap_or_default(),
            WILLS => self.sessions.events.extend(will(payload)),
            _ => {}
        }
        std::mem::take(&mut self.sessions.events)
    }

    /// Only when a round opens is it known that the last one's counts are all in.
    fn compare_counts(&mut self) {
        let held = self.plain_count.map(|plain| plain.saturating_add(self.shared_count));
        let known = self.certain_at_last_round.replace(self.sessions.certain());
        if held.is_some() && held == known {
            self.sessions.events.push(Event::Sure);
        }
    }

    /// `<id> <qos> <filter>`
    fn subscribe(&mut self, line: &str) {
        let readings: Vec<_> = splits(line)
            .filter_map(|(client, rest)| {
                Some((client, rest.strip_prefix(['0', '1', '2'])?.strip_prefix(' ')?))
            })
            .collect();
        let mut likely = readings.clone();
        likely.retain(|(client, _)| self.sessions.is_connected(client));
        match if likely.is_empty() { &readings[..] } else { &likely[..] } {
            [(client, filter)] => self.sessions.subscribe(client, filter),
            _ => self.doubt(),
        }
    }

    /// `<id> <filter>`
    fn unsubscribe(&mut self, line: &str) {
        let readings: Vec<_> =
            splits(line).filter(|(client, _)| self.sessions.is_connected(client)).collect();
        if let [(client, filter)] = readings[..] {
            self.sessions.unsubscribe(client, filter);
        }
    }

    fn notice(&mut self, line: &str) -> Option<()> {
        if let Some(rest) = line.strip_prefix("Expiring client ") {
            self.sessions.expire(rest.strip_suffix(" due to timeout.")?);
        } else if let Some(rest) = line.strip_prefix("Client ") {
            let end = ENDINGS.iter().filter_map(|ending| rest.rfind(ending)).max()?;
            if !rest.ends_with(" disconnected, not authorised.") {
                self.sessions.disconnect(&rest[..end]);
            }
        } else if let Some(rest) = line.strip_prefix("Bad socket read/write on client ") {
            self.sessions.disconnect(rest.rsplit_once(": ")?.0);
        } else if line.starts_with("New client ") || line.starts_with("New bridge ") {
            // `New client connected from <address> as <id> (p5, c1, k60[, u'<user>']).`
            let (client, terms) = line.split_once(" as ")?.1.rsplit_once(" (p")?;
            let is_clean = terms.split(", ").nth(1) == Some("c1");
            if !is_clean && self.sessions.may_have_forgotten(client) {
                self.doubt();
            }
            self.sessions.connect(client, is_clean, terms.starts_with('5'));
        }
        Some(())
    }

    fn doubt(&mut self) {
        // The last round's counts are older than what was missed.
        self.certain_at_last_round = None;
        self.sessions.events.push(Event::Unsure);
    }
}

fn will(payload: &str) -> Option<Event> {
    let publisher = payload.strip_prefix("client_id: ")?.strip_suffix(" has lost connection")?;
    Some(Event::Will(publisher.into()))
}

/// Every way to cut `line` at a space.
fn splits(line: &str) -> impl Iterator<Item = (&str, &str)> {
    line.match_indices(' ').map(|(at, _)| (&line[..at], &line[at + 1..]))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::broker::Reach;

    const GAINED: Event = Event::Subscribed(Reach::All);
    const LOST: Event = Event::Unsubscribed(Reach::All);

    fn log(timestamp: &str) -> Log {
        Log::from_own_line(&format!("{timestamp}me 0 {SUBSCRIBE}"), "me").unwrap()
    }

    #[test]
    fn ids_with_spaces_are_read_under_any_timestamp() {
        for time in ["", "1798715776: ", "Thu 31 Dec: 11:16:16: "] {
            let mut log = log(time);
            let mut read = |topic, line| log.read(topic, &format!("{time}{line}"), false);
            read(NOTICE, "New client connected from ::1:4 as bus: 1 b (p2, c1, k60, u'me').");
            assert_eq!(read(SUBSCRIBE, "bus: 1 b 1 #"), [GAINED]);
            assert_eq!(read(SUBSCRIBE, "bus: 1 b 0 #"), []);
            assert_eq!(read(UNSUBSCRIBE, "stranger #"), []);
            assert_eq!(read(UNSUBSCRIBE, "bus: 1 b #"), [LOST]);
        }
    }

    #[test]
    fn every_kind_of_disconnect_ends_a_subscription_and_a_refusal_does_not() {
        for (line, is_lost) in [
            ("Client a b closed its connection.", true),
            ("Client a b disconnected.", true),
            ("Client a b has exceeded timeout, disconnecting.", true),
            ("Client a b disconnected due to protocol error.", true),
            ("Client a b disconnected: Broken pipe.", true),
            ("Bad socket read/write on client a b: Unknown error.", true),
            ("New client connected from 127.0.0.1:4 as a b (p5, c1, k60).", true),
            ("Client a b disconnected, not authorised.", false),
            ("Client a b disconnected. disconnected.", false),
            ("Client a disconnected.", false),
        ] {
            let mut log = log("");
            log.read(SUBSCRIBE, "a b 0 +", false);
            assert_eq!(log.read(NOTICE, line, false).contains(&LOST), is_lost, "{line}");
        }
    }

    #[test]
    fn a_subscription_that_cannot_be_read_causes_doubt() {
        let cut_off = format!("a 0 $share/{}", "g".repeat(LONGEST_LINE));
        for line in ["a 1 b 1 #", "new wording", &cut_off[..LONGEST_LINE]] {
            let mut log = log("");
            log.read(PLAIN_COUNT, "1", true);
            log.read(UPTIME, "10 seconds", false);
            assert_eq!(log.read(SUBSCRIBE, line, false), [Event::Unsure]);
            assert_eq!(log.read(UPTIME, "20 seconds", false), []);
        }
    }

    #[test]
    fn doubt_ends_only_when_one_rounds_counts_are_all_explained() {
        let mut log = log("");
        log.read(PLAIN_COUNT, "1", true);
        assert_eq!(log.read(UPTIME, "0 seconds", true), []);
        assert_eq!(log.read(UPTIME, "10 seconds", false), []);
        log.read(SHARED_COUNT, "1", false);
        // A newcomer after the round does not explain the round's stranger.
        log.read(SUBSCRIBE, "new 0 x", false);
        assert_eq!(log.read(UPTIME, "20 seconds", false), []);
        log.read(PLAIN_COUNT, "2", false);
        log.read(SHARED_COUNT, "0", false);
        assert_eq!(log.read(UPTIME, "30 seconds", false), [Event::Sure]);
    }

    #[test]
    fn a_retained_will_is_ignored() {
        let will = "client_id: pub 1 has lost connection";
        assert_eq!(log("1: ").read(WILLS, will, false), [Event::Will("pub 1".into())]);
        assert_eq!(log("1: ").read(WILLS, will, true), []);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_id_is_followed_from_connect_to_disconnect(
            id in "( |: |é|1|a| as | \\(p5, c0| disconnected\\.|Client ){1,8}",
        ) {
            let mut log = log("1: ");
            let connect = format!("2: New client connected from ::1:4 as {id} (p2, c1, k60).");
            log.read(NOTICE, &connect, false);
            prop_assert_eq!(log.read(SUBSCRIBE, &format!("3: {id} 1 #"), false), [GAINED]);
            let ending = log.read(NOTICE, &format!("4: Client {id} closed its connection."), false);
            prop_assert_eq!(ending, [LOST, Event::Disconnected(id)]);
        }
    }
}
