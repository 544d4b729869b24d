//! The gateway's pure core: connections, channels and groups, and what each request does to them.
//! It does no I/O and is given the time.

mod cache;
mod channels;
mod delivery;
mod groups;
mod model;
mod pipeline;
mod products;
mod report;
mod saved;
mod sessions;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;
use uuid::Uuid;

use crate::limits;
use crate::outbox::{Frame, Outbox};
use crate::wire::{ClientInfo, Envelope, LOW, MEDIUM, Operation};
use cache::{Cache, Ledger};
pub use model::{Access, Address, Client, Refusal, digest};
use model::{Channel, Group, Session};
pub use pipeline::{BATCHES, Change, PIPELINE_PREFIX};
pub use saved::{SavedChannel, Unsaved};

type Outcome = Result<(), Refusal>;

pub struct Hub {
    sessions: HashMap<Uuid, Session>,
    channels: BTreeMap<Arc<str>, Channel>,
    groups: BTreeMap<Arc<str>, Group>,
    ledger: Ledger,
    /// Persistent channels that changed or went since they were last saved.
    unsaved: BTreeSet<Arc<str>>,
    /// Counts the changes to persistent channels.
    persistent_changes: u64,
    /// Channels whose list of who is there has changed since it was last sent.
    changed_presence: BTreeSet<Arc<str>>,
    /// The most channels that clients may create, and the most groups.
    max_channels: usize,
    is_pipeline_channel: Box<dyn Fn(&str) -> bool + Send>,
}

/// What became of a request.
#[derive(Debug, Default)]
pub struct Handled {
    pub refusal: Option<Refusal>,
    /// A reply that confirms a change to a persistent channel. Send it once that is saved.
    pub reply_after_saving: Option<Envelope>,
}

impl Hub {
    /// `is_pipeline_channel` tells the names that can be opened before anything is published there.
    pub fn new(
        max_channels: usize,
        is_pipeline_channel: impl Fn(&str) -> bool + Send + 'static,
    ) -> Self {
        Self {
            sessions: HashMap::default(),
            channels: BTreeMap::new(),
            groups: BTreeMap::new(),
            ledger: Ledger::default(),
            unsaved: BTreeSet::new(),
            persistent_changes: 0,
            changed_presence: BTreeSet::new(),
            max_channels,
            is_pipeline_channel: Box::new(is_pipeline_channel),
        }
    }

    pub fn connect(&mut self, client: Client, agent: String) -> Arc<Outbox> {
        let outbox = Arc::new(Outbox::default());
        let session = Session { client, agent, outbox: outbox.clone(), open: BTreeSet::new() };
        self.sessions.insert(client.id, session);
        outbox
    }

