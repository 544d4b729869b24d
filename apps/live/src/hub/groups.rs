//! Channel groups. A group gives nobody more access to a channel than they have to the channel.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::cache::Cache;
use super::model::{Channel, Filter, Flow, Group, check_name};
use super::{Address, BATCHES, Client, Hub, Outcome, Refusal};
use crate::limits;
use crate::outbox::Outbox;
use crate::wire::{GroupChannel, GroupInfo, MemberInfo, OpenGroup};

impl Hub {
    pub(super) fn create_group(&mut self, client: Client, name: &str) -> Outcome {
        client.may_write()?;
        check_name(name)?;
        if self.groups.contains_key(name) {
            return Err(Refusal::NameTaken);
        }
        if self.groups.len() >= self.max_channels {
            return Err(Refusal::Limit("groups"));
        }
        let (channels, members) = (BTreeSet::new(), HashMap::default());
        let group = Group { owner: client, channels, members, cache: Cache::default() };
        self.groups.insert(name.into(), group);
        Ok(())
    }

    pub(super) fn delete_group(&mut self, client: Client, name: &str) -> Outcome {
        self.owned_group(client, name)?;
        self.remove_group(name);
        Ok(())
    }

    pub(super) fn remove_group(&mut self, name: &str) {
        let Some((name, group)) = self.groups.remove_entry(name) else { return };
        for channel in &group.channels {
            self.channels.get_mut(channel).map(|channel| channel.groups.remove(&name));
        }
        for &id in group.members.keys() {
            self.leave(id, &Address::Group(name.clone()));
        }
        group.cache.release(&mut self.ledger);
    }

    pub(super) fn find_groups(
        &self,
        client: Client,
        filter: &str,
    ) -> Result<Vec<GroupInfo>, Refusal> {
        let filter = Filter::parse(filter)?;
        let found = self.groups.iter().filter(|(name, _)| filter.matches(name));
        let describe = |name: &str, group| {
            let visible = self.channels_of(group).filter(|(_, c)| c.allowed_flow(client).is_some());
            let members = group.members.keys();
            GroupInfo {
                name: name.to_owned(),
                is_open: group.members.contains_key(&client.id),
                channel: visible.map(|(name, c)| c.info(name, Some(client.id))).collect(),
                member: members.map(|id| MemberInfo { session_id: id.to_string() }).collect(),
            }
        };
        Ok(found.map(|(name, group)| describe(name, group)).collect())
    }

    pub(super) fn open_group(&mut self, client: Client, request: &OpenGroup) -> Outcome {
        let name = request.name.as_str();
        self.groups.get(name).ok_or(Refusal::UnknownName)?;
        let outbox = self.join(client, Address::Group(name.into()))?;
        let group = &self.groups[name];
        if request.replay {
            replay(&group.cache, &outbox);
        }
        for (_, channel) in self.channels_of(group) {
            let may_read = channel.allowed_flow(client).is_some_and(Flow::receives);
            if may_read && (request.replay || channel.owner.is_none()) {
                replay(&channel.cache, &outbox);
            }
        }
        self.groups.get_mut(name).map(|group| group.members.insert(client.id, (client, outbox)));
        Ok(())
    }

    pub(super) fn add_to_group(&mut self, client: Client, request: &GroupChannel) -> Outcome {
        if self.owned_group(client, &request.group)?.channels.len() >= limits::OPEN {
            return Err(Refusal::Limit("channels in a group"));
        }
        if self.groups.values().map(|it| it.channels.len()).sum::<usize>() >= limits::GROUPED {
            return Err(Refusal::Limit("channels in all groups"));
        }
        if request.channel.starts_with(BATCHES) {
            return Err(Refusal::Invalid("a channel of batches cannot be in a group"));
        }
        self.expect_pipeline_channel(&request.channel)?;
        let channel = self.visible_channel(client, &request.channel)?;
        if !channel.groups.insert(request.group.as_str().into()) {
            return Err(Refusal::AlreadyInGroup);
        }
        self.owned_group(client, &request.group)?.channels.insert(request.channel.as_str().into());

        let channel = &self.channels[request.channel.as_str()];
        if channel.owner.is_none() {
            let members = self.groups[request.group.as_str()].members.values();
            members.for_each(|(_, outbox)| replay(&channel.cache, outbox));
        }
        Ok(())
    }

    pub(super) fn remove_from_group(&mut self, client: Client, request: &GroupChannel) -> Outcome {
        let name = request.channel.as_str();
        if !self.owned_group(client, &request.group)?.channels.remove(name) {
            return Err(Refusal::NotInGroup);
        }
        self.channels.get_mut(name).map(|channel| channel.groups.remove(request.group.as_str()));
        Ok(())
    }

    pub(super) fn owned_group(
        &mut self,
        client: Client,
        name: &str,
    ) -> Result<&mut Group, Refusal> {
        client.may_write()?;
        let group = self.groups.get_mut(name).ok_or(Refusal::UnknownName)?;
        client.acts_for(group.owner.identity).then_some(group).ok_or(Refusal::NotOwner)
    }

    pub(super) fn channels_of<'a>(
        &'a self,
        group: &'a Group,
    ) -> impl Iterator<Item = (&'a str, &'a Channel)> {
        group.channels.iter().filter_map(|name| Some((&**name, self.channels.get(name)?)))
    }
}

fn replay(cache: &Cache, outbox: &Outbox) {
    outbox.push_all(cache.entities().map(|(_, entity)| &entity.frame));
}
