package kstreams.peer;

import java.time.Duration;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.Suppressed;
import org.apache.kafka.streams.kstream.TimeWindows;

/** The windowed sum and the stream-table join, as {@code kstreams-job} has them. */
final class Operators {
  private Operators() {}

  /** Suppression keeps the record cache in use, which {@code onWindowClose} would turn off. */
  static Topology window() {
    StreamsBuilder builder = new StreamsBuilder();
    events(builder)
        .groupByKey()
        .windowedBy(TimeWindows.ofSizeAndGrace(Duration.ofSeconds(60), Duration.ofSeconds(10)))
        .reduce(Long::sum, Materialized.with(Serdes.String(), Serdes.Long()))
        .suppress(Suppressed.untilWindowCloses(Suppressed.BufferConfig.unbounded()))
        .toStream((at, sum) -> at.key() + "@" + at.window().start())
        .to(Peer.setting("ENRICHED_TOPIC"), Produced.with(Serdes.String(), Serdes.Long()));
    return builder.build();
  }

  static Topology join() {
    StreamsBuilder builder = new StreamsBuilder();
    KTable<String, String> rows =
        builder.table(
            Peer.setting("POSITION_TOPIC") + "-table",
            Consumed.with(Serdes.String(), Serdes.String()),
            Materialized.as("rows"));
    events(builder)
        .join(rows, (value, row) -> row + ":" + value)
        .to(Peer.setting("ENRICHED_TOPIC"), Produced.with(Serdes.String(), Serdes.String()));
    return builder.build();
  }

  private static KStream<String, Long> events(StreamsBuilder builder) {
    return builder.stream(
        Peer.setting("POSITION_TOPIC"), Consumed.with(Serdes.String(), Serdes.Long()));
  }
}