    /// Ends a connection's memberships, its temporary channels and its groups.
    pub fn disconnect(&mut self, id: Uuid) {
        let Some(session) = self.sessions.remove(&id) else { return };
        for address in &session.open {
            self.leave(id, address);
        }
        let groups = self.groups.iter().filter(|(_, group)| group.owner.id == id);
        for name in groups.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            self.remove_group(&name);
        }
        let channels = self.channels.iter().filter(|(_, channel)| channel.ends_with == Some(id));
        for name in channels.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            self.remove_channel(&name);
        }
    }

    /// Carries out one message from the connection `id`, and queues what follows from it.
    pub fn handle(&mut self, id: Uuid, mut message: Envelope, now: i64) -> Handled {
        let Some(session) = self.sessions.get(&id) else { return Handled::default() };
        let (client, outbox) = (session.client, session.outbox.clone());
        let acknowledge = std::mem::take(&mut message.acknowledge);
        let changes_before = self.persistent_changes;
        prepare(&mut message, client);

        let refusal = self.carry_out(client, &mut message, now).err();
        if let Some(refusal) = refusal {
            message.fail(refusal);
        }
        if let Some(Operation::ChannelPublish(_) | Operation::GroupPublish(_)) = message.kind() {
            if !acknowledge {
                return Handled { refusal, reply_after_saving: None };
            }
            message.payload = None;
        }
        if self.persistent_changes != changes_before {
            return Handled { refusal, reply_after_saving: Some(message) };
        }
        outbox.push(&Frame::new(&message, None));
        Handled { refusal, reply_after_saving: None }
    }

    fn carry_out(&mut self, client: Client, message: &mut Envelope, now: i64) -> Outcome {
        use Operation::*;
        let channel = |name: &str| Address::Channel(name.into());
        let group = |name: &str| Address::Group(name.into());
        match message.kind_mut().ok_or(Refusal::UnknownOperation)? {
            CreateChannel(request) => self.create_channel(client, request)?,
            DeleteChannel(request) => self.delete_channel(client, &request.name)?,
            FindChannels(request) => {
                request.channel = self.find_channels(client, &request.filter)?
            }
            ChannelOpen(request) => self.open_channel(client, request, now)?,
            ChannelClose(request) => self.close(client, &channel(&request.name))?,
            ChannelInvite(request) => self.invite(client, request)?,
            CreateGroup(request) => self.create_group(client, &request.name)?,
            DeleteGroup(request) => self.delete_group(client, &request.name)?,
            FindGroups(request) => request.group = self.find_groups(client, &request.filter)?,
            GroupOpen(request) => self.open_group(client, request)?,
            GroupClose(request) => self.close(client, &group(&request.name))?,
            GroupAddChannel(request) => self.add_to_group(client, request)?,
            GroupRemoveChannel(request) => self.remove_from_group(client, request)?,
            ChannelCache(query) => query.answer(self.readable(client, &channel(&query.name))),
            GroupCache(query) => query.answer(self.readable(client, &group(&query.name))),
            ChannelHistory(query) => {
                query.answer(self.readable(client, &channel(&query.name)), now)
            }
            GroupHistory(query) => query.answer(self.readable(client, &group(&query.name)), now),
            ChannelPublish(_) | ChannelDelete(_) | GroupPublish(_) | GroupDelete(_) => {
                self.accept_update(client, message, now)?;
            }
            GetClientInfo(request) => {
                request.client_info = Some(ClientInfo {
                    client_id: client.id.to_string(),
                    identity: client.identity.to_string(),
                    read_only: client.access == Access::Read,
                });
            }
        }
        Ok(())
    }

    /// The cache at `address`, unless there is none or `client` may not read it.
    fn readable(&self, client: Client, address: &Address) -> Option<&Cache> {
        match address {
            Address::Channel(name) => {
                let channel = self.channels.get(name)?;
                channel.allowed_flow(client)?.receives().then_some(&channel.cache)
            }
            Address::Group(name) => self.groups.get(name).map(|group| &group.cache),
        }
    }

    /// Records that `client` has `address` open, and returns its queue.
    fn join(&mut self, client: Client, address: Address) -> Result<Arc<Outbox>, Refusal> {
        let session = self.sessions.get_mut(&client.id).ok_or(Refusal::UnknownClient)?;
        if session.open.len() >= limits::OPEN {
            return Err(Refusal::Limit("open channels and groups"));
        }
        session.open.insert(address).then(|| session.outbox.clone()).ok_or(Refusal::AlreadyOpen)
    }

    fn close(&mut self, client: Client, address: &Address) -> Outcome {
        self.leave(client.id, address).then_some(()).ok_or(Refusal::NotOpen)
    }

    /// Returns whether the connection had `address` open.
    fn leave(&mut self, id: Uuid, address: &Address) -> bool {
        if let Some(session) = self.sessions.get_mut(&id) {
            session.open.remove(address);
        }
        match address {
            Address::Channel(name) => {
                let member = self.channels.get_mut(name).and_then(|c| c.members.remove(&id));
                if member.as_ref().is_some_and(|member| member.presence.is_some()) {
                    self.changed_presence.insert(name.clone());
                }
                member.is_some()
            }
            Address::Group(name) => {
                self.groups.get_mut(name).and_then(|g| g.members.remove(&id)).is_some()
            }
        }
    }

    /// Notes a change to the channel `name`, if it is one that is saved.
    fn changed(&mut self, name: &str) {
        if let Some((name, _)) = self.channels.get_key_value(name).filter(|(_, c)| c.is_saved()) {
            self.unsaved.insert(name.clone());
            self.persistent_changes += 1;
        }
    }
}

/// Sets the fields that are the server's to set, whatever the client sent.
fn prepare(message: &mut Envelope, client: Client) {
    use Operation::*;
    message.error.clear();
    let asked_priority = message.priority;
    if let Some(operation) = message.kind_mut() {
        *operation.failed() = false;
    }
    message.priority = match message.kind_mut() {
        Some(CreateChannel(_) | GetClientInfo(_)) => asked_priority,
        Some(ChannelPublish(_) | GroupPublish(_)) => LOW,
        Some(ChannelDelete(delete) | GroupDelete(delete)) => {
            delete.source_id = client.id.to_string();
            LOW
        }
        _ => MEDIUM,
    };
}
