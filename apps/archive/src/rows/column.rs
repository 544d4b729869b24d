//! The values of one column.

use serde::{Deserialize, Serialize};

use super::Kind;

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(crate) enum Value<'a> {
    Null,
    Text(&'a str),
    /// Also a flag, an instant or a date.
    Integer(i64),
    Real(f64),
}

impl<'a> Value<'a> {
    #[inline]
    pub fn text(self) -> Option<&'a str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    #[inline]
    pub fn integer(self) -> Option<i64> {
        if let Self::Integer(value) = self { Some(value) } else { None }
    }

    #[inline]
    pub fn real(self) -> Option<f64> {
        if let Self::Real(value) = self { Some(value) } else { self.integer().map(|it| it as f64) }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Column {
    is_known: Vec<bool>,
    /// With a blank for each null.
    values: Values,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Values {
    /// `bounds` starts with 0, and has the end of each text.
    Text {
        all: String,
        bounds: Vec<u32>,
    },
    Integer(Vec<i64>),
    Real(Vec<f64>),
}

impl Column {
    pub fn new(kind: Kind) -> Self {
        let values = match kind {
            Kind::Text => Values::Text { all: String::new(), bounds: vec![0] },
            Kind::Real => Values::Real(Vec::new()),
            _ => Values::Integer(Vec::new()),
        };
        Self { is_known: Vec::new(), values }
    }

    pub fn nulls(kind: Kind, count: usize) -> Self {
        let mut column = Self::new(kind);
        (0..count).for_each(|_| column.push(Value::Null));
        column
    }

    pub fn len(&self) -> usize {
        self.is_known.len()
    }

    pub fn bytes(&self) -> usize {
        match &self.values {
            Values::Text { all, .. } => all.len() + 5 * self.len(),
            _ => 9 * self.len(),
        }
    }

    #[inline]
    pub fn get(&self, row: usize) -> Value<'_> {
        match &self.values {
            _ if !self.is_known[row] => Value::Null,
            Values::Text { all, bounds } => {
                Value::Text(&all[bounds[row] as usize..bounds[row + 1] as usize])
            }
            Values::Integer(values) => Value::Integer(values[row]),
            Values::Real(values) => Value::Real(values[row]),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = Value<'_>> {
        (0..self.len()).map(|row| self.get(row))
    }

    /// A value of another kind than the column's becomes null.
    #[inline]
    pub fn push(&mut self, value: Value<'_>) {
        let mut is_known = true;
        match (&mut self.values, value) {
            (Values::Text { all, bounds }, value) => {
                match value {
                    Value::Text(text) => all.push_str(text),
                    _ => is_known = false,
                }
                bounds.push(all.len() as u32);
            }
            (Values::Integer(values), Value::Integer(value)) => values.push(value),
            (Values::Real(values), Value::Real(value)) => values.push(value),
            (Values::Real(values), Value::Integer(value)) => values.push(value as f64),
            (Values::Integer(values), _) => {
                values.push(0);
                is_known = false;
            }
            (Values::Real(values), _) => {
                values.push(0.0);
                is_known = false;
            }
        }
        self.is_known.push(is_known);
    }

    /// Adds its last value again until it has `len`.
    pub fn repeat_to(&mut self, len: usize) {
        let Some(&is_known) = self.is_known.last() else { return };
        let last = self.len() - 1;
        match &mut self.values {
            Values::Text { all, bounds } => {
                for _ in last + 1..len {
                    all.extend_from_within(bounds[last] as usize..bounds[last + 1] as usize);
                    bounds.push(all.len() as u32);
                }
            }
            Values::Integer(values) => values.resize(len, values[last]),
            Values::Real(values) => values.resize(len, values[last]),
        }
        self.is_known.resize(len, is_known);
    }

    pub fn truncate(&mut self, len: usize) {
        self.is_known.truncate(len);
        match &mut self.values {
            Values::Text { all, bounds } => {
                bounds.truncate(len + 1);
                all.truncate(bounds.last().map_or(0, |&end| end as usize));
            }
            Values::Integer(values) => values.truncate(len),
            Values::Real(values) => values.truncate(len),
        }
    }

    /// Adds all of `other`, which is of the same kind.
    pub fn append(&mut self, other: &Self) {
        match (&mut self.values, &other.values) {
            (Values::Text { all, bounds }, Values::Text { all: more, bounds: ends }) => {
                bounds.extend(ends[1..].iter().map(|end| end + all.len() as u32));
                all.push_str(more);
            }
            (Values::Integer(values), Values::Integer(more)) => values.extend(more),
            (Values::Real(values), Values::Real(more)) => values.extend(more),
            _ => return other.iter().for_each(|value| self.push(value)),
        }
        self.is_known.extend(&other.is_known);
    }
}
