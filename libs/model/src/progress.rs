//! How far a feed has come, which the job closes windows and measures silence by.
//!
//! It travels in headers of the positions themselves, so that it stays in order with them and
//! their topic holds nothing else. Only a partition without a position in some snapshot has to hear
//! of it through the progress topic. Both hold JSON.

use serde::{Deserialize, Serialize};

/// On a snapshot's first position in each partition: its [`Progress`].
pub const OPENING_HEADER: &str = "rtd.snapshot.opens";

/// On a snapshot's last position in each partition: its [`Progress`] again.
pub const CLOSING_HEADER: &str = "rtd.snapshot.closes";

/// Beside [`OPENING_HEADER`]: the versions of the feed's timetable that the snapshot is to be read
/// by, newest first, with commas between them.
pub const TIMETABLES_HEADER: &str = "rtd.snapshot.timetables";

/// On an archived position that is processed again: the job had started its vehicle afresh here.
pub const RESTART_HEADER: &str = "rtd.report.restarts";

/// A feed that shows nothing new for longer than this many milliseconds has a break, in which
/// nothing is known of the vehicles.
pub const LONGEST_UNBROKEN_STEP: i64 = 600_000;

/// One step of a feed. Times are epoch milliseconds on the feed's own clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Progress {
    /// Fields may be added within a format.
    pub format: u8,
    /// Rises with each step. It starts at the epoch microseconds, and so also rises from one process
    /// to the next, unless the clock was set back.
    pub serial: i64,
    /// The time that the feed has reached, or 0 if it has shown none.
    pub time: i64,
    /// Since when this process has read the feed without a break.
    pub unbroken_since: i64,
    /// Whether that is the end of a break that it saw, and not its own start.
    pub has_seen_break: bool,
    /// Nothing more is to be expected: a replay has ended, or a live feed has stopped moving.
    pub is_end: bool,
}

impl Progress {
    pub const FORMAT: u8 = 1;
}

/// A record of the progress topic. Every partition gets the same one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProgressMark {
    pub progress: Progress,
    /// For each partition of the position topic, the serial of the last snapshot with a position
    /// in it, or 0. The mark holds only once that snapshot has been read.
    pub after: Vec<i64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub feed: Option<String>,
}
