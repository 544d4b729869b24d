//! The things that the hub holds, and who may do what to a channel.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;
use uuid::Uuid;
use wildmatch::WildMatch;

use super::cache::Cache;
use crate::limits;
use crate::outbox::Outbox;
use crate::wire::ChannelInfo;

/// Why a request failed. The text goes to the client.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("unknown operation")]
    UnknownOperation,
    /// Also the answer about a private channel, whose existence is not told.
    #[error("unknown name")]
    UnknownName,
    #[error("unknown client id")]
    UnknownClient,
    #[error("the name is taken")]
    NameTaken,
    #[error("already open")]
    AlreadyOpen,
    #[error("not open")]
    NotOpen,
    #[error("not open for sending")]
    NotSending,
    #[error("only the owner may do this")]
    NotOwner,
    #[error("the invitation does not allow this flow")]
    FlowNotInvited,
    #[error("the channel is already in the group")]
    AlreadyInGroup,
    #[error("the channel is not in the group")]
    NotInGroup,
    #[error("this connection is read-only")]
    ReadOnlyClient,
    #[error("names under rtd/ belong to the pipeline and are read-only")]
    ReadOnlyChannel,
    #[error("{0}")]
    Invalid(&'static str),
    #[error("the limit on {0} is reached")]
    Limit(&'static str),
}

/// Channels and groups have separate name spaces.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Address {
    Channel(Arc<str>),
    Group(Arc<str>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
    /// Counts as the owner of everything that clients created.
    Admin,
}

#[derive(Clone, Copy, Debug)]
pub struct Client {
    /// The connection id.
    pub id: Uuid,
    /// Owns and is invited. It is the connection id, unless the client gave a key to outlast that.
    pub identity: Uuid,
    pub access: Access,
}

impl Client {
    pub(super) fn may_write(self) -> Result<(), Refusal> {
        if self.access == Access::Read { Err(Refusal::ReadOnlyClient) } else { Ok(()) }
    }

    pub(super) fn acts_for(self, owner: Uuid) -> bool {
        self.identity == owner || self.access == Access::Admin
    }
}

/// Stands for a secret without revealing it.
pub fn digest(secret: &str) -> Uuid {
    Uuid::new_v5(&Uuid::NAMESPACE_OID, secret.as_bytes())
}

pub(super) struct Session {
    pub client: Client,
    pub agent: String,
    pub outbox: Arc<Outbox>,
    pub open: BTreeSet<Address>,
}

/// Seen from the client.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Flow {
    Ingress,
    Egress,
    Both,
}

impl Flow {
    pub fn parse(text: &str) -> Result<Self, Refusal> {
        let known = [Self::Ingress, Self::Egress, Self::Both];
        let flow = known.into_iter().find(|flow| flow.name() == text);
        flow.ok_or(Refusal::Invalid("flow must be INGRESS, EGRESS or BOTH"))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Ingress => "INGRESS",
            Self::Egress => "EGRESS",
            Self::Both => "BOTH",
        }
    }

    pub fn receives(self) -> bool {
        self != Self::Egress
    }

    pub fn sends(self) -> bool {
        self != Self::Ingress
    }

    pub fn covers(self, other: Self) -> bool {
        self == Self::Both || self == other
    }
}

/// A pattern in which `*` is any text and `?` any one character. `None` matches everything.
pub(super) struct Filter(Option<WildMatch>);

impl Filter {
    pub fn parse(pattern: &str) -> Result<Self, Refusal> {
        if pattern.len() > limits::NAME_BYTES {
            return Err(Refusal::Limit("a filter's length"));
        }
        Ok(Self((!matches!(pattern, "" | "*")).then(|| WildMatch::new(pattern))))
    }

    pub fn matches(&self, text: &str) -> bool {
        self.0.as_ref().is_none_or(|pattern| pattern.matches(text))
    }
}

pub(super) fn check_name(name: &str) -> Result<(), Refusal> {
    if name.is_empty() || name.len() > limits::NAME_BYTES {
        return Err(Refusal::Invalid("a name has 1 to 256 bytes"));
    }
    Ok(())
}

/// Whom an invitation is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Guest {
    Identity(Uuid),
    /// Whoever knows the code with this [`digest`].
    Code(Uuid),
}

pub(super) struct Member {
    pub outbox: Arc<Outbox>,
    pub flow: Flow,
    pub filter: Filter,
    /// The invitation that admitted it, if it needed one.
    pub invited_as: Option<Guest>,
    /// Set if it asked to be listed among those who are there.
    pub presence: Option<Presence>,
    /// In a channel of batches: it has had every batch since a whole one.
    pub is_current: bool,
}

pub(super) struct Presence {
    pub client: Client,
    pub name: String,
    pub since: i64,
}

impl Member {
    pub fn wants(&self, payload_id: &str) -> bool {
        self.flow.receives() && self.filter.matches(payload_id)
    }
}

#[derive(Default)]
pub(super) struct Channel {
    /// `None` for the pipeline's channels.
    pub owner: Option<Uuid>,
    /// The connection that a temporary channel ends with.
    pub ends_with: Option<Uuid>,
    /// A temporary channel that ends when it is abandoned instead.
    pub outlasts: bool,
    /// Since when nobody has had such a channel open.
    pub unattended_since: Option<i64>,
    pub is_private: bool,
    pub invitations: BTreeMap<Guest, Flow>,
    pub members: HashMap<Uuid, Member>,
    pub groups: BTreeSet<Arc<str>>,
    pub cache: Cache,
}

impl Channel {
    pub fn is_saved(&self) -> bool {
        self.owner.is_some() && self.ends_with.is_none()
    }

    pub fn is_followed(&self) -> bool {
        !(self.members.is_empty() && self.groups.is_empty())
    }

    pub fn needs_invitation(&self, client: Client) -> bool {
        self.is_private && !self.owner.is_some_and(|owner| client.acts_for(owner))
    }

    /// The most that `client` may do here. With `None` it may not even know of the channel.
    pub fn allowed_flow(&self, client: Client) -> Option<Flow> {
        if self.owner.is_none() {
            return Some(Flow::Ingress);
        }
        if !self.needs_invitation(client) {
            return Some(Flow::Both);
        }
        let admitted_as = self.members.get(&client.id).and_then(|member| member.invited_as);
        self.invitations.get(&admitted_as.unwrap_or(Guest::Identity(client.identity))).copied()
    }

    pub fn info(&self, name: &str, viewer: Option<Uuid>) -> ChannelInfo {
        let is_temporary = self.ends_with.is_some() || self.outlasts;
        ChannelInfo {
            name: name.to_owned(),
            visibility: if self.is_private { "PRIVATE" } else { "PUBLIC" }.into(),
            r#type: if is_temporary { "TEMPORARY" } else { "PERSISTENT" }.into(),
            is_open: viewer.is_some_and(|id| self.members.contains_key(&id)),
        }
    }
}

pub(super) struct Group {
    pub owner: Client,
    pub channels: BTreeSet<Arc<str>>,
    pub members: HashMap<Uuid, (Client, Arc<Outbox>)>,
    pub cache: Cache,
}
