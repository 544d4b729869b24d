//! The stages with tables: what is drawn, how it is built, and what it must give.
//!
//! The updates of a table depend on the order in which partitions meet, and its last rows do not.
//! So a row is a sum, or a version whose value follows from its time.

use std::collections::BTreeMap;

use kstreams_core::prelude::*;
use rand::RngExt;
use rand_chacha::ChaCha8Rng;

use crate::input::Row;
use crate::job::{self, Keeps, Link};
use crate::topology::{Stream, millis};

/// The value of a table's update that deletes its key.
pub const DELETED: i64 = -1;
/// Longer than any job's input, since one partition can be any way ahead of another.
const HISTORY: i64 = 3_600_000;

type Table = KTable<String, i64>;
type Rows = BTreeMap<String, i64>;

/// A table of one stage's records, and what is done to it, in this order.
#[derive(Clone, Copy, Debug)]
pub struct TableJob {
    pub of: Link,
    /// Whether it has more keys than its input.
    spreads: bool,
    is_versioned: bool,
    /// The time limit, and the most keys that wait.
    suppression: Option<(i64, u64)>,
    /// With a table of the sums of `other`.
    pub other: Link,
    meeting: Meeting,
    merges_updates: bool,
    regroups: bool,
}

#[derive(Clone, Copy, Debug)]
enum Meeting {
    Never,
    Cogroup,
    ByKey,
    ByForeignKey(Keeps),
}

fn spread(value: i64) -> String {
    format!("k{}", value % 23)
}

fn foreign_key(value: i64) -> Option<String> {
    (value % 7 != 0).then(|| job::key(value))
}

/// The value that a record of this time gives its key, or `None` for a deletion.
fn version(time: i64) -> Option<i64> {
    Some(time / 500 % 997).filter(|value| value % 4 != 0)
}

fn store(name: &str, part: &str) -> Store<String, i64> {
    Store::persistent(&format!("{name}-{part}"), Utf8, Long)
}

fn versions(stream: &Stream, name: &str) -> Table {
    let history = store(name, "versions").versioned(millis(HISTORY));
    let dated = stream.edit(|_, record| record.value = record.timestamp);
    dated.map_values(|_, time| version(time)).to_versioned_table(&history)
}

impl TableJob {
    pub fn random(of: Link, other: Link, random: &mut ChaCha8Rng) -> Self {
        let meeting = match random.random_range(0..8) {
            0 => Meeting::Never,
            1 => Meeting::Cogroup,
            2 => Meeting::ByKey,
            3..6 => Meeting::ByForeignKey(Keeps::None),
            _ => Meeting::ByForeignKey(Keeps::Left),
        };
        let is_versioned = !matches!(meeting, Meeting::Cogroup) && random.random_bool(0.2);
        let bound = [2, u64::MAX, u64::MAX][random.random_range(0..3)];
        let suppression = Some((1000 * random.random_range(0..20), bound));
        Self {
            of,
            spreads: random.random(),
            is_versioned,
            suppression: suppression.filter(|_| !is_versioned && random.random_bool(0.4)),
            other,
            meeting,
            merges_updates: !is_versioned && random.random_bool(0.4),
            regroups: random.random_bool(0.3),
        }
    }

    /// The updates, of which only each key's last is certain.
    pub fn build(&self, streams: &[Stream], name: &str) -> Stream {
        let (serdes, add) = (|| Grouped::with(Utf8, Long), |a, b| a + b);
        let (of, other) = (&streams[self.of], streams[self.other].group_by_key(serdes()));
        let of = if self.spreads { of.select_key(|_, value| spread(*value)) } else { of.clone() };
        let table = match self.meeting {
            _ if self.is_versioned => versions(&of, name),
            Meeting::Cogroup => (of.group_by_key(serdes()).cogroup(|_, value, sum| sum + value))
                .cogroup(&other, |_, value, sum| sum + 2 * value)
                .aggregate(|| 0, &store(name, "sums")),
            _ => of.group_by_key(serdes()).reduce(add, &store(name, "sums")),
        };
        let mut table = table.filter(|_, value| job::passes(*value));
        if let Some((limit, bound)) = self.suppression {
            let rule = Suppressed::until_time_limit(millis(limit)).max_records(bound);
            table = table.suppress(rule, &store(name, "waiting"));
        }
        let right = || other.reduce(add, &store(name, "right")).filter(|_, it| job::passes(*it));
        let (select, results) = (|_: &_, value: &i64| foreign_key(*value), store(name, "results"));
        let (both, left) = (|a, b| job::joined(Some(a), Some(b)), |a, b| job::joined(Some(a), b));
        table = match self.meeting {
            Meeting::Never | Meeting::Cogroup => table,
            Meeting::ByKey => table.outer_join(&right(), job::joined),
            Meeting::ByForeignKey(Keeps::None) => {
                table.join_by_foreign_key(&right(), select, both, &results)
            }
            Meeting::ByForeignKey(_) => {
                table.left_join_by_foreign_key(&right(), select, left, &results)
            }
        };
        if self.merges_updates {
            table = table.merge_updates();
        }
        // A versioned table's own stream would also have the versions that are not the latest.
        if self.regroups() {
            let grouped = table.group_by(|_, value| (job::key(value), value + 1), serdes());
            let sums = grouped.reduce(add, |a, b| a - b, &store(name, "regrouped"));
            table = sums.filter(|_, sum| *sum != 0);
        }
        table.to_stream().map_values(|_, value| value.unwrap_or(DELETED))
    }

