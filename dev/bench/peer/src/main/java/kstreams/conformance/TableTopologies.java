package kstreams.conformance;

import static kstreams.conformance.Topologies.ADD;
import static kstreams.conformance.Topologies.JOIN;
import static kstreams.conformance.Topologies.MERGE;
import static kstreams.conformance.Topologies.PAIR;
import static kstreams.conformance.Topologies.START;
import static kstreams.conformance.Topologies.TAKE;
import static kstreams.conformance.Topologies.flatten;
import static kstreams.conformance.Topologies.isEven;
import static kstreams.conformance.Topologies.kept;
import static kstreams.conformance.Topologies.keyIn;
import static kstreams.conformance.Topologies.store;

import java.time.Duration;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.CogroupedKStream;
import org.apache.kafka.streams.kstream.Joined;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.SessionWindows;
import org.apache.kafka.streams.kstream.SlidingWindows;
import org.apache.kafka.streams.kstream.Suppressed;
import org.apache.kafka.streams.kstream.Suppressed.BufferConfig;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.processor.api.ContextualProcessor;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;
import org.apache.kafka.streams.state.VersionedBytesStoreSupplier;
import org.apache.kafka.streams.state.VersionedKeyValueStore;
import org.apache.kafka.streams.state.VersionedRecord;

/** The cases for foreign keys, cogroups, versions and suppression. */
final class TableTopologies {
  private final StreamsBuilder builder;
  private final Oracle.Case test;
  private final String kind;
  private final Duration size;
  private final Duration grace;

  TableTopologies(StreamsBuilder builder, Oracle.Case test, String kind) {
    this.builder = builder;
    this.test = test;
    this.kind = kind;
    size = Duration.ofMillis(test.size());
    grace = Duration.ofMillis(test.grace());
  }

  private KStream<String, String> stream(String topic) {
    return builder.<String, String>stream(topic).filter((key, value) -> value != null);
  }

  private KTable<String, String> table(String topic) {
    return builder.table(topic, store(topic));
  }

  private static KTable<String, String> regrouped(KTable<String, String> table) {
    return table
        .groupBy((key, value) -> KeyValue.pair("all", value))
        .aggregate(START, ADD, (key, value, soFar) -> TAKE.apply(soFar, value));
  }

  private KTable<String, String> rightTable() {
    return switch (kind) {
      case "versioned" -> versionedTable("b");
      case "filtered" -> table("b").filter((key, value) -> isEven(value));
      default -> table("b");
    };
  }

  KTable<String, String> foreign() {
    KTable<String, String> a = "versioned".equals(kind) ? versionedTable("a") : table("a");
    KTable<String, String> b = "self".equals(kind) ? a : rightTable();
    return switch (kind) {
      case "left", "versioned" -> a.leftJoin(b, value -> keyIn(value), PAIR, store("results"));
      case "regrouped" -> regrouped(a.join(b, value -> keyIn(value), PAIR, store("results")));
      default -> a.join(b, value -> keyIn(value), PAIR, store("results"));
    };
  }

  KStream<String, String> cogroup() {
    KStream<String, String> a = stream("a");
    KStream<String, String> b = stream("b");
    CogroupedKStream<String, String> both =
        a.groupByKey()
            .cogroup(ADD)
            .cogroup(
                "rekeyed".equals(kind) ? b.groupBy((key, value) -> keyIn(value)) : b.groupByKey(),
                (key, value, soFar) -> soFar + "*" + value);
    TimeWindows tumbling = TimeWindows.ofSizeAndGrace(size, grace);
    Duration hour = Duration.ofHours(1);
    return switch (kind) {
      case "tumbling" -> flatten(both.windowedBy(tumbling).aggregate(START, kept(hour)));
      case "hopping" ->
          flatten(
              both.windowedBy(tumbling.advanceBy(Duration.ofMillis(test.advance())))
                  .aggregate(START, kept(hour)));
      case "sliding" ->
          flatten(
              both.windowedBy(SlidingWindows.ofTimeDifferenceAndGrace(size, grace))
                  .aggregate(START, kept(hour)));
      case "session" ->
          flatten(
              both.windowedBy(SessionWindows.ofInactivityGapAndGrace(size, grace))
                  .aggregate(START, MERGE, kept(size.plus(grace).plusMillis(1))));
      default -> both.aggregate(START).toStream();
    };
  }

