//! The time that one partition's reports show, which no single vehicle's clock can move far.
//!
//! A live report is checked against the time at which it was published. In a replay that says
//! nothing, so a report is checked against the other vehicles instead.

use serde::{Deserialize, Serialize};

/// How far a clock may be ahead and still be believed, in milliseconds.
pub(super) const TOLERANCE: i64 = 300_000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct ReportTimes {
    /// The vehicle with the latest timestamp.
    leader: String,
    leader_time: i64,
    /// The latest timestamp of any other vehicle.
    runner_up_time: i64,
    others_spoke_since_leader: bool,
}

impl ReportTimes {
    /// Takes in a report, and gives as much of its time as is confirmed.
    pub fn confirm(&mut self, id: &str, time: i64, published: i64) -> i64 {
        let is_leader = id == self.leader;
        let others = if is_leader { self.runner_up_time } else { self.leader_time };
        let is_alone = others == 0 || (is_leader && !self.others_spoke_since_leader);
        let is_live = (time - published).abs() <= TOLERANCE;

        if time > self.leader_time && !is_leader {
            (self.runner_up_time, self.leader_time) = (self.leader_time, time);
            id.clone_into(&mut self.leader);
        } else if is_leader {
            self.leader_time = self.leader_time.max(time);
        } else {
            self.runner_up_time = self.runner_up_time.max(time);
        }
        self.others_spoke_since_leader = id != self.leader;
        if is_live || is_alone { time } else { time.min(others) }.min(published)
    }
}
