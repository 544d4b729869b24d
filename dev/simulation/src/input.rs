//! A job's input, and when its producer sends each record.

use std::collections::BTreeSet;
use std::time::Duration;

use kstreams_core::runtime::partition_of;
use rand::RngExt;
use rand_chacha::ChaCha8Rng;

use crate::cluster::EPOCH;
use crate::job::{self, DISORDER, Job};

const HOUR: i64 = 3_600_000;
/// Of the first record. Only a record that is meant to be late lies before it.
pub const BEGINNING: i64 = EPOCH - 24 * HOUR;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Row {
    pub time: i64,
    pub key: String,
    pub value: i64,
}

#[derive(Debug)]
pub struct Delivery {
    /// Since the start of the run.
    pub at: Duration,
    pub topic: usize,
    pub partition: i32,
    pub row: Row,
}

/// A topic may stay silent, or fall silent halfway. The producer may pause for longer than the idle
/// timeout. At the end, each partition that has had records gets one that only brings time.
pub fn random(job: &Job, random: &mut ChaCha8Rng) -> Vec<Delivery> {
    let count = random.random_range(10..80);
    let backlog = [0, 0, count / 2, count][random.random_range(0..4)];
    let lasts = |topic| {
        if topic == 0 { count } else { [0, count / 2, count, count][random.random_range(0..4)] }
    };
    let lasts: Vec<_> = (0..job.topics.len()).map(lasts).collect();
    let has_late = !job.judges_late_records_by_chance() && random.random_bool(0.5);

    let (mut deliveries, mut used) = (Vec::new(), BTreeSet::new());
    let (mut at, mut newest) = (Duration::ZERO, BEGINNING + DISORDER);
    for index in 0..count {
        if index >= backlog {
            at += Duration::from_millis(match random.random_range(0..100) {
                0 => random.random_range(61_000..130_000),
                1..10 => random.random_range(500..5000),
                10..30 => random.random_range(0..300),
                _ => 0,
            });
        }
        newest += 500 * random.random_range(0..8);
        let topic =
            Some(random.random_range(0..lasts.len())).filter(|&it| index < lasts[it]).unwrap_or(0);
        let key = job::key(random.random_range(0..1000));
        let partition = partition_of(key.as_bytes(), job.topics[topic]);
        let time = match random.random_range(0..20) {
            0 if has_late && used.contains(&(topic, partition)) => BEGINNING - HOUR,
            0..6 => newest - [1, DISORDER / 2, DISORDER][random.random_range(0..3)],
            _ => newest,
        };
        used.insert((topic, partition));
        let row = Row { time, key, value: random.random_range(0..1000) };
        deliveries.push(Delivery { at, topic, partition, row });
    }
    deliveries.extend(used.into_iter().map(|(topic, partition)| Delivery {
        at,
        topic,
        partition,
        row: Row { time: newest + HOUR, key: String::new(), value: -1 },
    }));
    deliveries
}
