//! What a stage receives.

use kstreams::RawRecord;

use crate::ledger::Receipt;

/// A record, and the means to say that it is dealt with.
#[derive(Debug)]
pub struct Delivery {
    pub record: RawRecord,
    pub receipt: Receipt,
}
