//! The stored form of a persistent channel: its owner, invitations, objects and history.

use std::sync::Arc;

use anyhow::Context;
use prost::Message;
use uuid::Uuid;

use super::Hub;
use super::cache::{Entity, Logged};
use super::delivery::Update;
use super::model::{Channel, Flow, Guest};
use crate::wire::Envelope;

#[derive(Clone, PartialEq, Message)]
pub struct SavedChannel {
    #[prost(uint32, tag = "1")]
    pub version: u32,
    #[prost(string, tag = "2")]
    name: String,
    #[prost(bool, tag = "3")]
    is_private: bool,
    #[prost(message, repeated, tag = "4")]
    invitations: Vec<SavedInvitation>,
    #[prost(message, repeated, tag = "5")]
    entities: Vec<SavedFrame>,
    #[prost(message, repeated, tag = "6")]
    history: Vec<SavedFrame>,
    #[prost(bool, tag = "7")]
    outlasts: bool,
    /// Last, so that a file that was cut short between two fields lacks it and is refused.
    #[prost(string, tag = "100")]
    owner: String,
}

impl SavedChannel {
    pub const VERSION: u32 = 1;
}

#[derive(Clone, PartialEq, Message)]
struct SavedInvitation {
    #[prost(string, tag = "1")]
    guest: String,
    #[prost(bool, tag = "2")]
    is_code: bool,
    #[prost(string, tag = "3")]
    flow: String,
}

/// An entity, or a history entry, which has no `version` and no `created`.
#[derive(Clone, PartialEq, Message)]
struct SavedFrame {
    #[prost(int32, tag = "1")]
    id: i32,
    #[prost(int64, tag = "2")]
    time: i64,
    #[prost(bytes = "bytes", tag = "3")]
    message: bytes::Bytes,
    #[prost(uint64, tag = "4")]
    version: u64,
    #[prost(int64, tag = "5")]
    created: i64,
}

impl SavedFrame {
    fn update(&self) -> anyhow::Result<Update> {
        Ok(Update::new(&Envelope::decode(self.message.clone())?)?)
    }
}

/// A channel to write, or with `None` one to remove.
pub type Unsaved = (Arc<str>, Option<SavedChannel>);

impl Hub {
    /// The persistent channels that changed since the last call.
    pub fn take_unsaved(&mut self) -> Vec<Unsaved> {
        let with_state = |name: Arc<str>| {
            let channel = self.channels.get(&name).filter(|channel| channel.is_saved());
            let saved = channel.map(|channel| save(&name, channel));
            (name, saved)
        };
        std::mem::take(&mut self.unsaved).into_iter().map(with_state).collect()
    }

    /// Has the next [`Self::take_unsaved`] return `name` again.
    pub fn keep_unsaved(&mut self, name: Arc<str>) {
        self.unsaved.insert(name);
    }

    pub fn restore(&mut self, saved: &SavedChannel) -> anyhow::Result<()> {
        let owner = Some(Uuid::parse_str(&saved.owner).context("it names no owner")?);
        let &SavedChannel { is_private, outlasts, .. } = saved;
        let mut channel = Channel { owner, is_private, outlasts, ..Channel::default() };
        for invitation in &saved.invitations {
            let id = Uuid::parse_str(&invitation.guest)?;
            let guest = if invitation.is_code { Guest::Code(id) } else { Guest::Identity(id) };
            channel.invitations.insert(guest, Flow::parse(&invitation.flow)?);
        }
        for saved @ &SavedFrame { id, time, version, created, .. } in &saved.entities {
            let Update { object, frame, .. } = saved.update()?;
            channel.cache.insert(&object.1, Entity { id, version, created, updated: time, frame });
            self.ledger.claim(id);
        }
        for saved @ &SavedFrame { id, time, .. } in &saved.history {
            channel.cache.append(Logged { id, time, frame: saved.update()?.frame });
        }
        self.ledger.client_bytes += channel.cache.bytes();
        self.channels.insert(saved.name.as_str().into(), channel);
        Ok(())
    }
}

fn save(name: &str, channel: &Channel) -> SavedChannel {
    let invitations = channel.invitations.iter().map(|(guest, flow)| {
        let (Guest::Identity(id) | Guest::Code(id)) = guest;
        let is_code = matches!(guest, Guest::Code(_));
        SavedInvitation { guest: id.to_string(), is_code, flow: flow.name().into() }
    });
    let entities = channel.cache.entities().map(|(_, entity)| {
        let &Entity { id, version, created, updated, ref frame } = entity;
        SavedFrame { id, time: updated, message: frame.bytes.clone(), version, created }
    });
    let history = channel.cache.history().map(|&Logged { id, time, ref frame }| SavedFrame {
        id,
        time,
        message: frame.bytes.clone(),
        ..SavedFrame::default()
    });
    SavedChannel {
        version: SavedChannel::VERSION,
        name: name.to_owned(),
        is_private: channel.is_private,
        outlasts: channel.outlasts,
        invitations: invitations.collect(),
        entities: entities.collect(),
        history: history.collect(),
        owner: channel.owner.map(String::from).unwrap_or_default(),
    }
}
