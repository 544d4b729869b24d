package kstreams.conformance;

import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Aggregator;
import org.apache.kafka.streams.kstream.Branched;
import org.apache.kafka.streams.kstream.EmitStrategy;
import org.apache.kafka.streams.kstream.Initializer;
import org.apache.kafka.streams.kstream.JoinWindows;
import org.apache.kafka.streams.kstream.KGroupedStream;
import org.apache.kafka.streams.kstream.KGroupedTable;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Merger;
import org.apache.kafka.streams.kstream.Named;
import org.apache.kafka.streams.kstream.Reducer;
import org.apache.kafka.streams.kstream.SessionWindowedKStream;
import org.apache.kafka.streams.kstream.SessionWindows;
import org.apache.kafka.streams.kstream.SlidingWindows;
import org.apache.kafka.streams.kstream.TimeWindowedKStream;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.kstream.ValueJoiner;
import org.apache.kafka.streams.kstream.Windowed;
import org.apache.kafka.streams.processor.StateStore;
import org.apache.kafka.streams.state.KeyValueStore;

/** Each case as a topology on topics a and b. The conformance crate has the same in Rust. */
final class Topologies {
  static final ValueJoiner<String, String, String> PAIR =
      (left, right) -> "(" + left + "," + right + ")";
  static final Reducer<String> JOIN = (soFar, value) -> soFar + "+" + value;
  static final Reducer<String> TAKE = (soFar, value) -> soFar + "-" + value;
  static final Initializer<String> START = () -> "0";
  static final Aggregator<String, String, String> ADD =
      (key, value, soFar) -> JOIN.apply(soFar, value);
  static final Merger<String, String> MERGE =
      (key, earlier, later) -> "0".equals(earlier) ? later : earlier + "|" + later;

  private final StreamsBuilder builder;
  private final Oracle.Case test;
  private final String family;
  private final String kind;
  private final Duration size;
  private final Duration advance;
  private final Duration grace;

  Topologies(StreamsBuilder builder, Oracle.Case test) {
    this.builder = builder;
    this.test = test;
    String[] parts = test.operator().split("\\.");
    family = parts[0];
    kind = parts.length > 1 ? parts[1] : "";
    size = Duration.ofMillis(test.size());
    advance = Duration.ofMillis(test.advance());
    grace = Duration.ofMillis(test.grace());
  }

  KStream<String, String> output(List<List<Object>> effects) {
    return switch (family) {
      case "table" -> tableOperator().toStream();
      case "by_key" -> aggregate(stream("a").groupByKey()).toStream();
      case "by_value" -> aggregate(stream("a").groupBy((key, value) -> keyIn(value))).toStream();
      case "table_group" -> aggregateTable().toStream();
      case "tumbling", "hopping", "sliding" -> flatten(windowed());
      case "session" -> flatten(sessions());
      case "streams" -> streamJoin();
      case "lookup", "global" -> lookup();
      case "tables" -> tableJoin().toStream();
      case "edge" -> EdgeTopologies.build(builder, kind, effects);
      case "foreign" -> new TableTopologies(builder, test, kind).foreign().toStream();
      case "cogroup" -> new TableTopologies(builder, test, kind).cogroup();
      case "versioned" -> new TableTopologies(builder, test, kind).versioned();
      case "suppress" -> new TableTopologies(builder, test, kind).suppress();
      default -> stateless(stream("a"));
    };
  }

  private KStream<String, String> stream(String topic) {
    return builder.stream(topic);
  }

  private KTable<String, String> table(String topic) {
    return builder.table(topic, store(topic));
  }

  static Materialized<String, String, KeyValueStore<Bytes, byte[]>> store(String name) {
    return Materialized.as(name);
  }

  static String keyIn(String value) {
    return value == null || value.startsWith("k3") ? null : value.substring(0, 2);
  }

  static boolean isEven(String value) {
    return value != null && "02468".indexOf(value.charAt(value.length() - 1)) >= 0;
  }

  private KStream<String, String> stateless(KStream<String, String> a) {
    return switch (family) {
      case "filter" -> a.filter((key, value) -> isEven(value));
      case "map" -> a.map((key, value) -> KeyValue.pair(value, key));
      case "map_values" -> a.mapValues((key, value) -> PAIR.apply(key, value));
      case "select_key" -> a.selectKey((key, value) -> keyIn(value));
      case "flat_map" ->
          a.flatMap((key, value) -> List.of(KeyValue.pair(key, value), KeyValue.pair(value, key)));
      case "flat_map_values" ->
          a.flatMapValues(value -> value == null ? List.of() : List.of(value.split("\\.")));
      case "peek" -> a.peek((key, value) -> {});
      case "merge" -> a.merge(stream("b"));
      case "repartition" -> a.selectKey((key, value) -> keyIn(value)).repartition();
      case "branch" -> branch(a);
      default -> throw new IllegalArgumentException(test.operator());
    };
  }

  private static KStream<String, String> branch(KStream<String, String> a) {
    Map<String, KStream<String, String>> branches =
        a.split(Named.as("is-"))
            .branch((key, value) -> isEven(value), tagged("even"))
            .branch((key, value) -> "k0".equals(key), tagged("first"))
            .defaultBranch(tagged("rest"));
    return branches.get("is-even").merge(branches.get("is-first")).merge(branches.get("is-rest"));
  }

  private static Branched<String, String> tagged(String tag) {
    return Branched.withFunction(branch -> branch.mapValues(value -> PAIR.apply(tag, value)), tag);
  }

