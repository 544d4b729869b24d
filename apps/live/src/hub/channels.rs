//! Creating, finding, opening and deleting channels, and inviting to private ones.

use uuid::Uuid;

use super::model::{Channel, Filter, Flow, Guest, Member, check_name};
use super::{Address, Client, Hub, Outcome, PIPELINE_PREFIX, Refusal, digest};
use crate::limits;
use crate::wire::{ChannelInfo, Create, Invite, Open};

impl Hub {
    pub(super) fn create_channel(&mut self, client: Client, request: &Create) -> Outcome {
        client.may_write()?;
        check_name(&request.name)?;
        let (ends_with, outlasts) = match request.r#type.as_str() {
            "TEMPORARY" => ((!request.outlasts).then_some(client.id), request.outlasts),
            "PERSISTENT" => (None, false),
            _ => return Err(Refusal::Invalid("type must be TEMPORARY or PERSISTENT")),
        };
        let is_private = match request.visibility.as_str() {
            "PUBLIC" => false,
            "PRIVATE" => true,
            _ => return Err(Refusal::Invalid("visibility must be PUBLIC or PRIVATE")),
        };
        if request.name.starts_with(PIPELINE_PREFIX) {
            return Err(Refusal::ReadOnlyChannel);
        }
        if self.channels.contains_key(request.name.as_str()) {
            return Err(Refusal::NameTaken);
        }
        if self.channels.values().filter(|c| c.owner.is_some()).count() >= self.max_channels {
            return Err(Refusal::Limit("channels"));
        }
        let owner = Some(client.identity);
        let channel = Channel { owner, ends_with, outlasts, is_private, ..Channel::default() };
        self.channels.insert(request.name.as_str().into(), channel);
        self.changed(&request.name);
        Ok(())
    }

    pub(super) fn delete_channel(&mut self, client: Client, name: &str) -> Outcome {
        self.owned_channel(client, name)?;
        self.changed(name);
        self.remove_channel(name);
        Ok(())
    }

    /// Removes a client's channel. Only the members who asked for presence are told.
    pub(super) fn remove_channel(&mut self, name: &str) {
        let Some((name, channel)) = self.channels.remove_entry(name) else { return };
        channel.announce_end(&name);
        for group in &channel.groups {
            self.groups.get_mut(group).map(|group| group.channels.remove(&name));
        }
        for &id in channel.members.keys() {
            self.leave(id, &Address::Channel(name.clone()));
        }
        channel.cache.release(&mut self.ledger);
    }

    pub(super) fn find_channels(
        &self,
        client: Client,
        filter: &str,
    ) -> Result<Vec<ChannelInfo>, Refusal> {
        let filter = Filter::parse(filter)?;
        let visible = self.channels.iter().filter(|(_, c)| c.allowed_flow(client).is_some());
        let found = visible.filter(|(name, _)| filter.matches(name));
        Ok(found.map(|(name, channel)| channel.info(name, Some(client.id))).collect())
    }

    pub(super) fn open_channel(&mut self, client: Client, request: &Open, now: i64) -> Outcome {
        let (flow, filter) = (Flow::parse(&request.flow)?, Filter::parse(&request.filter)?);
        let name = request.name.as_str();
        self.expect_pipeline_channel(name)?;
        let channel = self.channels.get(name).ok_or(Refusal::UnknownName)?;
        let invited_as = match channel.needs_invitation(client) {
            true => Some(admission(channel, client, &request.code, flow)?),
            false => None,
        };
        let replay = request.replay || channel.owner.is_none();
        let presence = channel.presence(client, request, now)?;

        let outbox = self.join(client, Address::Channel(name.into()))?;
        if presence.is_some() {
            self.changed_presence.insert(name.into());
        }
        let member = Member { outbox, flow, filter, invited_as, presence, is_current: false };
        let channel = self.channels.get_mut(name).ok_or(Refusal::UnknownName)?;
        if replay {
            let wanted = channel.cache.entities().filter(|(id, _)| member.wants(id));
            member.outbox.push_all(wanted.map(|(_, entity)| &entity.frame));
        }
        channel.unattended_since = None;
        channel.members.insert(client.id, member);
        Ok(())
    }

    pub(super) fn invite(&mut self, client: Client, request: &Invite) -> Outcome {
        let guest = self.guest(request)?;
        let flow = if request.revoke { None } else { Some(Flow::parse(&request.flow)?) };
        let channel = self.owned_channel(client, &request.name)?;
        if !channel.is_private {
            return Err(Refusal::Invalid("a public channel has no invitations"));
        }
        if channel.invitations.len() >= limits::INVITATIONS
            && !channel.invitations.contains_key(&guest)
        {
            return Err(Refusal::Limit("invitations"));
        }
        match flow {
            Some(flow) => channel.invitations.insert(guest, flow),
            None => channel.invitations.remove(&guest),
        };
        let excluded = channel.members.iter().filter(|(_, member)| {
            member.invited_as == Some(guest) && !flow.is_some_and(|flow| flow.covers(member.flow))
        });
        for id in excluded.map(|(id, _)| *id).collect::<Vec<_>>() {
            self.leave(id, &Address::Channel(request.name.as_str().into()));
        }
        self.changed(&request.name);
        Ok(())
    }

    fn guest(&self, request: &Invite) -> Result<Guest, Refusal> {
        match (request.client_id.as_str(), request.code.len()) {
            ("", limits::SHORTEST_SECRET..=limits::NAME_BYTES) => {
                Ok(Guest::Code(digest(&request.code)))
            }
            (id, 0) => {
                let id = Uuid::parse_str(id).map_err(|_| Refusal::UnknownClient)?;
                Ok(Guest::Identity(self.sessions.get(&id).map_or(id, |s| s.client.identity)))
            }
            _ => Err(Refusal::Invalid("give either a client_id, or a code of 16 to 256 bytes")),
        }
    }

    /// The channel `name`, if `client` may know of it.
    pub(super) fn visible_channel(
        &mut self,
        client: Client,
        name: &str,
    ) -> Result<&mut Channel, Refusal> {
        let channel = self.channels.get_mut(name);
        channel.filter(|channel| channel.allowed_flow(client).is_some()).ok_or(Refusal::UnknownName)
    }

    fn owned_channel(&mut self, client: Client, name: &str) -> Result<&mut Channel, Refusal> {
        client.may_write()?;
        let channel = self.visible_channel(client, name)?;
        let owner = channel.owner.ok_or(Refusal::ReadOnlyChannel)?;
        client.acts_for(owner).then_some(channel).ok_or(Refusal::NotOwner)
    }
}

/// The invitation that lets `client` open a private channel with `flow`.
fn admission(channel: &Channel, client: Client, code: &str, flow: Flow) -> Result<Guest, Refusal> {
    let mut refusal = Refusal::UnknownName;
    for guest in [Guest::Identity(client.identity), Guest::Code(digest(code))] {
        match channel.invitations.get(&guest) {
            Some(allowed) if allowed.covers(flow) => return Ok(guest),
            Some(_) => refusal = Refusal::FlowNotInvited,
            None => {}
        }
    }
    Err(refusal)
}
