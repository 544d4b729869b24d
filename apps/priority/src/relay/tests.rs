//! Sessions, driven packet by packet.

use std::time::Instant;

use bytes::BytesMut;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rumqttc5::{Packet, Publish, PublishProperties};

use super::dialect::{Dialect, Opening};
use super::frames::*;
use super::session::Session;
use super::*;
use rtd_mqtt::{Class, Rule};

const LIMITS: Limits = Limits {
    relay_queue_messages: 3,
    relay_queue_bytes: 1000,
    relay_drop_qos1: false,
    relay_ack_at_once: false,
    relay_in_flight: 2,
    relay_max_packet_bytes: 1000,
};

/// Topic `F` is urgent.
fn session(dialect: Dialect, limits: Limits) -> Session {
    session_with_window(dialect, limits, u16::MAX)
}

fn session_with_window(dialect: Dialect, limits: Limits, window: u16) -> Session {
    let rule = Rule { filter: "F".parse().unwrap(), class: Class::Flash, number: 0 };
    let meters = Meters::new(&Monitor::new()).unwrap();
    let connect = Frame::from_v4(&rumqttc::Packet::Connect(rumqttc::Connect::new("id"))).unwrap();
    let mut opening = Opening::new(&connect).unwrap();
    (opening.dialect, opening.window) = (dialect, window);
    Session::new(Arc::new(Policy { rules: Rules::from_iter([rule]), limits, meters }), &opening)
}

/// The number is the payload and, above QoS 0, the id.
fn publish(topic: &str, qos: u8, number: u16) -> Publish {
    let publish = Publish::new(topic, rumqttc5::qos(qos).unwrap(), number.to_string(), None);
    Publish { pkid: if qos == 0 { 0 } else { number }, ..publish }
}

fn offer(session: &mut Session, publish: Publish, now: Instant) {
    session.hear_broker(Frame::from_v5(&Packet::Publish(publish)).unwrap(), now).unwrap();
}

fn frames(mut bytes: BytesMut) -> Vec<Frame> {
    std::iter::from_fn(|| Frame::take(&mut bytes, usize::MAX).unwrap()).collect()
}

fn drain(session: &mut Session, now: Instant) -> Vec<Frame> {
    let mut all = Vec::new();
    while session.has_for_client() {
        all.extend(frames(session.take_for_client(now).unwrap().0));
    }
    all
}

fn delivered(session: &mut Session, now: Instant) -> Vec<Publish> {
    let publishes = drain(session, now).into_iter().filter(|frame| frame.kind() == PUBLISH);
    publishes.map(|frame| Dialect::V5.read_publish(&frame).unwrap()).collect()
}

fn number(publish: &Publish) -> u16 {
    std::str::from_utf8(&publish.payload).unwrap().parse().unwrap()
}

fn numbers(session: &mut Session) -> Vec<u16> {
    delivered(session, Instant::now()).iter().map(number).collect()
}

fn ack(kind: u8, id: u16) -> Frame {
    Frame::acknowledgement(kind << 4 | if kind == PUBREL { 2 } else { 0 }, id)
}

#[test]
fn overflow_drops_the_least_urgent_of_those_that_may_be_dropped() {
    for (relay_drop_qos1, left, acknowledged) in
        [(false, vec![4, 5, 6, 1, 2], vec![]), (true, vec![4, 5, 6, 2], vec![ack(PUBACK, 1)])]
    {
        let mut session = session(Dialect::V5, Limits { relay_drop_qos1, ..LIMITS });
        let offered = [("r", 1), ("r", 2), ("r", 0), ("F", 0), ("F", 0), ("F", 0)];
        for ((topic, qos), number) in offered.into_iter().zip(1..) {
            offer(&mut session, publish(topic, qos, number), Instant::now());
        }
        assert_eq!(numbers(&mut session), left);
        assert_eq!(frames(session.take_for_broker()), acknowledged);
    }
}

