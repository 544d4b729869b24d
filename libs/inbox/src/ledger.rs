//! Which records of one partition are unsettled, and so which offset is safe to commit.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

/// Lives for one assignment of a partition, so a receipt from an earlier one moves nothing.
#[derive(Debug, Default)]
pub(crate) struct Ledger {
    offsets: Mutex<Offsets>,
    is_revoked: AtomicBool,
}

#[derive(Debug, Default)]
struct Offsets {
    unsettled: BTreeSet<i64>,
    next: Option<i64>,
}

impl Ledger {
    pub fn issue(self: &Arc<Self>, offset: i64) -> Receipt {
        let mut offsets = self.offsets.lock();
        offsets.unsettled.insert(offset);
        offsets.next = Some(offset + 1);
        Receipt(Some((self.clone(), offset)))
    }

    /// Notes that everything before `offset` is issued or is no record, such as a commit marker.
    pub fn pass(&self, offset: i64) {
        let mut offsets = self.offsets.lock();
        offsets.next = offsets.next.max(Some(offset));
    }

    /// Notes where reading starts, unless a record has shown that already.
    pub fn begin_at(&self, offset: i64) {
        self.offsets.lock().next.get_or_insert(offset);
    }

    /// Where the next owner must start.
    pub fn resume_offset(&self) -> Option<i64> {
        let offsets = self.offsets.lock();
        offsets.unsettled.first().copied().or(offsets.next)
    }

    pub fn is_settled(&self) -> bool {
        self.offsets.lock().unsettled.is_empty()
    }

    pub fn revoke(&self) {
        self.is_revoked.store(true, Ordering::Relaxed);
    }
}

/// Holds back its partition's committed offset until it is settled, in any order and from any
/// thread. One that is dropped holds it back for good: the record comes again after a restart.
#[derive(Debug)]
#[must_use = "an unsettled record holds back the committed offset"]
pub struct Receipt(Option<(Arc<Ledger>, i64)>);

impl Receipt {
    /// A receipt that holds nothing back, for records that are kept nowhere.
    pub fn detached() -> Self {
        Self(None)
    }

    /// Says that the record needs no further delivery.
    pub fn settle(self) {
        if let Some((ledger, offset)) = self.0 {
            ledger.offsets.lock().unsettled.remove(&offset);
        }
    }

    /// Whether the partition has moved on, so that its next owner gets the record anyway.
    pub fn is_revoked(&self) -> bool {
        self.0.as_ref().is_some_and(|(ledger, _)| ledger.is_revoked.load(Ordering::Relaxed))
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::seq::SliceRandom;

    use super::*;

    #[test]
    fn the_offset_never_passes_an_unsettled_record_whatever_the_order() {
        for seed in 0..50 {
            let ledger = Arc::<Ledger>::default();
            let mut open: Vec<_> = (0..40).map(|n| (n * 3, ledger.issue(n * 3))).collect();
            ledger.begin_at(500);
            ledger.pass(120);
            open.shuffle(&mut rand_chacha::ChaCha8Rng::seed_from_u64(seed));
            while let Some((_, receipt)) = open.pop() {
                receipt.settle();
                let oldest = open.iter().map(|(offset, _)| *offset).min();
                assert_eq!(ledger.resume_offset(), oldest.or(Some(120)));
            }
        }
    }
}
