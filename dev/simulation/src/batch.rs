//! What a job must give: plain loops over the whole input, with no watermarks and no partitions.

use std::collections::{BTreeMap, BTreeSet};

use crate::input::{BEGINNING, Delivery, Row};
use crate::job::{self, Job, Keeps, Shape, Stage};
use crate::tables;

/// A job whose stages grow past this is not worth its time.
const MAX_ROWS: usize = 600;

#[derive(Debug, PartialEq)]
pub struct Results {
    /// Of each stage, sorted. Of a running total or a table, only each key's last.
    pub stages: Vec<Vec<Row>>,
    pub dead_letters: usize,
}

pub fn compute(job: &Job, input: &[Delivery]) -> Option<Results> {
    let (mut stages, mut dead_letters) = (Vec::<Vec<Row>>::new(), 0);
    let read = |topic| {
        let real = input.iter().filter(move |it| it.topic == topic && it.row.value >= 0);
        real.map(|it| it.row.clone())
    };
    let mut sum_windows = |mut rows: Vec<Row>, shape| -> Vec<Row> {
        rows.sort();
        let (late, timely): (Vec<_>, _) = rows.into_iter().partition(|row| row.time < BEGINNING);
        dead_letters += late.len();
        by_key(timely).flat_map(|rows| windows(&rows, shape)).collect()
    };
    for &stage in &job.stages {
        let rows = |link: usize| stages[link].iter().cloned();
        let mut rows: Vec<_> = match stage {
            Stage::Source(topic) | Stage::Restamped(topic) => read(topic).collect(),
            Stage::Uneven(a, b) => read(a).chain(read(b)).collect(),
            Stage::Filter(of) => rows(of).filter(|row| job::passes(row.value)).collect(),
            Stage::Rekey(of) => {
                rows(of).map(|row| Row { key: job::key(row.value), ..row }).collect()
            }
            Stage::Edit(of) | Stage::Call(of, _) => {
                rows(of).map(|row| Row { value: row.value + 1, ..row }).collect()
            }
            Stage::Merge(a, b) => rows(a).chain(rows(b)).collect(),
            Stage::Window { of, shape, .. } => sum_windows(rows(of).collect(), shape),
            Stage::Cogroup { left, right, shape, .. } => {
                let doubled = rows(right).map(|row| Row { value: 2 * row.value, ..row });
                sum_windows(rows(left).chain(doubled).collect(), shape)
            }
            Stage::Watch { of, .. } => {
                let sums = sum_windows(rows(of).collect(), job::SECONDS).into_iter();
                sums.filter(|row| row.value != 0).map(|row| Row { time: 0, ..row }).collect()
            }
            Stage::Lookup { of, keeps, .. } => tables::compute_lookup(&stages[of], keeps),
            Stage::Table(table) => table.compute(&stages),
            Stage::Join { left, right, keeps, before, after, .. } => {
                join(&stages[left], &stages[right], keeps, (before, after))
            }
            Stage::Total(of) => by_key(stages[of].clone()).filter_map(|rows| sum(&rows)).collect(),
        };
        if rows.len() > MAX_ROWS {
            return None;
        }
        rows.sort();
        stages.push(rows);
    }
    Some(Results { stages, dead_letters })
}

/// Each key's rows, in the order that they had.
pub fn by_key(rows: Vec<Row>) -> impl Iterator<Item = Vec<Row>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    rows.into_iter().for_each(|row| groups.entry(row.key.clone()).or_default().push(row));
    groups.into_values()
}

/// With the time of the last row.
fn sum<'a>(rows: impl IntoIterator<Item = &'a Row>) -> Option<Row> {
    rows.into_iter().cloned().reduce(|sum, row| Row { value: sum.value + row.value, ..row })
}

/// For one key's rows, oldest first.
fn windows(rows: &[Row], shape: Shape) -> Vec<Row> {
    let times = rows.iter().map(|row| row.time);
    let (starts, length): (BTreeSet<_>, _) = match shape {
        Shape::Hopping { size, advance } => {
            let near = times.flat_map(|time| (time - size) / advance..=time / advance);
            (near.map(|number| number * advance).collect(), size)
        }
        Shape::Sliding { size } => {
            (times.flat_map(|time| [time - size, time + 1]).collect(), size + 1)
        }
        Shape::Session { gap } => {
            return rows.chunk_by(|a, b| b.time - a.time <= gap).filter_map(sum).collect();
        }
    };
    let within = |start| sum(rows.iter().filter(|row| (start..start + length).contains(&row.time)));
    starts.into_iter().filter_map(within).collect()
}

fn join(left: &[Row], right: &[Row], keeps: Keeps, (before, after): (i64, i64)) -> Vec<Row> {
    let meet = |a: &Row, b: &Row| a.key == b.key && (-before..=after).contains(&(b.time - a.time));
    let mut results = Vec::new();
    for a in left {
        let pairs = right.iter().filter(|b| meet(a, b)).map(|b| Row {
            time: a.time.max(b.time),
            key: a.key.clone(),
            value: job::joined(Some(a.value), Some(b.value)),
        });
        results.extend(pairs);
        if keeps != Keeps::None && !right.iter().any(|b| meet(a, b)) {
            results.push(Row { value: job::joined(Some(a.value), None), ..a.clone() });
        }
    }
    let alone = right.iter().filter(|b| keeps == Keeps::Both && !left.iter().any(|a| meet(a, b)));
    results.extend(alone.map(|b| Row { value: job::joined(None, Some(b.value)), ..b.clone() }));
    results
}
