//! Gives a new group its first offsets before anybody joins it.
//!
//! A group that starts "at the end" also jumps there when retention overtakes it, and so skips its
//! whole backlog. One that was placed here can read with [`Start::Beginning`](crate::Start) instead.

use anyhow::{Context, Result};
use kstreams::Error;
use kstreams::kafka::Connection;
use kstreams_kafka::plumbing::GroupOffsets;

/// Whether `group` has read `topic`, as far as this account may know.
pub fn has_offsets(connection: &Connection, topic: &str, group: &str) -> Result<bool> {
    let group = GroupOffsets::open(connection, group)?;
    match group.committed(&group.partitions(topic)?) {
        Err(Error::Refused { .. }) => Ok(false),
        offsets => Ok(!offsets?.is_empty()),
    }
}

/// If `group` has no offsets in `topic`, it gets those of `parent`, or else the end of the topic.
pub fn set_start(connection: &Connection, topic: &str, group: &str, parent: &str) -> Result<()> {
    let place = || {
        let own = GroupOffsets::open(connection, group)?;
        let partitions = own.partitions(topic)?;
        if partitions.is_empty() || !own.committed(&partitions)?.is_empty() {
            return Ok(());
        }
        let mut offsets = GroupOffsets::open(connection, parent)?.committed(&partitions)?;
        if offsets.is_empty() {
            offsets = own.ends(&partitions)?;
        }
        // An instance that has joined meanwhile has been through this.
        own.commit_if_vacant(&offsets)
    };
    place().with_context(|| format!("cannot place the group {group} in {topic}"))
}
