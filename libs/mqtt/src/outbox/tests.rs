//! The outbox, on a clock of its own.

use super::*;

#[derive(Clone, Copy, Default)]
struct Example {
    name: &'static str,
    priority: i64,
    more_topics: usize,
    deadline: Option<Instant>,
    retries: u32,
    is_kept: bool,
}

impl Message for Example {
    fn lane(&self) -> Lane {
        Lane { priority: self.priority, id: 0 }
    }
    fn topic_count(&self) -> usize {
        1 + self.more_topics
    }
    fn topic(&self, index: usize) -> String {
        format!("{}{index}", self.name)
    }
    fn payload(&self) -> Bytes {
        Bytes::new()
    }
    fn deadline(&self) -> Option<Instant> {
        self.deadline
    }
    fn retries(&self) -> u32 {
        self.retries
    }
    fn is_kept(&self) -> bool {
        self.is_kept
    }
    fn finish(self, _: Outcome) {}
}

fn outbox(rate: u32, now: Instant) -> Outbox<Example> {
    let limits = QueueLimits { total: 1000, per_lane: 1000, relief: None };
    Outbox::new(limits, NonZeroU32::new(rate), now)
}

fn drain(outbox: &mut Outbox<Example>, now: Instant) -> Vec<String> {
    std::iter::from_fn(|| outbox.next(now)).map(|publish| publish.topic).collect()
}

fn ended(outbox: &Outbox<Example>) -> Vec<(&str, Outcome)> {
    outbox.ended.iter().map(|(message, outcome)| (message.name, *outcome)).collect()
}

#[test]
fn a_flood_keeps_to_the_rate_and_costs_the_urgent_nothing() {
    let start = Instant::now();
    let (mut outbox, mut sent) = (outbox(50, start), Vec::new());
    for millis in 0..10_000 {
        let now = start + Duration::from_millis(millis);
        let deadline = Some(now + Duration::from_millis(250));
        outbox.push(Example { name: "flood", deadline, ..Example::default() });
        if millis % 100 == 0 {
            outbox.push(Example { name: "urgent", priority: 1, deadline, ..Example::default() });
        }
        sent.extend(drain(&mut outbox, now));
    }
    assert_eq!(sent.len(), 50 + 499);
    assert_eq!(sent.iter().filter(|topic| *topic == "urgent0").count(), 100);
    assert!(ended(&outbox).iter().all(|end| *end == ("flood", Outcome::RateLimited)));
    assert_eq!(sent.len() + outbox.ended.len() + outbox.len(), 10_100);
}

#[test]
fn each_topic_costs_a_unit_and_an_urgent_message_can_come_between() {
    let now = Instant::now();
    let mut outbox = outbox(2, now);
    outbox.push(Example { name: "long", more_topics: 2, ..Example::default() });
    assert_eq!(drain(&mut outbox, now), ["long0", "long1"]);
    outbox.push(Example { name: "urgent", priority: 1, ..Example::default() });
    assert_eq!(drain(&mut outbox, now + Duration::from_secs(1)), ["urgent0", "long2"]);
}

#[test]
fn a_broken_connection_restarts_in_order_what_may_be_retried() {
    let now = Instant::now();
    let mut outbox = outbox(0, now);
    outbox.push(Example { name: "once", ..Example::default() });
    outbox.push(Example { name: "a", retries: 1, ..Example::default() });
    outbox.push(Example { name: "b", retries: 1, more_topics: 1, ..Example::default() });
    let unconfirmed = (0..3).filter_map(|_| outbox.next(now)?.completes).collect();
    outbox.connection_lost(unconfirmed);
    assert_eq!(ended(&outbox), [("once", Outcome::Offline)]);
    assert_eq!(drain(&mut outbox, now), ["a0", "b0", "b1"]);
}

