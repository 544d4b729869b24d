//! Channel messages from four clients, through the hub and into its stored form. The first byte
//! of each message chooses who sends it.

use prost::Message;
use rtd_live::fuzzing::{Access, Change, Client, Hub, decode};
use rtd_live::wire::*;
use uuid::Uuid;

use super::{NOW, SEPARATOR, messages};

const CLIENTS: [Access; 4] = [Access::Write, Access::Write, Access::Admin, Access::Read];
const MAX_CHANNELS: usize = 4;

pub fn run(input: &[u8]) {
    let mut hub = Hub::new(MAX_CHANNELS, |name| name == "rtd/fleet");
    hub.publish("rtd/fleet", [Change::Put(Payload::default())], NOW);
    let connect = |(access, number)| {
        let id = Uuid::from_u128(number);
        (id, access, hub.connect(Client { id, identity: id, access }, String::new()))
    };
    let clients: Vec<_> = CLIENTS.into_iter().zip(0..).map(connect).collect();

    for (sender, bytes) in messages(input).filter_map(<[u8]>::split_first) {
        let (id, access, outbox) = &clients[usize::from(*sender) % clients.len()];
        let Ok(request) = decode(bytes) else { continue };
        let is_publish = matches!(
            request.kind(),
            Some(Operation::ChannelPublish(_) | Operation::GroupPublish(_))
        );
        let (request_id, wants_reply) = (request.id.clone(), request.acknowledge || !is_publish);

        let handled = hub.handle(*id, request, NOW);
        if *access == Access::Read {
            assert!(
                handled.reply_after_saving.is_none() && !(is_publish && handled.refusal.is_none())
            );
        }
        let queued = outbox.take(usize::MAX).into_iter().filter(|frame| frame.object.is_none());
        let replies = queued.map(|frame| frame.message()).chain(handled.reply_after_saving);
        let replies: Vec<_> = replies.map(|reply| (reply.id, reply.error.is_empty())).collect();
        let expected = wants_reply.then_some((request_id, handled.refusal.is_none()));
        assert_eq!(replies, Vec::from_iter(expected));
    }

    let mut restarted = Hub::new(MAX_CHANNELS, |_| false);
    for saved in hub.take_unsaved().into_iter().filter_map(|(_, saved)| saved) {
        restarted.restore(&saved).expect("what was saved can be restored");
    }
    clients.iter().for_each(|(id, ..)| hub.disconnect(*id));
    restarted.publish("rtd/fleet", [Change::Put(Payload::default())], NOW);
    assert_eq!(restarted.report_channels(), hub.report_channels());
}

pub fn seeds() -> Vec<Vec<u8>> {
    use Operation::*;
    let (name, flow, code) = (|| "a".to_owned(), || "BOTH".to_owned(), || "x".repeat(16));
    let named = || Named { name: name(), failed: false };
    let create = |kind: &str, visibility: &str| {
        let (r#type, visibility) = (kind.into(), visibility.into());
        CreateChannel(Create { name: name(), r#type, visibility, ..Create::default() })
    };
    let open = || {
        let filter = "*?".into();
        ChannelOpen(Open { name: name(), flow: flow(), filter, code: code(), ..Open::default() })
    };
    let pair =
        |channel: &str| GroupChannel { group: name(), channel: channel.into(), failed: false };
    let delete = || Delete { name: name(), payload_id: "p".into(), ..Delete::default() };
    let history = || HistoryQuery { name: name(), ..HistoryQuery::default() };
    let cache = || CacheQuery { name: name(), ..CacheQuery::default() };
    let invite = Invite { name: name(), code: code(), flow: flow(), ..Invite::default() };
    let channels = vec![
        (0, create("PERSISTENT", "PRIVATE")),
        (0, ChannelInvite(invite)),
        (0, open()),
        (1, open()),
        (1, ChannelPublish(named())),
        (3, ChannelHistory(history())),
        (0, ChannelCache(cache())),
        (0, ChannelDelete(delete())),
        (3, FindChannels(Default::default())),
        (1, ChannelClose(named())),
        (3, GetClientInfo(Default::default())),
    ];
    let groups = vec![
        (0, create("TEMPORARY", "PUBLIC")),
        (0, CreateGroup(named())),
        (3, GroupOpen(OpenGroup { name: name(), replay: true, failed: false })),
        (0, GroupAddChannel(pair("a"))),
        (0, GroupAddChannel(pair("rtd/fleet"))),
        (0, GroupPublish(named())),
        (1, GroupHistory(history())),
        (1, GroupCache(cache())),
        (1, FindGroups(Default::default())),
        (0, GroupDelete(delete())),
        (0, GroupRemoveChannel(pair("a"))),
        (3, GroupClose(named())),
        (2, DeleteChannel(named())),
        (2, DeleteGroup(named())),
    ];
    let message = |(sender, operation)| {
        let payload = Some(Payload { id: "p".into(), ..Payload::default() });
        [vec![sender], Envelope { payload, ..Envelope::new("1", operation) }.encode_to_vec()]
            .concat()
    };
    let session =
        |steps: Vec<_>| steps.into_iter().map(message).collect::<Vec<_>>().join(SEPARATOR);
    vec![session(channels), session(groups)]
}