#[test]
fn a_full_backlog_stays_with_the_broker_unless_a_pubrel_is_behind_it() {
    let limits = Limits { relay_queue_bytes: 10, relay_in_flight: 1, ..LIMITS };
    let mut session = session(Dialect::V5, limits);
    (1..=5).for_each(|number| offer(&mut session, publish("r", 2, number), Instant::now()));
    assert_eq!((numbers(&mut session), session.can_hear_broker()), (vec![1], false));
    session.hear_client(ack(PUBREC, 1)).unwrap();
    assert_eq!((numbers(&mut session), session.can_hear_broker()), (vec![], true));
    session.hear_broker(ack(PUBREL, 1), Instant::now()).unwrap();
    session.hear_client(ack(PUBCOMP, 1)).unwrap();
    assert_eq!((numbers(&mut session), session.can_hear_broker()), (vec![2], false));
}

#[test]
fn an_urgent_message_overtakes_and_its_acknowledgement_does_not_unless_that_is_asked_for() {
    for (qos, kind) in [(1, PUBACK), (2, PUBREC)] {
        for (relay_ack_at_once, order) in [(false, [1, 2]), (true, [2, 1])] {
            let mut session = session(Dialect::V5, Limits { relay_ack_at_once, ..LIMITS });
            offer(&mut session, publish("r", qos, 1), Instant::now());
            offer(&mut session, publish("F", qos, 2), Instant::now());
            assert_eq!(numbers(&mut session), [2, 1]);
            [2, 1].into_iter().for_each(|id| session.hear_client(ack(kind, id)).unwrap());
            assert_eq!(frames(session.take_for_broker()), order.map(|id| ack(kind, id)));
        }
    }
}

#[test]
fn the_wait_counts_against_a_messages_expiry() {
    let (mut session, start) = (session(Dialect::V5, LIMITS), Instant::now());
    for (qos, seconds) in [(0, 4), (0, 9), (1, 3)] {
        let message_expiry_interval = Some(seconds.into());
        let properties = Some(PublishProperties { message_expiry_interval, ..Default::default() });
        offer(&mut session, Publish { properties, ..publish("r", qos, seconds) }, start);
    }
    let late = delivered(&mut session, start + Duration::from_secs(5));
    let left = |it: &Publish| it.properties.as_ref().unwrap().message_expiry_interval.unwrap();
    assert_eq!(late.iter().map(|it| (number(it), left(it))).collect::<Vec<_>>(), [(9, 4), (3, 0)]);
}

fn old_publish(pkid: u16, dup: bool) -> Frame {
    let publish = rumqttc::Publish::new("r", rumqttc::QoS::ExactlyOnce, "x");
    Frame::from_v4(&rumqttc::Packet::Publish(rumqttc::Publish { pkid, dup, ..publish })).unwrap()
}

#[test]
fn an_old_brokers_repeat_is_not_delivered_twice() {
    let (mut session, now) = (session(Dialect::V3, LIMITS), Instant::now());
    session.hear_broker(old_publish(7, false), now).unwrap();
    session.hear_broker(old_publish(7, true), now).unwrap();
    assert_eq!(drain(&mut session, now), [old_publish(7, false)]);
    session.hear_client(ack(PUBREC, 7)).unwrap();
    session.hear_client(ack(PUBCOMP, 7)).unwrap();
    assert_eq!(drain(&mut session, now), []);
}

