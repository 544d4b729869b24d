package kstreams.peer;

import java.util.Arrays;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.Repartitioned;

/** The jobs beside Nexmark, as {@code kstreams-job} has them. */
final class Plain {
  private static final Serde<Long> LONG = Serdes.Long();
  private static final Serde<byte[]> BYTES = Serdes.ByteArray();
  private static final Serde<String> TEXT = Serdes.String();

  private Plain() {}

  static void countWords(StreamsBuilder builder, String input, String output) {
    byte[] nothing = {};
    builder.stream(input, Consumed.with(BYTES, TEXT))
        .flatMapValues(line -> Arrays.asList(line.split(" ")))
        .map((key, word) -> KeyValue.pair(word, nothing))
        .groupByKey(Grouped.with(TEXT, BYTES))
        .count()
        .toStream()
        .to(output, Produced.with(TEXT, LONG));
  }

  static void keepFirst(StreamsBuilder builder, String input, String output) {
    builder.stream(input, Consumed.with(LONG, BYTES))
        .groupByKey()
        .reduce(
            (first, later) -> {
              first[0]++;
              return first;
            })
        .toStream()
        .to(output, Produced.with(LONG, BYTES));
  }

  static void lookUp(StreamsBuilder builder, String input, String table, String output) {
    builder.stream(input, Consumed.with(LONG, BYTES))
        .join(
            builder.table(table, Consumed.with(LONG, BYTES), Materialized.as("rows")),
            (question, row) -> row)
        .to(output, Produced.with(LONG, BYTES));
  }

  static void repartition(StreamsBuilder builder, String input, String output) {
    builder.stream(input, Consumed.with(LONG, LONG))
        .selectKey((key, number) -> number % 1000)
        .repartition(Repartitioned.with(LONG, LONG))
        .to(output, Produced.with(LONG, LONG));
  }
}
