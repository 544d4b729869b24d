//! Properties of the hub under arbitrary requests. `dev/web/tests/` checks each operation's answers.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use prost::Message;

use super::*;
use crate::wire::{Create, Delete, GroupChannel, HistoryQuery, Named, Open, OpenGroup, Payload};

fn connect(hub: &mut Hub, number: usize) -> (Uuid, Arc<Outbox>) {
    let id = Uuid::from_u128(number as u128);
    (id, hub.connect(Client { id, identity: id, access: Access::Write }, String::new()))
}

fn create(name: &str, kind: &str, visibility: &str) -> Operation {
    let (name, r#type, visibility) = (name.into(), kind.into(), visibility.into());
    Operation::CreateChannel(Create { name, r#type, visibility, ..Create::default() })
}

fn open(name: &str) -> Operation {
    Operation::ChannelOpen(Open { name: name.into(), flow: "BOTH".into(), ..Open::default() })
}

fn with_payload(operation: Operation, id: &str, bytes: usize) -> Envelope {
    let payload = Payload { id: id.into(), data: vec![0; bytes].into(), ..Payload::default() };
    Envelope { payload: Some(payload), ..Envelope::new("id", operation) }
}

fn publish(name: &str) -> Operation {
    Operation::ChannelPublish(Named { failed: false, name: name.into() })
}

fn operation(choice: u8, name: &str, other: &str) -> Operation {
    use Operation::*;
    let named = Named { failed: false, name: name.into() };
    let pair = GroupChannel { failed: false, group: name.into(), channel: other.into() };
    let delete = Delete { name: name.into(), payload_id: other.into(), ..Delete::default() };
    match choice {
        0 => create(name, "TEMPORARY", "PUBLIC"),
        1 => DeleteChannel(named),
        2 => open(name),
        3 => ChannelClose(named),
        4 => publish(name),
        5 => ChannelDelete(delete),
        6 => CreateGroup(named),
        7 => DeleteGroup(named),
        8 => GroupOpen(OpenGroup { name: name.into(), replay: true, failed: false }),
        9 => GroupAddChannel(pair),
        10 => GroupRemoveChannel(pair),
        11 => GroupPublish(named),
        12 => GroupDelete(delete),
        _ => ChannelHistory(HistoryQuery { name: name.into(), ..HistoryQuery::default() }),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn strangers_never_get_private_data_and_leaving_frees_everything(
        steps in prop::collection::vec((0..3usize, 0..15u8, 0..3usize, 0..3usize), 0..150),
    ) {
        let names = ["a", "b", "private"];
        let mut hub = Hub::new(10, |_| false);
        let (owner, _) = connect(&mut hub, 9);
        for setup in [create("private", "TEMPORARY", "PRIVATE"), open("private")] {
            hub.handle(owner, Envelope::new("id", setup), 0);
        }
        let mut clients = [(owner, Arc::default()), connect(&mut hub, 1), connect(&mut hub, 2)];
        for (who, choice, name, other) in steps {
            if choice == 14 && who > 0 {
                hub.disconnect(clients[who].0);
                clients[who] = connect(&mut hub, who);
            }
            let operation = operation(choice, names[name], names[other]);
            hub.handle(clients[who].0, with_payload(operation, names[other], 1), 0);

            let is_private = hub.channels.get("private").is_some_and(|c| c.is_private);
            let secret = publish("private");
            for frame in clients[1..].iter().flat_map(|(_, outbox)| outbox.take(usize::MAX)) {
                prop_assert!(!is_private || frame.message().kind() != Some(&secret));
            }
        }
        clients.iter().for_each(|(id, _)| hub.disconnect(*id));
        prop_assert!(hub.channels.is_empty() && hub.groups.is_empty());
        prop_assert_eq!(hub.ledger.client_bytes, 0);
    }

    #[test]
    fn a_damaged_request_that_still_decodes_is_answered(
        choice in 0..14u8, place: prop::sample::Index, byte: u8,
    ) {
        let request = with_payload(operation(choice, "a", "b"), "x", 1);
        let mut bytes = Envelope { acknowledge: true, ..request }.encode_to_vec();
        *place.get_mut(&mut bytes) = byte;
        if let Ok(request @ Envelope { acknowledge: true, .. }) = Envelope::decode(&*bytes) {
            let mut hub = Hub::new(10, |_| false);
            let (id, outbox) = connect(&mut hub, 1);
            hub.handle(id, request, 0);
            prop_assert_eq!(outbox.len(), 1);
        }
    }
}

#[test]
fn a_full_channel_refuses_new_objects_but_still_takes_updates() {
    for (bytes, fitting) in [(1, limits::OBJECTS), (1 << 20, 15)] {
        let mut hub = Hub::new(10, |_| false);
        let (id, _) = connect(&mut hub, 1);
        hub.handle(id, Envelope::new("id", create("a", "TEMPORARY", "PUBLIC")), 0);
        hub.handle(id, Envelope::new("id", open("a")), 0);
        let mut put =
            |n: usize| hub.handle(id, with_payload(publish("a"), &n.to_string(), bytes), 0).refusal;
        assert!((0..fitting).all(|n| put(n).is_none()));
        assert!(matches!(put(fitting), Some(Refusal::Limit(_))));
        assert_eq!(put(0), None);

        let cache = &hub.channels["a"].cache;
        assert_eq!(cache.history_len(), if bytes == 1 { limits::HISTORY } else { 1 });
    }
}

#[test]
fn groups_cannot_multiply_channels_without_end() {
    let mut hub = Hub::new(200, |_| false);
    let (id, _) = connect(&mut hub, 1);
    let mut refusal = |operation| hub.handle(id, Envelope::new("id", operation), 0).refusal;
    let names: Vec<_> = (0..150).map(|number| number.to_string()).collect();
    for name in &names {
        assert_eq!(refusal(create(name, "TEMPORARY", "PUBLIC")), None);
        assert_eq!(
            refusal(Operation::CreateGroup(Named { failed: false, name: name.into() })),
            None
        );
    }
    let pairs = names.iter().flat_map(|group| names.iter().map(move |channel| (group, channel)));
    let first_refused = pairs
        .map(|(group, channel)| {
            let pair = GroupChannel { failed: false, group: group.into(), channel: channel.into() };
            refusal(Operation::GroupAddChannel(pair))
        })
        .position(|refusal| refusal.is_some());
    assert_eq!(first_refused, Some(limits::GROUPED));
}

#[test]
fn a_channel_that_outlasts_its_connection_survives_a_restart_and_ends_when_abandoned() {
    let mut hub = Hub::new(10, |_| false);
    let (id, _) = connect(&mut hub, 1);
    let (name, r#type, visibility) = ("view".into(), "TEMPORARY".into(), "PUBLIC".into());
    let create = Create { name, r#type, visibility, outlasts: true, failed: false };
    for operation in [Operation::CreateChannel(create), open("view"), publish("view")] {
        assert_eq!(hub.handle(id, with_payload(operation, "camera", 1), 0).refusal, None);
    }
    hub.disconnect(id);

    let mut restarted = Hub::new(10, |_| false);
    restarted.restore(hub.take_unsaved()[0].1.as_ref().unwrap()).unwrap();
    restarted.end_abandoned_channels(0);
    let (id, _) = connect(&mut restarted, 2);
    restarted.handle(id, Envelope::new("id", open("view")), 0);
    let mut objects_after = |hours: i64| {
        restarted.end_abandoned_channels(hours * limits::ABANDONED_MILLIS);
        restarted.disconnect(id);
        restarted.channels.get("view").map(|channel| channel.cache.entities().len())
    };
    assert_eq!([5, 6, 6, 7].map(&mut objects_after), [Some(1), Some(1), Some(1), None]);
    assert_eq!(restarted.ledger.client_bytes, 0);
    assert!(matches!(restarted.take_unsaved().as_slice(), [(_, None)]));
}
