//! The order of a table's rows, in which those that are the same record meet.

use std::cmp::Ordering;

use rtd_model::Table;

use super::{Field, Fields, Row, TIMESTAMP, fields_of, place_of};

#[derive(Clone, Debug)]
pub(crate) struct Key {
    /// The timestamp first.
    identity: Vec<usize>,
    counts: Vec<usize>,
}

impl Key {
    /// For rows with `fields`, which include [`Key::fields`].
    pub fn new(table: Table, fields: &[Field]) -> Self {
        let place = |name: &str| place_of(fields, name);
        Self {
            identity: identity(table).map(place).collect(),
            counts: table.counts.iter().copied().map(place).collect(),
        }
    }

    /// The columns that it looks at.
    pub fn fields(table: Table) -> Fields {
        let all = fields_of(table);
        let names = identity(table).chain(table.counts.iter().copied());
        names.map(|name| all[place_of(&all, name)].clone()).collect()
    }

    /// Equal for two versions of one record.
    #[inline]
    pub fn order(&self, one: Row<'_>, other: Row<'_>) -> Ordering {
        let mut orders =
            self.identity.iter().filter_map(|&it| one.get(it).partial_cmp(&other.get(it)));
        orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    }

    /// Like [`Key::order`], and of two versions the one that knows more comes first.
    #[inline]
    pub fn rank(&self, one: Row<'_>, other: Row<'_>) -> Ordering {
        let count = |row: Row<'_>| -> i128 {
            self.counts.iter().filter_map(|&it| row.integer(it)).map(i128::from).sum()
        };
        self.order(one, other).then_with(|| count(other).cmp(&count(one)))
    }
}

fn identity(table: Table) -> impl Iterator<Item = &'static str> {
    let of_row: &[_] =
        if table == Table::PREDICTIONS { &["trip_id", "stop_sequence"] } else { &[] };
    [TIMESTAMP, "feed"].into_iter().chain(table.identity.iter().chain(of_row).copied())
}
