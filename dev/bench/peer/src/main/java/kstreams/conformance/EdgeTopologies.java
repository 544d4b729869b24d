package kstreams.conformance;

import static kstreams.conformance.Topologies.PAIR;
import static kstreams.conformance.Topologies.isEven;
import static kstreams.conformance.Topologies.keyIn;

import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.regex.Pattern;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.processor.api.ContextualFixedKeyProcessor;
import org.apache.kafka.streams.processor.api.ContextualProcessor;
import org.apache.kafka.streams.processor.api.FixedKeyRecord;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.StoreBuilder;
import org.apache.kafka.streams.state.Stores;

/** The cases for sources, sinks and processors. */
final class EdgeTopologies {
  /** The topics that a case may write to. */
  static final List<String> OUTPUTS = List.of("out", "out-even", "out-odd");

  private static final String STORE = "rows";

  private EdgeTopologies() {}

  /** What the case sends to out. A foreach reports to {@code effects}. */
  @SuppressWarnings("removal") // The one method that a partitioner must have is deprecated.
  static KStream<String, String> build(
      StreamsBuilder builder, String kind, List<List<Object>> effects) {
    if ("list".equals(kind)) {
      return builder.stream(List.of("a", "b"));
    }
    if ("pattern".equals(kind)) {
      return builder.stream(Pattern.compile("[abt]"));
    }
    KStream<String, String> a = builder.stream("a");
    switch (kind) {
      case "chosen" -> a.to((key, value, context) -> OUTPUTS.get(isEven(value) ? 1 : 2));
      case "partitioner" ->
          a.to(
              OUTPUTS.get(1),
              Produced.streamPartitioner((topic, key, value, count) -> partitions(key)));
      case "foreach" -> a.foreach((key, value) -> effects.add(Arrays.asList(key, value, -1)));
      case "process_values" -> {
        builder.addStateStore(store());
        return a.filter((key, value) -> key != null && value != null)
            .processValues(WithLast::new, STORE);
      }
      default -> {
        builder.addGlobalStore(
            store().withLoggingDisabled(),
            "b",
            Consumed.with(Serdes.String(), Serdes.String()),
            ByValue::new);
        return a.filter((key, value) -> value != null).processValues(WithGlobal::new);
      }
    }
    return a;
  }

  private static Optional<Set<Integer>> partitions(String key) {
    if ("k0".equals(key)) {
      return Optional.of(Set.of());
    }
    return "k1".equals(key) ? Optional.of(Set.of(0)) : Optional.empty();
  }

  private static StoreBuilder<KeyValueStore<String, String>> store() {
    return Stores.keyValueStoreBuilder(
        Stores.inMemoryKeyValueStore(STORE), Serdes.String(), Serdes.String());
  }

  private static final class WithLast extends ContextualFixedKeyProcessor<String, String, String> {
    @Override
    public void process(FixedKeyRecord<String, String> record) {
      KeyValueStore<String, String> last = context().getStateStore(STORE);
      String both = PAIR.apply(last.get(record.key()), record.value());
      last.put(record.key(), record.value());
      context().forward(record.withValue(both).withTimestamp(record.timestamp() + 1));
    }
  }

  private static final class ByValue extends ContextualProcessor<String, String, Void, Void> {
    @Override
    public void process(Record<String, String> record) {
      KeyValueStore<String, String> rows = context().getStateStore(STORE);
      String key = keyIn(record.value());
      if (key != null) {
        rows.put(key, PAIR.apply(record.key(), record.value()));
      }
    }
  }

  private static final class WithGlobal
      extends ContextualFixedKeyProcessor<String, String, String> {
    @Override
    public void process(FixedKeyRecord<String, String> record) {
      KeyValueStore<String, String> rows = context().getStateStore(STORE);
      String row = record.key() == null ? null : rows.get(record.key());
      context().forward(record.withValue(PAIR.apply(record.value(), row)));
    }
  }
}
