//! A random job: stages that feed each other, on string keys and whole numbers.

use rand::RngExt;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;

use crate::calls::CallJob;
use crate::tables::TableJob;

/// How far a record can be behind the newest one before it, in milliseconds.
pub const DISORDER: i64 = 2000;
/// How much later than its true time a record of a `Restamped` source is dated.
pub const STAMP_ERROR: i64 = 7000;
pub const SECONDS: Shape = Shape::Hopping { size: 1000, advance: 1000 };
const KEYS: i64 = 5;

/// An earlier stage, by its index.
pub type Link = usize;

#[derive(Clone, Debug)]
pub struct Job {
    /// The number of partitions of each source topic.
    pub topics: Vec<i32>,
    /// Every stage is also written to a topic.
    pub stages: Vec<Stage>,
}

#[derive(Clone, Copy, Debug)]
pub enum Stage {
    /// The records of a topic, without the negative ones, which only bring time.
    Source(usize),
    /// The same, but its timestamps are put right by the job's own code.
    Restamped(usize),
    /// Two topics with different partition counts, merged and repartitioned.
    Uneven(usize, usize),
    Filter(Link),
    Rekey(Link),
    /// Code that could change a timestamp, and does not.
    Edit(Link),
    Call(Link, CallJob),
    Merge(Link, Link),
    /// Final sums. With `stays`, the next stage gets them with no repartition.
    Window {
        of: Link,
        shape: Shape,
        grace: i64,
        stays: bool,
    },
    Join {
        left: Link,
        right: Link,
        keeps: Keeps,
        before: i64,
        after: i64,
        grace: i64,
    },
    /// A running sum for each key. Nothing reads it.
    Total(Link),
    /// Final sums of `left` and of twice `right`.
    Cogroup {
        left: Link,
        right: Link,
        shape: Shape,
        grace: i64,
    },
    /// A stream joined to a versioned table, both made of one stage's records.
    Lookup {
        of: Link,
        keeps: Keeps,
        grace: i64,
    },
    /// Only a `Watch` reads it.
    Table(TableJob),
    /// Final sums of `of` for each second, to which a table's updates add 0. None of those may be
    /// late, and the table must not keep the windows open. Nothing reads it.
    Watch {
        table: Link,
        of: Link,
        grace: i64,
    },
}

#[derive(Clone, Copy, Debug)]
pub enum Shape {
    Hopping { size: i64, advance: i64 },
    Sliding { size: i64 },
    Session { gap: i64 },
}

/// Which records come out of a join without a partner.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Keeps {
    None,
    Left,
    Both,
}

pub fn key(number: i64) -> String {
    format!("k{}", number % KEYS)
}

pub fn passes(value: i64) -> bool {
    value % 3 != 0
}

pub fn joined(left: Option<i64>, right: Option<i64>) -> i64 {
    (left.unwrap_or(7) * 31 + right.unwrap_or(11)) % 1_000_003
}

impl Stage {
    fn is_readable(&self) -> bool {
        !matches!(self, Self::Total(_) | Self::Table(_) | Self::Watch { .. })
    }
}

impl Job {
    pub fn random(random: &mut ChaCha8Rng) -> Self {
        let partitions = random.random_range(1..=4);
        let mut job = Self { topics: Vec::new(), stages: Vec::new() };
        for _ in 0..random.random_range(1..=2) {
            let topic = job.topics.len();
            job.topics.push(partitions);
            job.stages.push(match random.random_range(0..8) {
                0 => Stage::Restamped(topic),
                1 => {
                    job.topics.push(random.random_range(1..=partitions));
                    let pair = [topic, topic + 1];
                    let first = random.random_range(0..2);
                    Stage::Uneven(pair[first], pair[1 - first])
                }
                _ => Stage::Source(topic),
            });
        }
        for _ in 0..random.random_range(2..=6) {
            job.stages.push(job.next_stage(random));
        }
        job
    }

