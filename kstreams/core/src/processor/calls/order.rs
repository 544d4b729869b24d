//! When a record's call may start, and when its result may leave. Records are known by rising
//! numbers. Those without a key wait for no other.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

type Key = Rc<[u8]>;

pub(super) struct Order<T> {
    /// Whether a key may have several calls at once.
    may_overlap: bool,
    /// Whether results leave in the order of all records, and not only of their key's.
    is_total: bool,
    records: BTreeMap<u64, (Option<Key>, Option<T>)>,
    /// Each key's records, from the first that has no result.
    lanes: foldhash::HashMap<Key, VecDeque<u64>>,
    /// Those that may leave, unless the order is total.
    ready: VecDeque<u64>,
}

impl<T> Order<T> {
    pub fn new(may_overlap: bool, is_total: bool) -> Self {
        let (records, lanes, ready) = Default::default();
        Self { may_overlap, is_total, records, lanes, ready }
    }

    /// Says whether its call may start now.
    pub fn add(&mut self, number: u64, key: Option<Vec<u8>>) -> bool {
        let key = key.map(Key::from);
        self.records.insert(number, (key.clone(), None));
        let Some(key) = key else { return true };
        let lane = self.lanes.entry(key).or_default();
        lane.push_back(number);
        self.may_overlap || lane.len() == 1
    }

    /// Takes a result, and gives the record whose call may start now.
    pub fn finish(&mut self, number: u64, result: T) -> Option<u64> {
        let record = self.records.get_mut(&number)?;
        record.1 = Some(result);
        let Some(key) = record.0.clone() else {
            self.ready.extend((!self.is_total).then_some(number));
            return None;
        };
        let lane = self.lanes.get_mut(&key)?;
        while let Some(done) = lane.pop_front_if(|first| self.records[first].1.is_some()) {
            self.ready.extend((!self.is_total).then_some(done));
        }
        let next = lane.front().copied();
        if next.is_none() {
            self.lanes.remove(&key);
        }
        next.filter(|_| !self.may_overlap)
    }

    pub fn next_ready(&mut self) -> Option<(u64, T)> {
        let number = match self.is_total {
            true => *self.records.first_key_value().filter(|(_, it)| it.1.is_some())?.0,
            false => self.ready.pop_front()?,
        };
        Some((number, self.records.remove(&number)?.1?))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::Index;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(300))]

        #[test]
        fn every_result_leaves_once_and_in_order_however_the_calls_end(
            records in proptest::collection::vec((proptest::option::of(0..3u8), any::<Index>(), any::<bool>()), 0..40),
            (may_overlap, is_total) in any::<(bool, bool)>(),
        ) {
            let key = |number: u64| records[number as usize].0;
            let (mut order, mut running, mut left) = (Order::new(may_overlap, is_total), Vec::new(), Vec::new());
            let mut end_one = |order: &mut Order<u64>, running: &mut Vec<u64>, pick: &Index| {
                let ended = running.swap_remove(pick.index(running.len()));
                assert!(may_overlap || key(ended).is_none() || running.iter().all(|it| key(*it) != key(ended)));
                running.extend(order.finish(ended, ended));
                left.extend(std::iter::from_fn(|| order.next_ready()).map(|(_, result)| result));
            };
            for (number, (key, pick, ends_one)) in (0..).zip(&records) {
                running.extend(order.add(number, key.map(|key| vec![key])).then_some(number));
                if *ends_one {
                    end_one(&mut order, &mut running, pick);
                }
            }
            for (_, pick, _) in &records {
                if !running.is_empty() {
                    end_one(&mut order, &mut running, pick);
                }
            }
            prop_assert!(order.lanes.is_empty() && order.records.is_empty());
            prop_assert!(!is_total || left.is_sorted());
            prop_assert!((0..3).all(|it| left.iter().filter(|number| key(**number) == Some(it)).is_sorted()));
            left.sort_unstable();
            prop_assert_eq!(left, Vec::from_iter(0..records.len() as u64));
        }
    }
}
