//! The bodies of the REST endpoints. Anybody may read them, so private channels are left out.

use std::sync::Arc;

use serde_json::{Value, json};
use uuid::Uuid;

use super::Hub;
use super::cache::{Cache, Entity};
use super::model::Channel;
use crate::outbox::Outbox;

impl Hub {
    pub fn report_channels(&self) -> Value {
        let describe = |(name, channel): (&str, &Channel)| {
            let info = channel.info(name, None);
            let members = members(channel.members.keys());
            json!({"name": name, "type": info.r#type, "visibility": info.visibility, "members": members})
        };
        self.public_channels().map(describe).collect()
    }

    pub fn report_groups(&self) -> Value {
        let groups = self.groups.iter().map(|(name, group)| {
            let public = self.channels_of(group).filter(|(_, channel)| !channel.is_private);
            let channels: Value = public.map(|(name, _)| json!({"name": name})).collect();
            json!({"name": **name, "channels": channels, "members": members(group.members.keys())})
        });
        groups.collect()
    }

    pub fn report_status(&self) -> Value {
        let sessions = self.sessions.iter().map(|(id, session)| {
            let size = session.outbox.len();
            json!({"sessionId": id.to_string(), "agent": session.agent, "outboundQueueSize": size})
        });
        json!({
            "channelGroupManager": {"channelGroups": self.report_groups()},
            "channelManager": {"channels": self.report_channels()},
            "sessionManager": {"sessions": sessions.collect::<Value>()},
        })
    }

    pub fn report_channel_caches(&self) -> Value {
        self.public_channels().map(|(name, channel)| entity_ids(name, &channel.cache)).collect()
    }

    pub fn report_group_caches(&self) -> Value {
        self.groups.iter().map(|(name, group)| entity_ids(name, &group.cache)).collect()
    }

    /// The entity `id`, or all of them. They are described as the iterator is read, which can be
    /// after the hub is unlocked.
    pub fn report_entities(&self, id: Option<i32>) -> impl Iterator<Item = Value> + use<> {
        let caches = self.public_channels().map(|(_, channel)| &channel.cache);
        let caches = caches.chain(self.groups.values().map(|group| &group.cache));
        let entities = caches.flat_map(Cache::entities).map(|(_, entity)| entity);
        let wanted = entities.filter(|entity| id.is_none_or(|id| entity.id == id));
        wanted.cloned().collect::<Vec<_>>().into_iter().map(describe_entity)
    }

    pub fn outboxes(&self) -> Vec<(Uuid, Arc<Outbox>)> {
        self.sessions.iter().map(|(id, session)| (*id, session.outbox.clone())).collect()
    }

    fn public_channels(&self) -> impl Iterator<Item = (&str, &Channel)> {
        let public = self.channels.iter().filter(|(_, channel)| !channel.is_private);
        public.map(|(name, channel)| (&**name, channel))
    }
}

fn members<'a>(ids: impl Iterator<Item = &'a Uuid>) -> Value {
    ids.map(|id| json!({"sessionId": id.to_string()})).collect()
}

fn entity_ids(name: &str, cache: &Cache) -> Value {
    json!({"name": name, "entityIds": cache.entity_ids()})
}

fn describe_entity(entity: Entity) -> Value {
    let payload = entity.frame.message().payload.unwrap_or_default();
    json!({
        "id": entity.id,
        "version": entity.version,
        "payloadId": payload.id,
        "payloadType": payload.r#type,
        "createdTime": entity.created,
        // MirrorCache's spelling, which its clients read.
        "udpatedTime": entity.updated,
    })
}