#[test]
fn an_upgraded_client_keeps_to_the_brokers_window_and_gets_no_false_acknowledgement() {
    let (mut session, now) = (session(Dialect::Upgraded, LIMITS), Instant::now());
    let receive_maximum_of_1 = Frame([0x20, 6, 0, 0, 3, 0x21, 0, 1].into_iter().collect());
    session.hear_broker(receive_maximum_of_1, now).unwrap();
    for frame in [old_publish(1, false), old_publish(2, false), ack(PUBREL, 1)] {
        session.hear_client(frame).unwrap();
    }
    let kinds = |bytes| frames(bytes).iter().map(Frame::kind).collect::<Vec<_>>();
    assert_eq!(kinds(session.take_for_broker()), [PUBLISH, PUBREL]);
    session.hear_broker(ack(PUBCOMP, 1), now).unwrap();
    assert_eq!(kinds(session.take_for_broker()), [PUBLISH]);
    let quota_exceeded = Frame([PUBREC << 4, 3, 0, 2, 0x97].into_iter().collect());
    assert!(session.hear_broker(quota_exceeded, now).is_err());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn topics_and_acknowledgements_keep_their_order_and_only_qos_0_is_lost(
        steps in prop::collection::vec(("[Fab]", 0..3_u8, prop::bool::weighted(0.2)), 0..100),
        window in prop::sample::select(vec![1, 2, 5, u16::MAX]),
    ) {
        let (mut session, now) = (session_with_window(Dialect::V5, LIMITS, window), Instant::now());
        let (mut received, mut answered, mut at_client) = (Vec::new(), Vec::new(), 0);
        let mut take_a_window = |session: &mut Session| {
            let batch = delivered(session, now);
            let unfinished: Vec<_> = batch.iter().filter(|it| it.pkid != 0).collect();
            at_client += unfinished.len();
            assert!(unfinished.len() <= 2 && at_client <= window.into() && !session.has_for_broker());
            for publish in unfinished {
                let is_done = publish.qos == rumqttc5::QoS::AtLeastOnce;
                at_client -= usize::from(is_done);
                session.hear_client(ack(if is_done { PUBACK } else { PUBREC }, publish.pkid)).unwrap();
            }
            for answer in frames(session.take_for_broker()) {
                let id = answer.acknowledges().unwrap().0;
                answered.push(id);
                if answer.kind() == PUBREC {
                    session.hear_broker(ack(PUBREL, id), now).unwrap();
                    session.hear_client(ack(PUBCOMP, id)).unwrap();
                    assert_eq!(frames(session.take_for_broker()), [ack(PUBCOMP, id)]);
                    at_client -= 1;
                }
            }
            received.extend(batch);
        };
        for ((topic, qos, is_read), number) in steps.iter().zip(1..) {
            offer(&mut session, publish(topic, *qos, number), now);
            if *is_read {
                take_a_window(&mut session);
            }
        }
        (0..100).for_each(|_| take_a_window(&mut session));
        for topic in ["F", "a", "b"] {
            let order = received.iter().filter(|it| it.topic == topic).map(number);
            prop_assert!(order.is_sorted_by(|one, next| one < next));
        }
        let promised = Vec::from_iter(steps.iter().zip(1..).filter(|it| it.0.1 > 0).map(|it| it.1));
        prop_assert_eq!(received.iter().filter(|it| it.pkid != 0).count(), promised.len());
        prop_assert_eq!(answered, promised);
    }

    #[test]
    fn a_malformed_packet_never_panics(
        first: u8, body in prop::collection::vec(prop_oneof![0..6_u8, any::<u8>()], 0..24),
    ) {
        let frame = |first, start: &[u8]| {
            let length = (start.len() + body.len()) as u8;
            Frame([&[first, length], start, &body].concat().into_iter().collect())
        };
        for start in [b"".as_slice(), b"\0\x04MQTT\x04\x02", b"\0\x04MQTT\x05\x02"] {
            let _ = Opening::new(&frame(CONNECT << 4, start));
        }
        for dialect in [Dialect::V5, Dialect::Upgraded, Dialect::V3] {
            let mut session = session(dialect, LIMITS);
            let _ = session.hear_client(frame(first, b""));
            let _ = session.hear_broker(frame(first, b""), Instant::now());
            drain(&mut session, Instant::now());
        }
    }
}
