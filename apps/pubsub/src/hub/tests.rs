use std::net::Ipv4Addr;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const TIMERS: Timers =
    Timers { reminder: Duration::from_secs(30), expiry: Duration::from_secs(600) };
const A: Uuid = Uuid::from_u128(1);
const B: Uuid = Uuid::from_u128(2);

fn remote(name: &str) -> Owner {
    let creator = Ipv4Addr::LOCALHOST.into();
    Owner::Remote { publisher: name.into(), callback: name.into(), creator }
}

fn call(action: Action) -> Task {
    Task::Call { callback: "p".into(), action }
}

/// A watching hub with the topic `A` of the publisher `p`, and its clock.
struct Scene(Hub, Instant);

impl Scene {
    fn new() -> Self {
        let (mut hub, now) = (Hub::new(TIMERS, false), Instant::now());
        hub.observe(Event::Watching);
        hub.add(A, remote("p"), now);
        Self(hub, now)
    }

    /// The tasks that are due so much later, each of which gets `answer`.
    fn after(&mut self, seconds: u64, answer: Answer) -> Vec<Task> {
        self.1 += Duration::from_secs(seconds);
        let (ids, tasks): (Vec<_>, _) = self.0.due(self.1).into_iter().unzip();
        ids.into_iter().for_each(|id| self.0.finish(id, answer, self.1));
        tasks
    }

    fn on(&mut self, event: Event) -> Vec<Task> {
        self.0.observe(event);
        self.after(0, Answer::Done)
    }
}

#[test]
fn start_comes_with_the_first_subscriber_and_stop_after_the_last() {
    let mut scene = Scene::new();
    assert_eq!(scene.on(Event::Subscribed(Reach::One(B))), []);
    assert_eq!(scene.on(Event::Subscribed(Reach::One(A))), [call(Action::Start)]);
    assert_eq!(scene.on(Event::Subscribed(Reach::All)), []);
    assert_eq!(scene.on(Event::Unsubscribed(Reach::One(A))), []);
    assert_eq!(scene.after(1000, Answer::Done), []);
    assert_eq!(scene.on(Event::Unsubscribed(Reach::All)), [call(Action::Stop)]);
    assert_eq!(scene.0.counts(), Counts { idle: 1, ..Counts::default() });
}

#[test]
fn an_idle_topic_gets_reminders_and_stays() {
    let mut scene = Scene::new();
    for _ in 0..100 {
        assert_eq!(scene.after(29, Answer::Done), []);
        assert_eq!(scene.after(1, Answer::Done), [call(Action::Stop)]);
    }
}

#[test]
fn a_failed_start_is_retried_and_only_an_absent_publisher_is_given_up() {
    for (answer, last) in
        [(Answer::Refused, call(Action::Start)), (Answer::Unreachable, Task::Delete)]
    {
        let mut scene = Scene::new();
        scene.0.observe(Event::Subscribed(Reach::All));
        for _ in 0..=30 {
            assert_eq!(scene.after(20, answer), [call(Action::Start)]);
        }
        assert_eq!(scene.after(20, Answer::Done), [last]);
        assert_eq!(scene.after(20, Answer::Done), []);
    }
}

#[test]
fn a_stuck_publisher_holds_up_no_other() {
    let Scene(mut hub, now) = Scene::new();
    (10..2000).for_each(|id| hub.add(Uuid::from_u128(id), remote("p"), now));
    hub.observe(Event::Subscribed(Reach::All));
    assert_eq!(hub.due(now).len(), MAX_CALLS_TO_ONE);
    hub.add(B, remote("q"), now);
    assert_eq!(hub.due(now), [(B, Task::Call { callback: "q".into(), action: Action::Start })]);
}

#[test]
fn a_will_counts_only_if_the_broker_or_a_probe_bears_it_out() {
    let will = || Event::Will("p".into());
    let mut scene = Scene::new();
    assert_eq!(scene.on(Event::Will("q".into())), []);
    assert_eq!(scene.on(will()), [call(Action::Probe)]);
    assert_eq!(scene.on(Event::Disconnected("p".into())), [call(Action::Probe)]);
    assert_eq!(scene.on(will()), [Task::Delete]);
    assert_eq!(scene.0.owner(A), None);

    let mut scene = Scene::new();
    scene.0.observe(will());
    assert_eq!(scene.after(0, Answer::Unreachable), [call(Action::Probe)]);
    assert_eq!(scene.after(0, Answer::Done), [Task::Delete]);
}

