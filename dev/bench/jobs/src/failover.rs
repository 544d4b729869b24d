//! The job of the failover suite. Kafka Streams has it in the class `Failover`.

use kstreams::prelude::*;

/// Counts by key. Each result ends in the digit of the instance that made it.
pub fn count(builder: &StreamsBuilder, input: &str, output: &str, instance: i64) {
    builder
        .stream(input, Consumed::with(Long, Bytes))
        .group_by_key(Grouped::with(Long, Bytes))
        .count(&Store::persistent("counts", Long, Long))
        .to_value_stream()
        .map_values(move |_, count| count * 10 + instance)
        .to(output, Produced::with(Long, Long));
}
