//! What a shared session needs of a channel: a list of who is there, and a life beyond one
//! connection that still comes to an end.

use serde_json::json;

use super::model::{Channel, Presence};
use super::{Access, Change, Client, Hub, Refusal};
use crate::limits;
use crate::wire::{Open, Payload};

/// The payload id of the list. It is sent only to those who are in it, and is not cached.
pub(super) const MEMBERS: &str = "rtd/members";

impl Hub {
    /// Sends the lists that have changed. A crowd that arrives together thus costs one list.
    pub fn announce_members(&mut self) {
        for name in std::mem::take(&mut self.changed_presence) {
            if let Some(channel) = self.channels.get(&name) {
                channel.tell_present(&name, Change::Put(channel.member_list()));
            }
        }
    }

    pub fn end_abandoned_channels(&mut self, now: i64) {
        let mut abandoned = Vec::new();
        for (name, channel) in self.channels.iter_mut().filter(|(_, channel)| channel.outlasts) {
            if channel.members.is_empty()
                && now - *channel.unattended_since.get_or_insert(now) >= limits::ABANDONED_MILLIS
            {
                abandoned.push(name.clone());
            }
        }
        for name in abandoned {
            self.changed(&name);
            self.remove_channel(&name);
        }
    }
}

impl Channel {
    /// How `request` asks to be listed, if it does.
    pub(super) fn presence(
        &self,
        client: Client,
        request: &Open,
        now: i64,
    ) -> Result<Option<Presence>, Refusal> {
        if !request.presence {
            Ok(None)
        } else if self.owner.is_none() {
            Err(Refusal::Invalid("the pipeline's channels do not list who is there"))
        } else if request.display_name.len() > limits::DISPLAY_NAME_BYTES {
            Err(Refusal::Limit("a display name's length"))
        } else {
            Ok(Some(Presence { client, name: request.display_name.clone(), since: now }))
        }
    }

    pub(super) fn announce_end(&self, name: &str) {
        self.tell_present(name, Change::Delete(MEMBERS.into()));
    }

    fn tell_present(&self, name: &str, change: Change) {
        let frame = change.in_channel(name).frame;
        let present = self.members.values().filter(|member| member.presence.is_some());
        present.for_each(|member| member.outbox.push(&frame));
    }

    /// The owner comes first, so that a list that is cut short still tells whether it is there.
    fn member_list(&self) -> Payload {
        let is_owner = |client: Client| self.owner == Some(client.identity);
        let mut present: Vec<_> = self.members.values().flat_map(|it| &it.presence).collect();
        present.sort_by_key(|it| (!is_owner(it.client), it.since, it.client.id));
        let listed = present.iter().take(limits::LISTED_MEMBERS).map(|it| {
            json!({
                "id": it.client.id.to_string(),
                "name": it.name,
                "isOwner": is_owner(it.client),
                "canWrite": it.client.access != Access::Read,
            })
        });
        let list = json!({"count": present.len(), "members": listed.collect::<Vec<_>>()});
        Payload::json(MEMBERS, &list)
    }
}