  private VersionedBytesStoreSupplier history(String name) {
    return Stores.persistentVersionedKeyValueStore(name, Duration.ofMillis(test.history()));
  }

  private Materialized<String, String, KeyValueStore<Bytes, byte[]>> versions(String name) {
    return Materialized.as(history(name));
  }

  private KTable<String, String> versionedTable(String topic) {
    return builder.table(topic, versions(topic));
  }

  KStream<String, String> versioned() {
    Joined<String, String, String> waiting =
        Joined.with(Serdes.String(), Serdes.String(), Serdes.String(), "wait", grace);
    return switch (kind) {
      case "table" -> versionedTable("a").toStream();
      case "from_stream" -> builder.<String, String>stream("a").toTable(versions("t")).toStream();
      case "filter" -> versionedTable("a").filter((key, value) -> isEven(value)).toStream();
      case "regrouped" -> regrouped(versionedTable("a")).toStream();
      case "join" -> versionedTable("a").outerJoin(versionedTable("b"), PAIR).toStream();
      case "lookup" -> stream("a").join(versionedTable("b"), PAIR);
      case "left_lookup" ->
          stream("a")
              .leftJoin(
                  versionedTable("b").mapValues((key, value) -> PAIR.apply(key, value)), PAIR);
      case "grace" -> stream("a").join(versionedTable("b"), PAIR, waiting);
      case "left_grace" -> stream("a").leftJoin(versionedTable("b"), PAIR, waiting);
      default ->
          builder
              .addStateStore(
                  Stores.versionedKeyValueStoreBuilder(
                      history("t"), Serdes.String(), Serdes.String()))
              .<String, String>stream("a")
              .filter((key, value) -> key != null)
              .process(Exercise::new, "t");
    };
  }

  /** Writes each record, and tells what the write and two reads give. */
  private final class Exercise extends ContextualProcessor<String, String, String, String> {
    @Override
    public void process(Record<String, String> record) {
      VersionedKeyValueStore<String, String> store = context().getStateStore("t");
      String key = record.key();
      long time = record.timestamp();
      String written =
          record.value() == null
              ? show(store.delete(key, time))
              : showPut(store.put(key, record.value(), time));
      String earlier = show(store.get(key, Math.max(time - test.size(), 0)));
      context().forward(record.withValue(written + " " + show(store.get(key)) + " " + earlier));
    }
  }

  private static String show(VersionedRecord<String> version) {
    return version == null ? "null" : version.value() + "@" + version.timestamp();
  }

  private static String showPut(long code) {
    if (code == VersionedKeyValueStore.PUT_RETURN_CODE_NOT_PUT) {
      return "refused";
    }
    return code == VersionedKeyValueStore.PUT_RETURN_CODE_VALID_TO_UNDEFINED
        ? "latest"
        : Long.toString(code);
  }

  private <K> KTable<K, String> calm(KTable<K, String> table) {
    BufferConfig<?> buffer =
        "bounded".equals(kind)
            ? BufferConfig.maxRecords(1 + test.size() % 2).emitEarlyWhenFull()
            : BufferConfig.unbounded();
    return table.suppress(Suppressed.untilTimeLimit(grace, buffer));
  }

  KStream<String, String> suppress() {
    return switch (kind) {
      case "aggregate" -> calm(stream("a").groupByKey().reduce(JOIN)).toStream();
      case "lookup" -> stream("a").leftJoin(calm(table("b")), PAIR);
      case "join" -> table("a").leftJoin(calm(table("b")), PAIR).toStream();
      case "tumbling" ->
          flatten(
              calm(
                  stream("a")
                      .groupByKey()
                      .windowedBy(TimeWindows.ofSizeAndGrace(size, size))
                      .reduce(JOIN, kept(Duration.ofHours(1)))));
      default -> calm(table("a")).toStream();
    };
  }
}
