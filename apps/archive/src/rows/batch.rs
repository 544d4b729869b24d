//! Some rows of a table.

use jiff::civil::Date;

use super::{Column, Field, Fields, Value, date_of};

/// How many rows travel together.
pub(crate) const BATCH_ROWS: usize = 2048;

pub(crate) type Batches = Box<dyn Iterator<Item = anyhow::Result<Batch>> + Send>;

/// Some rows of a table.
#[derive(Clone, Debug, PartialEq)]
pub struct Batch {
    pub(crate) fields: Fields,
    /// One for each field, and all of one length.
    pub(crate) columns: Vec<Column>,
}

impl Batch {
    pub(crate) fn new(fields: &Fields) -> Self {
        let columns = fields.iter().map(|field| Column::new(field.kind)).collect();
        Self { fields: fields.clone(), columns }
    }

    pub fn len(&self) -> usize {
        self.columns.first().map_or(0, Column::len)
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        (0..self.len()).map(|index| self.row(index))
    }

    #[inline]
    pub(crate) fn row(&self, index: usize) -> Row<'_> {
        Row { batch: self, index }
    }

    pub(crate) fn bytes(&self) -> usize {
        self.columns.iter().map(Column::bytes).sum()
    }

    /// Adds a row with the same fields.
    pub(crate) fn push(&mut self, row: Row<'_>) {
        for (column, source) in self.columns.iter_mut().zip(&row.batch.columns) {
            column.push(source.get(row.index));
        }
    }

    /// Adds a batch with the same fields.
    pub(crate) fn append(&mut self, other: &Self) {
        self.columns.iter_mut().zip(&other.columns).for_each(|(column, more)| column.append(more));
    }

    /// Copies the rows with these indices.
    pub(crate) fn select(&self, rows: &[usize]) -> Self {
        let mut selected = Self::new(&self.fields);
        for (column, source) in selected.columns.iter_mut().zip(&self.columns) {
            rows.iter().for_each(|&row| column.push(source.get(row)));
        }
        selected
    }

    pub(crate) fn filter(self, mut keep: impl FnMut(Row<'_>) -> bool) -> Self {
        let kept: Vec<_> = self.rows().filter(|&row| keep(row)).map(|row| row.index).collect();
        if kept.len() == self.len() { self } else { self.select(&kept) }
    }

    /// The same rows with other fields, of which those that it lacks are null.
    pub(crate) fn project(self, fields: &Fields) -> Self {
        if self.fields == *fields {
            return self;
        }
        let column = |field: &Field| match self.fields.iter().position(|own| own == field) {
            Some(index) => self.columns[index].clone(),
            None => Column::nulls(field.kind, self.len()),
        };
        Self { fields: fields.clone(), columns: fields.iter().map(column).collect() }
    }
}

/// One row. Its columns go by their place among those that were asked for. Each getter gives
/// `None` for null, and for a column of another type.
#[derive(Clone, Copy, Debug)]
pub struct Row<'a> {
    pub(super) batch: &'a Batch,
    index: usize,
}

impl<'a> Row<'a> {
    #[inline]
    pub(crate) fn get(self, column: usize) -> Value<'a> {
        self.batch.columns[column].get(self.index)
    }

    #[inline]
    pub fn text(self, column: usize) -> Option<&'a str> {
        self.get(column).text()
    }

    /// A whole number, an instant as epoch milliseconds, or a date as days since 1970.
    #[inline]
    pub fn integer(self, column: usize) -> Option<i64> {
        self.get(column).integer()
    }

    /// Any number.
    #[inline]
    pub fn real(self, column: usize) -> Option<f64> {
        self.get(column).real()
    }

    #[inline]
    pub fn flag(self, column: usize) -> Option<bool> {
        self.integer(column).map(|value| value != 0)
    }

    pub fn date(self, column: usize) -> Option<Date> {
        date_of(self.integer(column)?)
    }
}
