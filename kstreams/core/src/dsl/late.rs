//! Late records as a stream of their own.

use std::sync::Arc;

use super::KStream;
use crate::processor::Data;

/// Builds what becomes of an operator's late records.
pub(super) type LateHandler<L> = Arc<dyn Fn(L) + Send + Sync>;

impl<K: Data, V: Data> KStream<K, V> {
    /// The records that the last operator attached to this stream finds late. The node comes right
    /// after that operator, and so gets each record as soon as it has been judged.
    pub(super) fn late_records(&self) -> Self {
        self.step("KSTREAM-LATE", |context, record| match context.take_late() {
            true => context.forward(record),
            false => Ok(()),
        })
    }
}
