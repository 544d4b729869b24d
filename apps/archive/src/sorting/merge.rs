//! Several sorted streams of rows as one.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::sync::Arc;

use anyhow::Result;
use rtd_model::Table;

use crate::rows::{BATCH_ROWS, Batch, Batches, Fields, Key, Row};

/// Each record once. The `sources` have `fields`, are sorted and free of repeats, and are given
/// oldest first.
pub(crate) fn merge(table: Table, fields: &Fields, mut sources: Vec<Batches>) -> Result<Batches> {
    if sources.len() == 1 {
        return Ok(sources.remove(0));
    }
    let key = Arc::new(Key::new(table, fields));
    let mut cursors = BinaryHeap::new();
    for (age, source) in sources.into_iter().rev().enumerate() {
        let mut cursor = Cursor { key: key.clone(), age, source, rows: Batch::new(fields), at: 0 };
        if cursor.refill()? {
            cursors.push(cursor);
        }
    }
    let fields = fields.clone();
    let next = move || {
        let mut out = Batch::new(&fields);
        let filled = fill(&mut out, &mut cursors, &key);
        filled.map(|()| Some(out).filter(|out| !out.is_empty())).transpose()
    };
    Ok(Box::new(std::iter::from_fn(next)))
}

fn fill(out: &mut Batch, cursors: &mut BinaryHeap<Cursor>, key: &Key) -> Result<()> {
    while let Some(mut first) = cursors.peek_mut() {
        if out.is_empty() || key.order(out.row(out.len() - 1), first.row()).is_ne() {
            // Only here, so that all versions of a record meet in one batch.
            if out.len() == BATCH_ROWS {
                break;
            }
            out.push(first.row());
        }
        first.at += 1;
        match first.refill() {
            Ok(true) => {}
            ended => {
                PeekMut::pop(first);
                ended?;
            }
        }
    }
    Ok(())
}

struct Cursor {
    key: Arc<Key>,
    age: usize,
    source: Batches,
    rows: Batch,
    at: usize,
}

impl Cursor {
    fn row(&self) -> Row<'_> {
        self.rows.row(self.at)
    }

    /// Whether there is a row to look at.
    fn refill(&mut self) -> Result<bool> {
        while self.at == self.rows.len() {
            let Some(rows) = self.source.next() else { return Ok(false) };
            (self.rows, self.at) = (rows?, 0);
        }
        Ok(true)
    }
}

/// The heap's greatest is the row to take next.
impl Ord for Cursor {
    fn cmp(&self, other: &Self) -> Ordering {
        self.key.rank(other.row(), self.row()).then(other.age.cmp(&self.age))
    }
}

impl PartialOrd for Cursor {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Cursor {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Cursor {}
