//! The pipeline's read-only channels. One exists while it has objects or somebody follows it, so a
//! route can be opened before its first vehicle of the day.

use std::sync::Arc;

use uuid::Uuid;

use super::delivery::Update;
use super::model::{Channel, Member};
use super::{Hub, Outcome, Refusal};
use crate::limits;
use crate::outbox::Frame;
use crate::wire::{Delete, Envelope, LOW, Named, Operation, Payload};

/// Starts the name of each of the pipeline's channels, and of no other.
pub const PIPELINE_PREFIX: &str = "rtd/";

/// Starts the name of each channel of batches. Those cache nothing: a batch is only what changed.
pub const BATCHES: &str = "rtd/batches";

/// What the gateway itself says about an object.
#[derive(Clone)]
pub enum Change {
    Put(Payload),
    /// With the payload id.
    Delete(String),
}

impl Change {
    pub(super) fn in_channel(self, name: &str) -> Update {
        let (failed, name) = (false, name.to_owned());
        let (operation, payload) = match self {
            Self::Put(payload) => {
                (Operation::ChannelPublish(Named { failed, name }), Some(payload))
            }
            Self::Delete(payload_id) => {
                let delete = Delete { failed, name, payload_id, source_id: "pipeline".into() };
                (Operation::ChannelDelete(delete), None)
            }
        };
        let message =
            Envelope { priority: LOW, payload, ..Envelope::new(Uuid::new_v4(), operation) };
        Update::new(&message).expect("it is a publish with a payload, or a delete")
    }
}

/// Which kinds of batch the members of a channel are ready for.
#[derive(Clone, Copy, Default)]
pub struct BatchWants {
    pub changes: bool,
    pub whole: bool,
}

impl Member {
    fn has_room(&self) -> bool {
        self.flow.receives() && self.outbox.bytes() <= limits::BEHIND_BYTES
    }
}

impl Hub {
    pub fn publish(&mut self, name: &str, changes: impl IntoIterator<Item = Change>, now: i64) {
        let updates: Vec<_> = changes.into_iter().map(|change| change.in_channel(name)).collect();
        if updates.is_empty() {
            return;
        }
        let channel = self.channels.entry(name.into()).or_default();
        for update in &updates {
            update.apply(&mut channel.cache, &mut self.ledger, now, limits::PIPELINE_HISTORY);
        }
        let channel = &self.channels[name];
        if !channel.groups.is_empty() {
            return updates.iter().for_each(|it| self.forward_in_channel(channel, it, None));
        }
        for member in channel.members.values() {
            let wanted = updates.iter().filter(|update| member.wants(update.payload_id()));
            member.outbox.push_all(wanted.map(|update| &update.frame));
        }
    }

    /// The pipeline's channels that somebody has open, or has put in a group.
    pub fn followed(&self) -> Vec<Arc<str>> {
        if self.sessions.is_empty() {
            return Vec::new();
        }
        let followed =
            self.channels.iter().filter(|(_, it)| it.owner.is_none() && it.is_followed());
        followed.map(|(name, _)| name.clone()).collect()
    }

    pub fn is_followed(&self, name: &str) -> bool {
        self.channels.get(name).is_some_and(Channel::is_followed)
    }

    pub fn batch_wants(&self, name: &str) -> BatchWants {
        let members = || self.channels.get(name).into_iter().flat_map(|it| it.members.values());
        BatchWants {
            changes: members().any(|member| member.is_current),
            whole: members().any(|member| !member.is_current && member.has_room()),
        }
    }

    /// Sends `changes` to the members that have had every batch, and `whole` to the others. Batches
    /// cannot replace one another in a queue, so a member that has fallen behind is left out.
    pub fn send_batch(&mut self, name: &str, changes: Option<Payload>, whole: Option<Payload>) {
        let Some(channel) = self.channels.get_mut(name) else { return };
        let frame = |payload| Change::Put(payload).in_channel(name).frame;
        let (changes, whole): (Option<Arc<Frame>>, _) = (changes.map(frame), whole.map(frame));
        for member in channel.members.values_mut() {
            if let Some(frame) = if member.is_current { &changes } else { &whole } {
                member.is_current = member.has_room();
                member.outbox.push_all(member.is_current.then_some(frame));
            }
        }
    }

    /// Removes the pipeline's channels that are empty and that nobody follows.
    pub fn drop_idle_channels(&mut self) {
        self.channels.retain(|_, channel| {
            channel.owner.is_some() || channel.cache.entities().len() > 0 || channel.is_followed()
        });
    }

    /// Creates the channel `name` if it is one that the pipeline may come to publish.
    pub(super) fn expect_pipeline_channel(&mut self, name: &str) -> Outcome {
        if !self.channels.contains_key(name) && (self.is_pipeline_channel)(name) {
            if self.channels.len() >= self.max_channels + limits::PIPELINE_CHANNELS {
                return Err(Refusal::Limit("the pipeline's channels"));
            }
            self.channels.insert(name.into(), Channel::default());
        }
        Ok(())
    }
}
