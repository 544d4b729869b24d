//! When the lanes of [kept](crate::Message::is_kept) messages get their turns.
//!
//! A backlog of them can last for hours, so it gives way to all else, whatever its priority, but
//! for one turn in four. After a broken connection the unconfirmed ones go one at a time, so that a
//! message which breaks connections is told from those that were merely beside it.

use std::collections::BTreeMap;

use crate::Lane;

/// From this many messages until it is empty, a lane is a backlog.
const BACKLOG: usize = 50;
const BACKLOG_TURN: u32 = 4;

#[derive(Default)]
pub(crate) struct Kept {
    /// Whether each is a backlog.
    lanes: BTreeMap<Lane, bool>,
    turns_since_backlog: u32,
    /// Messages that are sent in full and not yet confirmed.
    unconfirmed: usize,
    /// How many more must go alone.
    suspects: usize,
    /// The lane of the one that is going alone.
    alone: Option<Lane>,
}

impl Kept {
    pub fn has(&self, lane: Lane) -> bool {
        self.lanes.contains_key(&lane)
    }

    pub fn is_backlog(&self, lane: Lane) -> bool {
        self.lanes.get(&lane) == Some(&true)
    }

    pub fn unconfirmed(&self) -> usize {
        self.unconfirmed
    }

    /// Notes a push, after which `lane` has `length` messages.
    pub fn pushed(&mut self, lane: Lane, length: usize) {
        let is_backlog = self.lanes.entry(lane).or_default();
        *is_backlog = length >= BACKLOG || (*is_backlog && length > 1);
    }

    /// `None` if the lane must wait, or else whether it goes before those with `false`.
    pub fn standing(&self, lane: Lane) -> Option<bool> {
        let is_held = self.unconfirmed > 0 || self.alone.is_some_and(|other| other != lane);
        if self.suspects > 0 && is_held && self.has(lane) {
            return None;
        }
        Some(self.is_backlog(lane) == (self.turns_since_backlog + 1 >= BACKLOG_TURN))
    }

    /// Notes a turn of any lane.
    pub fn served(&mut self, lane: Lane) {
        self.turns_since_backlog =
            if self.is_backlog(lane) { 0 } else { self.turns_since_backlog.saturating_add(1) };
        if self.suspects > 0 && self.has(lane) {
            self.alone = Some(lane);
        }
    }

    pub fn sent(&mut self) {
        self.unconfirmed += 1;
    }

    pub fn confirmed(&mut self) {
        (self.unconfirmed, self.alone) = (self.unconfirmed.saturating_sub(1), None);
        self.suspects = self.suspects.saturating_sub(1);
    }

    /// Notes a broken connection that had `messages` on it.
    pub fn lost(&mut self, messages: usize) {
        (self.unconfirmed, self.alone) = (0, None);
        self.suspects = self.suspects.max(messages);
    }
}
