//! Default topic names, and the names derived from them.

/// Positions as the feed reported them.
pub const POSITION: &str = "rtd-bus-position";

/// Positions with speed and H3 cell.
pub const ENRICHED: &str = "rtd-bus-position-enriched";

/// Where the records that a stage refuses to take from `topic` go.
pub fn rejected(topic: &str) -> String {
    format!("{topic}-rejected")
}
