//! When each vehicle was last heard, as the store has it, so that a sweep need not decode them all.

use foldhash::HashMap;

use crate::feeds::from_key;

/// Past this many in a task, a feed is left out, and its sweeps read the store.
const MOST_VEHICLES: usize = 100_000;

/// By vehicle. A feed is listed whole or not at all.
type Times = Option<HashMap<String, i64>>;

#[derive(Default)]
pub(super) struct Heard {
    unnamed: Times,
    named: HashMap<String, Times>,
    vehicles: usize,
}

impl Heard {
    /// For a feed that is not listed, and whose vehicles are now all to be noted.
    pub fn begin(&mut self, feed: &str) {
        match from_key(feed) {
            Some(name) => drop(self.named.insert(name.to_owned(), Some(HashMap::default()))),
            None => self.unnamed = Some(HashMap::default()),
        }
    }

    pub fn note(&mut self, feed: &str, id: &str, time: i64) {
        let is_full = self.vehicles >= MOST_VEHICLES;
        let Some(slot) = self.slot(feed) else { return };
        let Some(times) = slot else { return };
        match times.get_mut(id) {
            Some(known) => *known = time,
            None if is_full => self.vehicles -= slot.take().map_or(0, |times| times.len()),
            None => {
                times.insert(id.to_owned(), time);
                self.vehicles += 1;
            }
        }
    }

    pub fn forget(&mut self, feed: &str, id: &str) {
        let known = self.slot(feed).and_then(|times| times.as_mut()?.remove(id));
        self.vehicles -= usize::from(known.is_some());
    }

    /// The vehicles that were last heard before `time`, in the store's order, if the feed is listed.
    pub fn before(&mut self, feed: &str, time: i64) -> Option<Vec<String>> {
        let quiet = self.slot(feed)?.as_ref()?.iter().filter(|(_, heard_at)| **heard_at < time);
        let mut ids = Vec::from_iter(quiet.map(|(id, _)| id.clone()));
        ids.sort_unstable();
        Some(ids)
    }

    fn slot(&mut self, feed: &str) -> Option<&mut Times> {
        from_key(feed).map_or(Some(&mut self.unnamed), |name| self.named.get_mut(name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_feed_that_outgrows_the_list_is_left_out_and_makes_room() {
        let mut heard = Heard::default();
        heard.note("", "a", 1);
        assert_eq!(heard.before("", 9), None);
        ["", "big"].into_iter().for_each(|feed| heard.begin(feed));
        for (id, time) in [("c", 1), ("b", 2), ("a", 3), ("d", 4), ("c", 5)] {
            heard.note("", id, time);
        }
        heard.forget("", "d");
        (0..MOST_VEHICLES).for_each(|id| heard.note("big", &id.to_string(), 1));
        assert_eq!((heard.before("big", 9), heard.vehicles), (None, 3));
        assert_eq!(heard.before("", 5).unwrap(), ["a", "b"]);
    }
}
