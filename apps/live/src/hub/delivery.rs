//! Publishes and deletes: who may send one, what it does to the cache, and who gets a copy.

use std::sync::Arc;

use foldhash::HashSet;
use uuid::Uuid;

use super::cache::{Cache, Ledger};
use super::model::{Channel, Flow};
use super::sessions::MEMBERS;
use super::{Address, Client, Hub, Outcome, Refusal};
use crate::limits;
use crate::outbox::{Frame, ObjectKey, Outbox};
use crate::wire::{Envelope, Operation};

/// A publish or a delete, encoded for forwarding.
pub(super) struct Update {
    pub object: ObjectKey,
    pub frame: Arc<Frame>,
    is_delete: bool,
}

impl Update {
    pub fn new(message: &Envelope) -> Result<Self, Refusal> {
        use Operation::*;
        let (address, deleted) = match message.kind() {
            Some(ChannelPublish(to)) => (Address::Channel(to.name.as_str().into()), None),
            Some(GroupPublish(to)) => (Address::Group(to.name.as_str().into()), None),
            Some(ChannelDelete(of)) => (Address::Channel(of.name.as_str().into()), Some(of)),
            Some(GroupDelete(of)) => (Address::Group(of.name.as_str().into()), Some(of)),
            _ => return Err(Refusal::UnknownOperation),
        };
        let payload_id = match (deleted, &message.payload) {
            (Some(delete), _) => &delete.payload_id,
            (None, Some(payload)) => &payload.id,
            (None, None) => return Err(Refusal::Invalid("a publish needs a payload")),
        };
        let object = Arc::new((address, payload_id.clone()));
        let frame = Frame::new(message, Some(object.clone()));
        Ok(Self { object, frame, is_delete: deleted.is_some() })
    }

    pub fn payload_id(&self) -> &str {
        &self.object.1
    }

    pub fn apply(&self, cache: &mut Cache, ledger: &mut Ledger, now: i64, history: usize) {
        match self.is_delete {
            true => cache.remove(self.payload_id(), ledger),
            false => cache.put(self.payload_id(), self.frame.clone(), now, ledger),
        }
        cache.log(self.frame.clone(), now, history);
    }

    /// As [`Self::apply`], within the limits on what clients store.
    fn apply_for_client(
        &self,
        cache: &mut Cache,
        ledger: &mut Ledger,
        now: i64,
        history: usize,
    ) -> Outcome {
        if !self.is_delete {
            cache.has_room(self.payload_id(), &self.frame, ledger)?;
        }
        // With memory full, a history shrinks rather than stop the updates of existing objects.
        let history = match ledger.client_bytes < limits::STORED_BYTES {
            true => history,
            false => cache.history_len() / 2,
        };
        ledger.client_bytes -= cache.bytes();
        self.apply(cache, ledger, now, history);
        ledger.client_bytes += cache.bytes();
        Ok(())
    }
}

impl Hub {
    pub(super) fn accept_update(
        &mut self,
        sender: Client,
        message: &Envelope,
        now: i64,
    ) -> Outcome {
        sender.may_write()?;
        let update = Update::new(message)?;
        if update.payload_id().len() > limits::PAYLOAD_ID_BYTES {
            return Err(Refusal::Limit("a payload id's length"));
        }
        if update.payload_id() == MEMBERS {
            return Err(Refusal::ReadOnlyChannel);
        }
        match &update.object.0 {
            Address::Channel(name) => {
                let channel = self.visible_channel(sender, name)?;
                channel.owner.ok_or(Refusal::ReadOnlyChannel)?;
                let member = channel.members.get(&sender.id);
                member.filter(|member| member.flow.sends()).ok_or(Refusal::NotSending)?;
                let channel = self.channels.get_mut(name).ok_or(Refusal::UnknownName)?;
                // A shared camera would have its whole history saved again every second.
                let history = if channel.outlasts { 0 } else { limits::HISTORY };
                update.apply_for_client(&mut channel.cache, &mut self.ledger, now, history)?;
                self.changed(name);
                self.forward_in_channel(&self.channels[name], &update, Some(sender.id));
            }
            Address::Group(name) => {
                self.owned_group(sender, name)?;
                let group = self.groups.get_mut(name).ok_or(Refusal::UnknownName)?;
                update.apply_for_client(
                    &mut group.cache,
                    &mut self.ledger,
                    now,
                    limits::HISTORY,
                )?;
                self.forward_in_group(name, &update, sender);
            }
        }
        Ok(())
    }

    pub(super) fn forward_in_channel(
        &self,
        channel: &Channel,
        update: &Update,
        sender: Option<Uuid>,
    ) {
        let members = recipients(channel, update);
        if channel.groups.is_empty() {
            // Nobody can be listed twice.
            let others = members.filter(|(id, _)| Some(*id) != sender);
            return others.for_each(|(_, outbox)| outbox.push(&update.frame));
        }
        let through_groups = (channel.groups.iter())
            .flat_map(|name| self.groups[name].members.values())
            .filter(|(client, _)| channel.allowed_flow(*client).is_some_and(Flow::receives))
            .map(|(client, outbox)| (client.id, outbox));
        send_once_each(members.chain(through_groups), update, sender);
    }

    fn forward_in_group(&self, name: &str, update: &Update, sender: Client) {
        let group = &self.groups[name];
        if group.channels.is_empty() {
            return;
        }
        let members = group.members.values().map(|(client, outbox)| (client.id, outbox));
        let through_channels = (self.channels_of(group))
            .filter(|(_, channel)| channel.allowed_flow(sender).is_some_and(Flow::sends))
            .flat_map(|(_, channel)| recipients(channel, update));
        send_once_each(members.chain(through_channels), update, Some(sender.id));
    }
}

fn recipients<'a>(
    channel: &'a Channel,
    update: &'a Update,
) -> impl Iterator<Item = (Uuid, &'a Arc<Outbox>)> {
    let members = channel.members.iter().filter(|(_, member)| member.wants(update.payload_id()));
    members.map(|(id, member)| (*id, &member.outbox))
}

fn send_once_each<'a>(
    audience: impl Iterator<Item = (Uuid, &'a Arc<Outbox>)>,
    update: &Update,
    sender: Option<Uuid>,
) {
    let mut served: HashSet<Uuid> = sender.into_iter().collect();
    audience.filter(|(id, _)| served.insert(*id)).for_each(|(_, to)| to.push(&update.frame));
}
