//! Passing on fewer of a table's updates, at no cost in state.

use std::hash::Hash;
use std::sync::Arc;

use super::KTable;
use super::held::Span;
use super::rows::Change;
use super::view::View;
use crate::processor::Data;

impl<K: Data + Hash + Eq, V: Data> KTable<K, V> {
    /// Passes on only each key's last update before each commit, as Kafka Streams' cache does. For
    /// keys that change often, that saves most of the output. Readers of committed records see
    /// every row as soon as they would have.
    ///
    /// It merges where it can: on Kafka, for up to 16,384 keys of a task at a time, and unless
    /// windows follow in the same task. To join the table with another, do that first.
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// # let builder = StreamsBuilder::new();
    /// # let grouped = builder.stream("in", Consumed::with(Utf8, Long)).group_by_key(Grouped::with(Utf8, Long));
    /// let counts = grouped.count(&Store::in_memory("counts", Utf8, Long));
    /// counts.merge_updates().to_value_stream().to("out", Produced::with(Utf8, Long));
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// for value in [5, 7, 9] {
    ///     driver.input("in", Utf8, Long).pipe("key", value)?;
    /// }
    /// assert_eq!(driver.output("out", Utf8, Long).values()?.last(), Some(&3));
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn merge_updates(&self) -> Self {
        let merge = |first: Change<V>, last: Change<V>| Change { new: last.new, old: first.old };
        let changes =
            self.changes.merged_until_commit("KTABLE-MERGE", Span::Updates, Arc::new(merge));
        if self.view.history.is_some() {
            changes.report("a versioned table's updates cannot be merged, since each is a version");
        }
        Self { changes, view: View { is_ahead_of_changes: true, ..self.view.clone() } }
    }
}
