//! The fixed limits, which docs/channels.md lists. Those that depend on the site are settings.

const MIB: usize = 1 << 20;

/// Bytes in a name, a filter, an invitation code or an agent label.
pub const NAME_BYTES: usize = 256;
/// Bytes in a client's payload id.
pub const PAYLOAD_ID_BYTES: usize = rtd_model::MAX_TEXT_BYTES;
/// Bytes in the name that a member is listed under.
pub const DISPLAY_NAME_BYTES: usize = 64;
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
/// Members in the list of who is there. More are only counted.
pub const LISTED_MEMBERS: usize = 200;
/// How long a channel that outlasts its connection is kept while nobody has it open.
pub const ABANDONED_MILLIS: i64 = 3_600_000;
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
/// The size of a queue that gets no more batches. When it has room again, it gets a whole one.
pub const BEHIND_BYTES: usize = MIB / 2;
/// Unsent replies, past which a connection's requests wait.
pub const REPLY_BYTES: usize = MIB / 4;
/// Messages read from one connection in a second. More wait.
pub const MESSAGES_PER_SECOND: u32 = 2000;

/// Bytes in a segment's path.
pub const PATH_BYTES: usize = MIB / 4;
/// Feeds on the map.
pub const FEEDS: usize = 2000;
/// Vehicles of all feeds together, and so running trips and open alarms.
pub const VEHICLES: usize = 200_000;
/// Positions in the trail that a vehicle is shown with.
pub const TRAIL: usize = 60;
/// With more vehicles than this, a trail goes back no further than the cells' window.
pub const VEHICLES_WITH_LONG_TRAILS: usize = 10_000;
/// Positions of all vehicles together. Each vehicle has an equal share.
pub const POSITIONS: usize = 8_000_000;
/// Stop visits, segment speeds and headways of all feeds together.
pub const RESULTS: usize = 1_000_000;
/// How far back those go on a feed's clock, and how long the alarm of a vehicle that has gone stays.
pub const HORIZON_MILLIS: i64 = 2 * 3_600_000;
/// How much further back a start reads the stop visits, for those that were made before they were due.
pub const EARLINESS_MILLIS: i64 = 3_600_000;
