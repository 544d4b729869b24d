package kstreams.peer;

import static kstreams.wire.Harness.setting;

import java.io.IOException;
import java.util.Properties;
import kstreams.wire.Harness;
import org.apache.kafka.clients.consumer.ConsumerConfig;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.TopologyConfig;
import org.apache.kafka.streams.state.BuiltInDslStoreSuppliers.InMemoryDslStoreSuppliers;

/** Runs one job on Kafka Streams, set up from the same variables as {@code rtd-stream}. */
public final class Peer {
  private Peer() {}

  /** Runs the job that the only argument names, until SIGTERM. */
  public static void main(String[] args) throws Exception {
    Harness.stopOnSignal(
        Harness.start((id, output, isMeasured) -> start(args[0], id, output, isMeasured)));
  }

  private static Harness.Ending start(String job, String id, String output, boolean isMeasured)
      throws IOException {
    Properties config = configuration(job, id);
    KafkaStreams streams = new KafkaStreams(topology(job, output, config), config);
    streams.setStateListener(
        (state, previous) -> {
          if (state == KafkaStreams.State.ERROR) {
            Runtime.getRuntime().halt(1);
          } else if (state == KafkaStreams.State.RUNNING && isMeasured) {
            Harness.announce();
          }
        });
    streams.start();
    return job.equals("failover") ? () -> Failover.leave(streams) : streams::close;
  }

  private static Topology topology(String job, String output, Properties config)
      throws IOException {
    StreamsBuilder builder = new StreamsBuilder(new TopologyConfig(new StreamsConfig(config)));
    String input = setting("POSITION_TOPIC");
    switch (job) {
      case "enrich" -> {
        return Enricher.topology(new Registry(setting("SCHEMA_REGISTRY_URL")));
      }
      case "words" -> Plain.countWords(builder, input, output);
      case "state" -> Plain.keepFirst(builder, input, output);
      case "restore" -> Plain.lookUp(builder, input, setting("TABLE_TOPIC"), output);
      case "failover" -> Failover.count(builder, input, output);
      case "latency" -> Plain.repartition(builder, input, output);
      default -> new Nexmark(builder, input, output).add(job);
    }
    return builder.build(config);
  }

  private static Properties configuration(String job, String id) {
    Properties config = new Properties();
    config.put(StreamsConfig.BOOTSTRAP_SERVERS_CONFIG, setting("BOOTSTRAP_SERVERS"));
    config.put(StreamsConfig.APPLICATION_ID_CONFIG, id);
    config.put(StreamsConfig.STATE_DIR_CONFIG, setting("STATE_DIR"));
    config.put(StreamsConfig.NUM_STREAM_THREADS_CONFIG, setting("NUM_STREAM_THREADS"));
    config.put(StreamsConfig.COMMIT_INTERVAL_MS_CONFIG, setting("COMMIT_INTERVAL_MS"));
    config.put(StreamsConfig.PROCESSING_GUARANTEE_CONFIG, StreamsConfig.EXACTLY_ONCE_V2);
    config.put(StreamsConfig.ENABLE_METRICS_PUSH_CONFIG, false);
    // The default, 10 MiB, would evict with 100,000 keys.
    config.put(StreamsConfig.STATESTORE_CACHE_MAX_BYTES_CONFIG, 64L << 20);
    Harness.CONSUMER.forEach((name, value) -> config.put("consumer." + name, value));
    Harness.PRODUCER.forEach((name, value) -> config.put("producer." + name, value));
    if (System.getenv("FAST_RESTART") != null) {
      // Without these, a killed instance waits out its session and then rebuilds all of its state.
      config.put(ConsumerConfig.GROUP_INSTANCE_ID_CONFIG, "peer");
      config.put(StreamsConfig.TRANSACTIONAL_STATE_STORES_CONFIG, true);
    }
    tune(job, config);
    config.putAll(Harness.overrides());
    return config;
  }

  private static void tune(String job, Properties config) {
    switch (job) {
      case "state" -> {
        long budget = Long.parseLong(setting("STATE_BUDGET_BYTES"));
        config.put(StreamsConfig.STATESTORE_CACHE_MAX_BYTES_CONFIG, budget / 2);
        config.put(StreamsConfig.ROCKSDB_CONFIG_SETTER_CLASS_CONFIG, BoundedRocksDb.class);
      }
      case "restore" -> {
        // The table's topic is then its changelog, so no run has to write one first.
        config.put(StreamsConfig.TOPOLOGY_OPTIMIZATION_CONFIG, StreamsConfig.OPTIMIZE);
        config.put("restore.consumer.max.poll.records", 20_000);
      }
      case "failover" -> Failover.tune(config);
      case "latency" -> {
        config.put(StreamsConfig.POLL_MS_CONFIG, 1);
        config.put("producer.linger.ms", 1);
        config.put("producer.retry.backoff.ms", 1);
      }
      case "q3", "q4", "q5", "q6", "q7", "q8", "words" -> {
        config.put(StreamsConfig.DSL_STORE_SUPPLIERS_CLASS_CONFIG, InMemoryDslStoreSuppliers.class);
        // With a long grace, a join need not wait to take its sides in order.
        config.put(StreamsConfig.MAX_TASK_IDLE_MS_CONFIG, StreamsConfig.MAX_TASK_IDLE_MS_DISABLED);
      }
      default -> {}
    }
  }
}
