//! The pipeline's read-only channels. One exists while it has objects or somebody follows it, so a
//! route can be opened before its first vehicle of the day.

use uuid::Uuid;

use super::delivery::Update;
use super::model::Channel;
use super::{Hub, Outcome, Refusal};
use crate::limits;
use crate::wire::{Delete, Envelope, LOW, Named, Operation, Payload};

/// Starts the name of each of the pipeline's channels, and of no other.
pub const PIPELINE_PREFIX: &str = "rtd/";

impl Hub {
    pub fn publish(&mut self, channel: &str, payload: Payload, now: i64) {
        let operation = Operation::ChannelPublish(Named { failed: false, name: channel.into() });
        self.announce(channel, operation, Some(payload), now);
    }

    pub fn retract(&mut self, channel: &str, payload_id: &str, now: i64) {
        let (name, payload_id) = (channel.into(), payload_id.into());
        let delete = Delete { failed: false, name, payload_id, source_id: "pipeline".into() };
        self.announce(channel, Operation::ChannelDelete(delete), None, now);
    }

    /// Removes the pipeline's channels that are empty and that nobody follows.
    pub fn drop_idle_channels(&mut self) {
        self.channels.retain(|_, channel| {
            channel.owner.is_some()
                || channel.cache.entities().len() > 0
                || !(channel.members.is_empty() && channel.groups.is_empty())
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

    fn announce(&mut self, name: &str, operation: Operation, payload: Option<Payload>, now: i64) {
        let message = Envelope::new(Uuid::new_v4(), operation);
        // The fleet admits no id that is too long for this.
        let Ok(update) = Update::new(&Envelope { priority: LOW, payload, ..message }) else {
            return;
        };
        let channel = self.channels.entry(name.into()).or_default();
        update.apply(&mut channel.cache, &mut self.ledger, now, limits::PIPELINE_HISTORY);
        self.forward_in_channel(&self.channels[name], &update, None);
    }
}