#[test]
fn an_answer_to_an_earlier_call_does_not_refute_a_will() {
    let mut scene = Scene::new();
    scene.0.observe(Event::Subscribed(Reach::All));
    assert_eq!(scene.0.due(scene.1), [(A, call(Action::Start))]);
    assert_eq!(scene.on(Event::Will("p".into())), []);
    scene.0.finish(A, Answer::Done, scene.1);
    assert_eq!(scene.after(0, Answer::Done), [call(Action::Probe)]);
}

#[test]
fn a_deletion_is_repeated_until_the_broker_has_it() {
    let mut scene = Scene::new();
    scene.0.delete(A);
    assert_eq!(scene.after(0, Answer::Unreachable), [Task::Delete]);
    assert_eq!(scene.on(Event::Subscribed(Reach::One(A))), []);
    assert_eq!(scene.after(1, Answer::Done), [Task::Delete]);
    assert_eq!(scene.0.len(false), 0);
}

#[test]
fn after_a_gap_old_topics_are_published_until_the_broker_is_accounted_for() {
    let mut scene = Scene::new();
    assert_eq!(scene.on(Event::Blind("away".into())), [call(Action::Start)]);
    scene.0.observe(Event::Watching);
    scene.0.add(B, remote("p"), scene.1);
    scene.0.observe(Event::Subscribed(Reach::One(A)));
    assert_eq!(scene.on(Event::Unsubscribed(Reach::One(A))), []);
    assert_eq!(scene.0.counts(), Counts { idle: 1, subscribed: 0, assumed: 1 });
    assert_eq!(scene.on(Event::Sure), [call(Action::Stop)]);
}

#[test]
fn a_wildcard_from_before_a_gap_covers_new_topics() {
    let mut scene = Scene::new();
    scene.on(Event::Subscribed(Reach::All));
    scene.on(Event::Blind("away".into()));
    scene.0.observe(Event::Watching);
    scene.0.add(B, remote("p"), scene.1);
    assert_eq!(scene.after(0, Answer::Done), [call(Action::Start)]);
}

#[test]
fn a_subject_expires_only_when_nobody_listens_or_asks() {
    let (mut scene, subject) = (Scene::new(), Subject::Route("15".into()));
    scene.0.delete(A);
    scene.0.add(B, Owner::Pipeline(subject.clone()), scene.1);
    assert_eq!(scene.0.started(&subject), None);
    scene.on(Event::Subscribed(Reach::One(B)));
    assert_eq!(scene.after(1000, Answer::Done), []);
    assert_eq!(scene.0.started(&subject), Some(B));
    scene.on(Event::Unsubscribed(Reach::One(B)));
    assert_eq!(scene.after(599, Answer::Done), []);
    assert_eq!(scene.0.renew(&subject, scene.1), Some(B));
    assert_eq!(scene.after(599, Answer::Done), []);
    assert_eq!(scene.after(1, Answer::Done), [Task::Delete]);
    assert_eq!(scene.0.renew(&subject, scene.1), None);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn the_publisher_ends_up_in_the_right_state(steps in prop::collection::vec(0..6, 0..40)) {
        let Scene(mut hub, mut now) = Scene::new();
        let (mut is_wanted, mut is_publishing, mut under_way) = (false, false, None);
        const SETTLE: [i32; 6] = [2, 3, 2, 3, 2, 3];
        for step in steps.into_iter().chain(SETTLE) {
            match (step, under_way) {
                (0 | 1, _) => {
                    is_wanted = step == 0;
                    let change = if is_wanted { Event::Subscribed } else { Event::Unsubscribed };
                    hub.observe(change(Reach::One(A)));
                }
                (2, _) => {
                    now += Duration::from_secs(13);
                    for (_, task) in hub.due(now) {
                        prop_assert_eq!(under_way.replace(task == call(Action::Start)), None);
                    }
                }
                (_, Some(is_start)) => {
                    // Step 4 is acted on but its answer is lost; step 5 never arrives.
                    is_publishing = if step == 5 { is_publishing } else { is_start };
                    hub.finish(A, if step == 3 { Answer::Done } else { Answer::Unreachable }, now);
                    under_way = None;
                }
                (_, None) => {}
            }
        }
        prop_assert_eq!(is_publishing, is_wanted);
    }
}