#[test]
fn room_that_was_promised_outlasts_a_broken_connection() {
    let now = Instant::now();
    let (mut outbox, message) = (outbox(0, now), Example { retries: 1, ..Example::default() });
    while outbox.has_room(message.lane(), 10) {
        outbox.push(message);
    }
    let mut unconfirmed = Vec::new();
    for _ in 0..10 {
        unconfirmed.extend(outbox.next(now).and_then(|publish| publish.completes));
        assert!(outbox.has_room(message.lane(), 10));
        if unconfirmed.len() < 10 {
            outbox.push(message);
        }
    }
    outbox.connection_lost(unconfirmed);
    outbox.push(message);
    assert_eq!((outbox.len(), ended(&outbox)), (1000, vec![]));
}

#[test]
fn closing_ends_what_waits_and_what_comes_later() {
    let mut outbox = outbox(0, Instant::now());
    outbox.push(Example { name: "before", ..Example::default() });
    outbox.close();
    outbox.push(Example { name: "after", ..Example::default() });
    assert_eq!(ended(&outbox), [("before", Outcome::Stopped), ("after", Outcome::Stopped)]);
}

const KEPT: Example =
    Example { name: "map", priority: 9, more_topics: 0, deadline: None, retries: 2, is_kept: true };

#[test]
fn a_flood_of_any_priority_costs_no_kept_message_its_place() {
    let mut outbox = outbox(0, Instant::now());
    (0..200).for_each(|_| outbox.push(Example { priority: -1, ..KEPT }));
    (0..2000).for_each(|_| outbox.push(Example { name: "flood", ..Example::default() }));
    assert_eq!(ended(&outbox), [("flood", Outcome::Offline); 1200]);
}

/// Ten seconds of an endless backlog at 100 a second, beside bursts of `burst` a second that live
/// for 250 ms. Returns how many of each were sent.
fn beside_a_backlog(burst: usize, bursts_a_second: u64) -> (usize, usize) {
    let start = Instant::now();
    let (mut outbox, mut sent) = (outbox(100, start), Vec::new());
    for millis in 0..10_000 {
        let now = start + Duration::from_millis(millis);
        while outbox.queue.lane_len(KEPT.lane()) < 200 {
            outbox.push(KEPT);
        }
        if millis % (1000 / bursts_a_second) == 0 {
            let deadline = Some(now + Duration::from_millis(250));
            (0..burst).for_each(|_| outbox.push(Example { deadline, ..Example::default() }));
        }
        sent.extend(drain(&mut outbox, now));
    }
    let backlog = sent.iter().filter(|topic| *topic == "map0").count();
    (backlog, sent.len() - backlog)
}

#[test]
fn a_backlog_takes_what_others_leave_and_a_quarter_of_a_flood() {
    for (burst, bursts_a_second) in [(60, 1), (7, 10)] {
        let (backlog, others) = beside_a_backlog(burst, bursts_a_second);
        assert_eq!(others, burst * bursts_a_second as usize * 10);
        assert!(backlog + others >= 990, "{backlog}");
    }
    let (backlog, others) = beside_a_backlog(50, 10);
    assert!((backlog * 3).abs_diff(others) < 10, "{backlog} {others}");
}

#[test]
fn a_message_that_breaks_connections_takes_no_other_with_it() {
    let now = Instant::now();
    let mut outbox = outbox(0, now);
    (0..5).for_each(|_| outbox.push(KEPT));
    outbox.push(Example { name: "poison", more_topics: 1, ..KEPT });
    (0..5).for_each(|_| outbox.push(KEPT));
    (0..20).for_each(|_| outbox.push(Example { priority: 8, ..KEPT }));
    while outbox.unfinished() > 0 {
        let publishes: Vec<_> = std::iter::from_fn(|| outbox.next(now)).collect();
        let breaks = publishes.iter().any(|publish| publish.topic == "poison0");
        let jobs: Vec<_> = publishes.into_iter().filter_map(|it| it.completes).collect();
        if breaks {
            outbox.connection_lost(jobs);
        } else {
            jobs.into_iter().for_each(|job| outbox.confirm(job));
        }
    }
    let (sent, failed): (Vec<_>, _) =
        ended(&outbox).into_iter().partition(|it| it.1 == Outcome::Sent);
    assert_eq!((sent.len(), failed), (30, vec![("poison", Outcome::Offline)]));
}