    fn regroups(&self) -> bool {
        self.regroups || (self.is_versioned && matches!(self.meeting, Meeting::Never))
    }

    /// The last rows, with no time.
    pub fn compute(&self, stages: &[Vec<Row>]) -> Vec<Row> {
        let keyed = |row: &Row| if self.spreads { spread(row.value) } else { row.key.clone() };
        let of = stages[self.of].iter().map(|row| (keyed(row), row));
        let other = stages[self.other].iter().map(|row| (row.key.clone(), row.value));
        let passing = |mut rows: Rows| {
            rows.retain(|_, value| job::passes(*value));
            rows
        };
        let left = passing(match self.meeting {
            _ if self.is_versioned => {
                let latest: BTreeMap<_, _> = of.map(|(key, row)| (key, row.time)).collect();
                latest.into_iter().filter_map(|(key, at)| Some((key, version(at)?))).collect()
            }
            Meeting::Cogroup => {
                let doubled = other.clone().map(|(key, value)| (key, 2 * value));
                sums(of.map(|(key, row)| (key, row.value)).chain(doubled))
            }
            _ => sums(of.map(|(key, row)| (key, row.value))),
        });
        let right = passing(sums(other));
        let mut rows: Rows = match self.meeting {
            Meeting::Never | Meeting::Cogroup => left,
            Meeting::ByKey => {
                let joined = |key| job::joined(left.get(key).copied(), right.get(key).copied());
                left.keys().chain(right.keys()).map(|key| (key.clone(), joined(key))).collect()
            }
            Meeting::ByForeignKey(keeps) => {
                let joined = left.into_iter().filter_map(|(key, value)| {
                    let partner = foreign_key(value).and_then(|key| right.get(&key).copied());
                    let has_result = partner.is_some() || keeps != Keeps::None;
                    has_result.then(|| (key, job::joined(Some(value), partner)))
                });
                joined.collect()
            }
        };
        if self.regroups() {
            rows = sums(rows.into_values().map(|value| (job::key(value), value + 1)));
        }
        rows.into_iter().map(|(key, value)| Row { time: 0, key, value }).collect()
    }
}

fn sums(rows: impl Iterator<Item = (String, i64)>) -> Rows {
    let mut sums = Rows::new();
    rows.for_each(|(key, value)| *sums.entry(key).or_default() += value);
    sums
}

/// The records with even values are a table's versions, and the others look them up. They share a
/// partition, so the grace alone decides whether a version is there in time.
pub fn build_lookup(placed: &Stream, keeps: Keeps, grace: i64, name: &str) -> Stream {
    let table = versions(&placed.filter(|_, value| value % 2 == 0), name);
    let (asking, waiting) = (placed.filter(|_, value| value % 2 != 0), store(name, "waiting"));
    let (grace, left) = (JoinGrace::of(millis(grace)), |a, b| job::joined(Some(a), b));
    match keeps {
        Keeps::None => {
            asking.join_table_with_grace(&table, move |a, b| left(a, Some(b)), grace, &waiting)
        }
        _ => asking.left_join_table_with_grace(&table, left, grace, &waiting),
    }
}

/// For rows that are sorted by time.
pub fn compute_lookup(rows: &[Row], keeps: Keeps) -> Vec<Row> {
    let results = rows.iter().filter(|row| row.value % 2 != 0).filter_map(|row| {
        let is_in_force = |it: &&Row| it.value % 2 == 0 && it.key == row.key && it.time <= row.time;
        let partner = rows.iter().rfind(is_in_force).and_then(|it| version(it.time));
        let value = job::joined(Some(row.value), partner);
        (partner.is_some() || keeps != Keeps::None).then(|| Row { value, ..row.clone() })
    });
    results.collect()
}
