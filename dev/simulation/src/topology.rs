//! A job in the library's DSL.

use std::time::Duration;

use kstreams_core::prelude::*;

use crate::job::{self, Job, Keeps, STAMP_ERROR, Shape, Stage};
use crate::tables;

pub const DEAD_LETTERS: &str = "dead-letters";

pub type Stream = KStream<String, i64>;

pub fn input_topic(topic: usize) -> String {
    format!("in-{topic}")
}

pub fn output_topic(stage: usize) -> String {
    format!("out-{stage}")
}

pub fn build(job: &Job) -> kstreams_core::Result<Topology> {
    let (builder, mut streams) = (StreamsBuilder::new(), Vec::<Stream>::new());
    let read = |topic| builder.stream(&input_topic(topic), Consumed::with(Utf8, Long));
    let real = |stream: Stream| stream.filter(|_, value| *value >= 0);
    for (index, &stage) in job.stages.iter().enumerate() {
        let (name, serdes) = (format!("stage-{index}"), Grouped::with(Utf8, Long));
        let stream = match stage {
            Stage::Source(topic) => real(read(topic)),
            Stage::Restamped(topic) => {
                let restamped = read(topic).edit(|_, record| record.timestamp -= STAMP_ERROR);
                real(restamped.repartition(&name, serdes))
            }
            Stage::Uneven(a, b) => real(read(a).merge(&read(b))).repartition(&name, serdes),
            Stage::Filter(of) => streams[of].filter(|_, value| job::passes(*value)),
            Stage::Rekey(of) => streams[of].select_key(|_, value| job::key(*value)),
            Stage::Edit(of) => streams[of].edit(|_, record| record.value += 1),
            Stage::Call(of, calls) => calls.build(&streams[of], &name),
            Stage::Merge(a, b) => streams[a].merge(&streams[b]),
            Stage::Window { of, shape, grace, stays } => {
                let sums = sum_windows(&streams[of].group_by_key(serdes), shape, grace, &name);
                let sums = by_inner_key(&sums);
                if stays { sums.mark_as_partitioned() } else { sums }
            }
            Stage::Join { left, right, keeps, before, after, grace } => {
                let windows =
                    JoinWindows::between(millis(before), millis(after)).grace(millis(grace));
                let (left, right) = (&streams[left], &streams[right]);
                let store = StreamJoined::persistent(&name, Utf8, Long, Long);
                match keeps {
                    Keeps::None => {
                        left.join(right, |a, b| job::joined(Some(a), Some(b)), windows, store)
                    }
                    Keeps::Left => {
                        left.left_join(right, |a, b| job::joined(Some(a), b), windows, store)
                    }
                    Keeps::Both => left.outer_join(right, job::joined, windows, store),
                }
            }
            Stage::Cogroup { left, right, shape, grace } => {
                let both = (streams[left].group_by_key(serdes.clone()))
                    .cogroup(|_, value, sum| sum + value)
                    .cogroup(&streams[right].group_by_key(serdes), |_, it, sum| sum + 2 * it);
                by_inner_key(&cogroup_windows(&both, shape, grace, &name))
            }
            Stage::Lookup { of, keeps, grace } => {
                let placed = match job.stages[of] {
                    Stage::Source(_) => streams[of].clone(),
                    _ => streams[of].repartition(&name, serdes),
                };
                tables::build_lookup(&placed, keeps, grace, &name)
            }
            Stage::Table(table) => table.build(&streams, &name),
            Stage::Watch { table, of, grace } => {
                let both = streams[table].map_values(|_, _| 0).merge(&streams[of]);
                let sums = sum_windows(&both.group_by_key(serdes), job::SECONDS, grace, &name);
                by_inner_key(&sums).filter(|_, sum| *sum != 0)
            }
            Stage::Total(of) => {
                let store = Store::in_memory(&name, Utf8, Long);
                streams[of].group_by_key(serdes).reduce(|a, b| a + b, &store).to_value_stream()
            }
        };
        stream.to(&output_topic(index), Produced::with(Utf8, Long));
        streams.push(stream);
    }
    builder.dead_letters_to(DEAD_LETTERS);
    builder.build()
}

fn sum_windows(
    grouped: &KGroupedStream<String, i64>,
    shape: Shape,
    grace: i64,
    name: &str,
) -> KTable<Windowed<String>, i64> {
    let (store, grace) = (Store::persistent(name, Utf8, Long).windowed(), millis(grace));
    let windows = match shape {
        // Half of them, whose results must be the same.
        Shape::Hopping { size, advance } if size % 2000 == 0 => {
            let windows = Windows::hopping(millis(size), millis(advance)).grace(grace);
            let combined = grouped.combined().windowed_by(windows);
            return combined.emit_final().reduce(|a, b| a + b, &store);
        }
        Shape::Hopping { size, advance } => Windows::hopping(millis(size), millis(advance)),
        Shape::Sliding { size } => Windows::sliding(millis(size)),
        Shape::Session { gap } => {
            let sessions = grouped.sessions(SessionWindows::with_gap(millis(gap)).grace(grace));
            return sessions.emit_final().reduce(|a, b| a + b, &store);
        }
    };
    grouped.windowed_by(windows.grace(grace)).emit_final().reduce(|a, b| a + b, &store)
}

fn cogroup_windows(
    both: &CogroupedStream<String, i64>,
    shape: Shape,
    grace: i64,
    name: &str,
) -> KTable<Windowed<String>, i64> {
    let (store, grace) = (Store::persistent(name, Utf8, Long).windowed(), millis(grace));
    let windows = match shape {
        Shape::Hopping { size, advance } => Windows::hopping(millis(size), millis(advance)),
        Shape::Sliding { size } => Windows::sliding(millis(size)),
        Shape::Session { gap } => {
            let sessions = both.sessions(SessionWindows::with_gap(millis(gap)).grace(grace));
            return sessions.emit_final().aggregate(|| 0, |_, a, b| a + b, &store);
        }
    };
    both.windowed_by(windows.grace(grace)).emit_final().aggregate(|| 0, &store)
}

fn by_inner_key(sums: &KTable<Windowed<String>, i64>) -> Stream {
    sums.to_value_stream().map(|windowed, sum| (windowed.key, sum))
}

pub fn millis(count: i64) -> Duration {
    Duration::from_millis(count as u64)
}
