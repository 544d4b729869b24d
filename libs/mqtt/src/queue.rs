//! The bounded priority queue. Order within a lane is always kept.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::num::NonZeroU64;

/// Where an item waits. A higher priority goes first; lanes of one priority take turns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lane {
    pub priority: i64,
    pub id: u8,
}

#[derive(Clone, Copy, Debug)]
pub struct QueueLimits {
    /// Items in all lanes together. Past it the longest of the least urgent lanes loses its oldest.
    pub total: usize,
    /// Items in one lane. Past it the lane loses its oldest.
    pub per_lane: usize,
    /// One turn in this many goes to the lane that has waited longest, whatever its priority.
    /// `None` is strict priority.
    pub relief: Option<NonZeroU64>,
}

struct Waiting<T> {
    items: VecDeque<T>,
    last_turn: u64,
}

pub struct PriorityQueue<T> {
    lanes: BTreeMap<Lane, Waiting<T>>,
    limits: QueueLimits,
    len: usize,
    turn: u64,
}

impl<T> PriorityQueue<T> {
    pub fn new(limits: QueueLimits) -> Self {
        Self { lanes: BTreeMap::new(), limits, len: 0, turn: 0 }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// How many pushes to `lane` would cost nothing its place.
    pub fn room(&self, lane: Lane) -> usize {
        let in_lane = self.limits.per_lane.saturating_sub(self.lane_len(lane));
        in_lane.min(self.limits.total.saturating_sub(self.len))
    }

    /// The first of the lanes with the most items.
    pub fn fullest(&self) -> Option<Lane> {
        self.occupied().min_by_key(|(_, waiting)| Reverse(waiting.items.len())).map(|it| it.0)
    }

    /// Adds an item, and returns the one that had to go, which may be the same.
    #[must_use]
    pub fn push(&mut self, lane: Lane, item: T) -> Option<T> {
        self.push_sparing(lane, item, |_| false)
    }

    /// Like [`PriorityQueue::push`], but a lane that `is_spared` loses nothing, whatever the limits.
    #[must_use]
    pub fn push_sparing(
        &mut self,
        lane: Lane,
        item: T,
        is_spared: impl Fn(Lane) -> bool,
    ) -> Option<T> {
        self.grow(lane).push_back(item);
        if !is_spared(lane) && self.lane_len(lane) > self.limits.per_lane {
            return self.pop(lane);
        }
        if self.len <= self.limits.total {
            return None;
        }
        let least_urgent = self
            .occupied()
            .filter(|(lane, _)| !is_spared(*lane))
            .min_by_key(|(lane, waiting)| (lane.priority, Reverse(waiting.items.len())));
        self.pop(least_urgent?.0)
    }

    /// Returns an item that was taken to the front of its lane, whatever the limits.
    pub fn put_back(&mut self, lane: Lane, item: T) {
        self.grow(lane).push_front(item);
    }

    /// The lane whose turn it is.
    pub fn next_lane(&self) -> Option<Lane> {
        self.next_lane_by(|_| Some(true))
    }

    /// The lane whose turn it is, of those that have a `standing`, which counts before priority.
    pub fn next_lane_by(&self, standing: impl Fn(Lane) -> Option<bool>) -> Option<Lane> {
        let is_relief = self.limits.relief.is_some_and(|every| (self.turn + 1) % every == 0);
        let ranked = self.occupied().filter_map(|(lane, waiting)| {
            let rank = (standing(lane)?, lane.priority);
            Some(((!is_relief).then_some(rank), Reverse(waiting.last_turn), lane))
        });
        ranked.max().map(|(.., lane)| lane)
    }

    /// The item whose turn it is.
    pub fn peek(&self) -> Option<&T> {
        self.first_of(self.next_lane()?)
    }

    pub fn first_of(&self, lane: Lane) -> Option<&T> {
        self.lanes.get(&lane)?.items.front()
    }

    /// Removes the oldest of the least urgent items for which `may_go` holds.
    pub fn shed(&mut self, may_go: impl Fn(&T) -> bool) -> Option<T> {
        let item = (self.lanes.values_mut())
            .find_map(|lane| lane.items.remove(lane.items.iter().position(&may_go)?))?;
        self.len -= 1;
        Some(item)
    }

    /// Takes the item whose turn it is.
    pub fn take(&mut self) -> Option<T> {
        self.take_from(self.next_lane()?)
    }

    /// Gives `lane` a turn.
    pub fn take_from(&mut self, lane: Lane) -> Option<T> {
        self.turn += 1;
        self.lanes.get_mut(&lane)?.last_turn = self.turn;
        self.pop(lane)
    }

    /// Removes items from the front of each lane while `is_unwanted` holds. No turn is used.
    pub fn trim(&mut self, is_unwanted: impl Fn(&T) -> bool) -> Vec<T> {
        let mut removed = Vec::new();
        for waiting in self.lanes.values_mut() {
            while let Some(item) = waiting.items.pop_front_if(|item| is_unwanted(item)) {
                removed.push(item);
            }
        }
        self.len -= removed.len();
        removed
    }

    fn occupied(&self) -> impl Iterator<Item = (Lane, &Waiting<T>)> {
        let lanes = self.lanes.iter().map(|(lane, waiting)| (*lane, waiting));
        lanes.filter(|(_, waiting)| !waiting.items.is_empty())
    }

    pub(crate) fn lane_len(&self, lane: Lane) -> usize {
        self.lanes.get(&lane).map_or(0, |waiting| waiting.items.len())
    }

    fn grow(&mut self, lane: Lane) -> &mut VecDeque<T> {
        self.len += 1;
        &mut self
            .lanes
            .entry(lane)
            .or_insert(Waiting { items: VecDeque::new(), last_turn: 0 })
            .items
    }

    fn pop(&mut self, lane: Lane) -> Option<T> {
        let item = self.lanes.get_mut(&lane)?.items.pop_front()?;
        self.len -= 1;
        Some(item)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Capital letters are urgent, and each letter has its lane.
    fn lane(letter: char) -> Lane {
        Lane { priority: letter.is_uppercase().into(), id: letter as u8 }
    }

    /// What is dropped, and the order of the rest.
    fn pass(letters: &str, total: usize, per_lane: usize, relief: u64) -> (String, String) {
        let relief = NonZeroU64::new(relief);
        let mut queue = PriorityQueue::new(QueueLimits { total, per_lane, relief });
        let dropped = letters.chars().filter_map(|c| queue.push(lane(c), c)).collect();
        (dropped, std::iter::from_fn(|| queue.take()).collect())
    }

    #[test]
    fn urgent_lanes_go_first_and_equals_take_turns() {
        assert_eq!(pass("aaabBBAA", 99, 99, 0).1, "BABAbaaa");
    }

    #[test]
    fn relief_turns_keep_the_least_urgent_moving() {
        assert_eq!(pass("aaaAAAAAA", 99, 99, 3).1, "AAaAAaAAa");
    }

    #[test]
    fn overflow_drops_from_the_longest_of_the_least_urgent_lanes() {
        assert_eq!(pass("abbAA", 4, 99, 0), ("b".into(), "AAba".into()));
        assert_eq!(pass("AAa", 2, 99, 0), ("a".into(), "AA".into()));
        assert_eq!(pass("aAAA", 99, 2, 0), ("A".into(), "AAa".into()));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_item_leaves_once_and_in_its_lanes_order(steps in "[abAB.]{0,200}") {
            let limits = QueueLimits { total: 8, per_lane: 5, relief: NonZeroU64::new(4) };
            let mut queue = PriorityQueue::new(limits);
            let (mut pushed, mut left) = (Vec::new(), Vec::new());
            for (number, letter) in steps.chars().enumerate() {
                if letter == '.' {
                    left.extend(queue.take());
                } else {
                    pushed.push((letter, number));
                    left.extend(queue.push(lane(letter), (letter, number)));
                }
                prop_assert!(queue.len() <= 8 && queue.len() == pushed.len() - left.len());
            }
            left.extend(queue.trim(|_| true));
            pushed.sort();
            left.sort_by_key(|item| item.0);
            prop_assert_eq!(left, pushed);
        }
    }
}