  private KTable<String, String> tableOperator() {
    return switch (kind) {
      case "filter" -> table("a").filter((key, value) -> isEven(value));
      case "map_values" -> table("a").mapValues((key, value) -> PAIR.apply(key, value));
      case "from_stream" -> stream("a").toTable(store("t"));
      case "from_values" -> stream("a").filter((key, value) -> value != null).toTable(store("t"));
      case "from_rekeyed" ->
          stream("a")
              .selectKey((key, value) -> key == null ? null : key.replace('2', '1'))
              .toTable(store("t"));
      default -> table("a");
    };
  }

  private static <K> KTable<K, String> text(KTable<K, Long> counts) {
    return counts.mapValues(count -> count.toString());
  }

  private KTable<String, String> aggregate(KGroupedStream<String, String> grouped) {
    return switch (kind) {
      case "count" -> text(grouped.count());
      case "reduce" -> grouped.reduce(JOIN);
      default -> grouped.aggregate(START, ADD);
    };
  }

  private KTable<String, String> aggregateTable() {
    KGroupedTable<String, String> grouped =
        table("a").groupBy((key, value) -> KeyValue.pair(keyIn(value), value));
    return switch (kind) {
      case "count" -> text(grouped.count());
      case "reduce" -> grouped.reduce(JOIN, TAKE);
      default -> grouped.aggregate(START, ADD, (key, value, soFar) -> TAKE.apply(soFar, value));
    };
  }

  /** A windowed reduce would take a null value as its result, which no Rust type stands for. */
  private KGroupedStream<String, String> groupedForWindows() {
    return stream("a").filter((key, value) -> value != null || !"reduce".equals(kind)).groupByKey();
  }

  private EmitStrategy emit() {
    return test.operator().endsWith(".final")
        ? EmitStrategy.onWindowClose()
        : EmitStrategy.onWindowUpdate();
  }

  static <V, S extends StateStore> Materialized<String, V, S> kept(Duration retention) {
    return Materialized.<String, V, S>as("windows")
        .withKeySerde(Serdes.String())
        .withRetention(retention);
  }

  private TimeWindowedKStream<String, String> windows() {
    KGroupedStream<String, String> grouped = groupedForWindows();
    TimeWindows tumbling = TimeWindows.ofSizeAndGrace(size, grace);
    return switch (family) {
      case "tumbling" -> grouped.windowedBy(tumbling);
      case "hopping" -> grouped.windowedBy(tumbling.advanceBy(advance));
      default -> grouped.windowedBy(SlidingWindows.ofTimeDifferenceAndGrace(size, grace));
    };
  }

  private KTable<Windowed<String>, String> windowed() {
    TimeWindowedKStream<String, String> windowed = windows().emitStrategy(emit());
    // With less, the in-memory store forgets windows before their final results are read.
    Duration retention = Duration.ofHours(1);
    return switch (kind) {
      case "count" -> text(windowed.count(kept(retention)));
      case "reduce" -> windowed.reduce(JOIN, kept(retention));
      default -> windowed.aggregate(START, ADD, kept(retention));
    };
  }

  private KTable<Windowed<String>, String> sessions() {
    SessionWindowedKStream<String, String> sessions =
        groupedForWindows()
            .windowedBy(SessionWindows.ofInactivityGapAndGrace(size, grace))
            .emitStrategy(emit());
    // Exactly the open sessions. Kafka Streams would merge a record into any that it retains.
    Duration retention = size.plus(grace).plusMillis(1);
    return switch (kind) {
      case "count" -> text(sessions.count(kept(retention)));
      case "reduce" -> sessions.reduce(JOIN, kept(retention));
      default -> sessions.aggregate(START, ADD, MERGE, kept(retention));
    };
  }

  static KStream<String, String> flatten(KTable<Windowed<String>, String> table) {
    return table.toStream(
        (at, value) -> at.key() + "@" + at.window().start() + "-" + at.window().end());
  }

  private KStream<String, String> streamJoin() {
    JoinWindows windows =
        JoinWindows.ofTimeDifferenceAndGrace(size.plus(advance), grace).before(size).after(advance);
    KStream<String, String> a = stream("a");
    KStream<String, String> b = stream("b");
    return switch (kind) {
      case "inner" -> a.join(b, PAIR, windows);
      case "left" -> a.leftJoin(b, PAIR, windows);
      case "outer" -> a.outerJoin(b, PAIR, windows);
      default -> a.selectKey((key, value) -> keyIn(value)).join(b, PAIR, windows);
    };
  }

  private KStream<String, String> lookup() {
    KStream<String, String> a = stream("a");
    return switch (test.operator()) {
      case "lookup.inner" -> a.join(table("b"), PAIR);
      case "lookup.left" -> a.leftJoin(table("b"), PAIR);
      case "global.inner" ->
          a.join(builder.globalTable("b", store("b")), (key, value) -> keyIn(value), PAIR);
      case "global.left" ->
          a.leftJoin(builder.globalTable("b", store("b")), (key, value) -> keyIn(value), PAIR);
      default -> a.leftJoin(text(stream("b").groupBy((key, value) -> keyIn(value)).count()), PAIR);
    };
  }

  private KTable<String, String> tableJoin() {
    KTable<String, String> a = table("a");
    KTable<String, String> b = table("b");
    return switch (kind) {
      case "inner" -> a.join(b, PAIR);
      case "left" -> a.leftJoin(b, PAIR);
      case "outer" -> a.outerJoin(b, PAIR);
      default ->
          text(
              a.filter((key, value) -> isEven(value))
                  .outerJoin(b, PAIR)
                  .groupBy((key, value) -> KeyValue.pair(value.substring(0, 3), value))
                  .count());
    };
  }
}
