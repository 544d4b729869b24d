//! The jobs beside Nexmark. Kafka Streams has them in the class `Plain`.

use kstreams::prelude::*;

pub fn count_words(builder: &StreamsBuilder, input: &str, output: &str) {
    builder
        .stream(input, Consumed::with(Ignored, Utf8))
        .flat_map(|_, line| line.split(' ').map(|word| (word.to_owned(), 1)).collect::<Vec<_>>())
        .group_by_key(Grouped::with(Utf8, Long))
        .combined()
        .count(&Store::persistent("counts", Utf8, Long))
        .merge_updates()
        .to_value_stream()
        .to(output, Produced::with(Utf8, Long));
}

/// Keeps each key's first value, and counts the later ones in its first byte.
pub fn keep_first(builder: &StreamsBuilder, input: &str, output: &str) {
    let count_visit = |mut first: Vec<u8>, _| {
        first[0] = first[0].wrapping_add(1);
        first
    };
    builder
        .stream(input, Consumed::with(Long, Bytes))
        .group_by_key(Grouped::with(Long, Bytes))
        .reduce(count_visit, &Store::persistent("first", Long, Bytes))
        .to_value_stream()
        .to(output, Produced::with(Long, Bytes));
}

/// Answers each input with its key's row.
pub fn look_up(builder: &StreamsBuilder, input: &str, table: &str, output: &str) {
    let store = Store::persistent("rows", Long, Bytes);
    let rows = builder.table(table, Consumed::with(Long, Bytes), &store);
    builder
        .stream(input, Consumed::with(Long, Bytes))
        .join_table(&rows, |_, row| row)
        .to(output, Produced::with(Long, Bytes));
}

pub fn repartition(builder: &StreamsBuilder, input: &str, output: &str) {
    builder
        .stream(input, Consumed::with(Long, Long))
        .select_key(|_, number| number % 1000)
        .repartition("by-number", Grouped::with(Long, Long))
        .to(output, Produced::with(Long, Long));
}