    fn next_stage(&self, random: &mut ChaCha8Rng) -> Stage {
        let readable = (0..self.stages.len()).filter(|&it| self.stages[it].is_readable());
        let readable: Vec<_> = readable.collect();
        let any = |random: &mut ChaCha8Rng| *readable.choose(random).unwrap_or(&0);
        let of = if random.random_bool(0.7) { readable[readable.len() - 1] } else { any(random) };
        let other = any(random);
        let seconds = |random: &mut ChaCha8Rng, most: i64| 1000 * random.random_range(1..=most);
        let grace = |random: &mut ChaCha8Rng, links: &[Link]| {
            let needed = if links.iter().any(|&it| self.is_disorderly(it)) { DISORDER } else { 0 };
            needed + 1000 * [0, 0, 1, 10][random.random_range(0..4)]
        };
        let table = self.stages.len() - 1;
        if let Stage::Table(TableJob { of, other, .. }) = self.stages[table]
            && random.random_bool(0.6)
        {
            return Stage::Watch { table, of, grace: grace(random, &[of, other]) };
        }
        let shape = |random: &mut ChaCha8Rng| {
            let size = seconds(random, 40);
            match random.random_range(0..7) {
                0 => Shape::Hopping { size, advance: size / random.random_range(2..=3) },
                1 => Shape::Sliding { size: size / 4 },
                2 | 3 => Shape::Session { gap: size / 4 },
                _ => Shape::Hopping { size, advance: size },
            }
        };
        match random.random_range(0..29) {
            0 => Stage::Filter(of),
            1..=3 => Stage::Rekey(of),
            4 => Stage::Edit(of),
            5 | 6 => Stage::Merge(of, other),
            7 => Stage::Total(of),
            8..=12 => Stage::Join {
                left: of,
                right: other,
                keeps: [Keeps::None, Keeps::Left, Keeps::Both][random.random_range(0..3)],
                before: seconds(random, 5) - 1000,
                after: seconds(random, 5) - 1000,
                grace: grace(random, &[of, other]),
            },
            13..=16 => Stage::Table(TableJob::random(of, other, random)),
            17 => {
                let (shape, grace) = (shape(random), grace(random, &[of, other]));
                Stage::Cogroup { left: of, right: other, shape, grace }
            }
            18 | 19 => {
                let keeps = [Keeps::None, Keeps::Left][random.random_range(0..2)];
                // A version of the record's own millisecond counts, and may come after it.
                Stage::Lookup { of, keeps, grace: grace(random, &[of]) + 1 }
            }
            20 | 21 => Stage::Call(of, CallJob::random(random)),
            _ => {
                let (shape, grace) = (shape(random), grace(random, &[of]));
                Stage::Window { of, shape, grace, stays: random.random() }
            }
        }
    }

    /// Whether a stage's records can be behind its watermark. A window's results never are.
    fn is_disorderly(&self, stage: Link) -> bool {
        match self.stages[stage] {
            Stage::Source(_) | Stage::Restamped(_) | Stage::Uneven(..) => true,
            Stage::Window { .. } | Stage::Join { .. } | Stage::Total(_) => false,
            Stage::Cogroup { .. } | Stage::Lookup { .. } => false,
            Stage::Table(_) | Stage::Watch { .. } => false,
            Stage::Filter(of) | Stage::Rekey(of) | Stage::Edit(of) | Stage::Call(of, _) => {
                self.is_disorderly(of)
            }
            Stage::Merge(a, b) => self.is_disorderly(a) || self.is_disorderly(b),
        }
    }

    /// A join takes a late record if its partner happens to be there still, and a table's update is
    /// late only if no other has come before it.
    pub fn judges_late_records_by_chance(&self) -> bool {
        let does =
            |it: &Stage| matches!(it, Stage::Join { .. } | Stage::Lookup { .. } | Stage::Table(_));
        self.stages.iter().any(does)
    }

    pub fn stamp_error(&self, topic: usize) -> i64 {
        let is_restamped =
            self.stages.iter().any(|it| matches!(it, Stage::Restamped(t) if *t == topic));
        if is_restamped { STAMP_ERROR } else { 0 }
    }
}
