//! Which instance and thread runs each task, and which keep a copy of its state.
//!
//! The tasks with one partition number stay together, and are called *a partition* here. So every
//! thread gets an equal part of each sub-topology.
//!
//! librdkafka's assignors cannot know where state lies. The group therefore only says who is alive,
//! with one member for each instance. The members [post](post::Post) what they have on a *board*,
//! the topic `<application id>-members`, and each works out the same [plan](plan::Plan) from that.
//!
//! # Why two members never both commit for one task
//!
//! The broker checks that a commit comes from a member of the current generation, and not what that
//! member owns. The rest follows from these rules, whatever the plans say:
//!
//! 1. A member starts a partition only when it has read back its own claim to it, has a post from
//!    every member on the group's roll, and no other post claims it. The board has one order. So of
//!    two members that claim a partition, the later one sees the claim of the earlier.
//! 2. A claim ends when its member withdraws it, which it does only after its workers have committed
//!    or dropped their work, or when a completed rebalance has left that member out.
//! 3. A worker commits under the member id that made the claim. The broker never gives out an id
//!    twice, so it refuses every later commit of a member that was left out.
//! 4. A commit that the broker had already accepted holds back the offsets, and the new owner waits
//!    for those.
//!
//! A member that is alone on the roll takes everything before it posts: by rule 1, whoever joins
//! waits for its first post. Rule 1 also makes it wait for an instance of an earlier release, which
//! never posts. That one in turn starts no task while the group shares out the board's topic.

mod board;
mod crew;
mod plan;
mod post;
mod steward;
mod term;
#[cfg(test)]
mod tests;

pub(super) use crew::{Duty, Order, Work};
pub use steward::Steward;

/// Partition numbers.
pub(super) type Partitions = std::collections::BTreeSet<i32>;

pub fn members_topic(application_id: &str) -> String {
    format!("{application_id}-members")
}
