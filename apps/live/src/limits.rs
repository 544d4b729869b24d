//! The fixed limits, which docs/channels.md lists. Those that depend on the site are settings.

const MIB: usize = 1 << 20;

/// Bytes in a name, a filter, an invitation code or an agent label.
pub const NAME_BYTES: usize = 256;
/// Bytes in a payload id.
pub const PAYLOAD_ID_BYTES: usize = rtd_model::MAX_TEXT_BYTES;
/// Bytes in the operation of a request, which holds a few names and no payload.
pub const OPERATION_BYTES: usize = 16 << 10;
/// The shortest token, key or invitation code.
pub const SHORTEST_SECRET: usize = 16;

/// Channels and groups that one connection has open, and channels in one group.
pub const OPEN: usize = 1000;
/// Channels in all groups together, which one reply may list.
pub const GROUPED: usize = 20_000;
/// Invitations to one channel.
pub const INVITATIONS: usize = 1000;
/// The pipeline's channels, past which an empty one cannot be opened ahead of its vehicles.
pub const PIPELINE_CHANNELS: usize = 50_000;

/// Objects in one client's channel or group.
pub const OBJECTS: usize = 10_000;
/// The size of those objects.
pub const OBJECT_BYTES: usize = 16 * MIB;
/// The objects and history of all clients' channels and groups together.
pub const STORED_BYTES: usize = 256 * MIB;

/// History entries of one client's channel or group.
pub const HISTORY: usize = 1000;
/// History entries of one of the pipeline's channels. Kafka has the rest.
pub const PIPELINE_HISTORY: usize = 100;
/// The size of one history.
pub const HISTORY_BYTES: usize = 2 * MIB;

/// Entries in one connection's queue, past which it is disconnected.
pub const QUEUE_ENTRIES: usize = 200_000;
/// The size of those entries, which queues share.
pub const QUEUE_BYTES: usize = 128 * MIB;
/// Unsent replies, past which a connection's requests wait.
pub const REPLY_BYTES: usize = MIB / 4;
/// Messages read from one connection in a second. More wait.
pub const MESSAGES_PER_SECOND: u32 = 2000;

/// Vehicles on the map, and speed cells.
pub const MAP_OBJECTS: usize = 50_000;
/// Positions in a vehicle's trail.
pub const TRAIL: usize = 60;
