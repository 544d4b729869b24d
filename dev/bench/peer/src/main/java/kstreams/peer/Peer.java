package kstreams.peer;

import java.io.IOException;
import java.util.Properties;
import org.apache.kafka.clients.consumer.ConsumerConfig;
import org.apache.kafka.clients.producer.ProducerConfig;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.Topology;

/** Runs one job on Kafka Streams, set up from the same variables as {@code rtd-stream}. */
public final class Peer {
  private Peer() {}

  /** Runs the job that the only argument names, until SIGTERM. */
  public static void main(String[] args) throws IOException {
    KafkaStreams streams = new KafkaStreams(topology(String.join(" ", args)), configuration());
    streams.setStateListener(
        (state, previous) -> {
          if (state == KafkaStreams.State.ERROR) {
            Runtime.getRuntime().halt(1);
          }
        });
    Runtime.getRuntime().addShutdownHook(new Thread(() -> stop(streams)));
    streams.start();
  }

  static String setting(String name) {
    String value = System.getenv(name);
    if (value == null || value.isEmpty()) {
      throw new IllegalArgumentException(name + " is not set");
    }
    return value;
  }

  /** Without the halt, the JVM would report a clean stop by SIGTERM as a failure. */
  private static void stop(KafkaStreams streams) {
    streams.close();
    Runtime.getRuntime().halt(0);
  }

  private static Topology topology(String job) throws IOException {
    Registry registry = new Registry(setting("SCHEMA_REGISTRY_URL"));
    return switch (job) {
      case "enrich" -> Enricher.topology(registry);
      default -> throw new IllegalArgumentException("unknown job: " + job);
    };
  }

  private static Properties configuration() {
    Properties config = new Properties();
    config.put(StreamsConfig.BOOTSTRAP_SERVERS_CONFIG, setting("BOOTSTRAP_SERVERS"));
    config.put(StreamsConfig.APPLICATION_ID_CONFIG, setting("APPLICATION_ID"));
    config.put(StreamsConfig.STATE_DIR_CONFIG, setting("STATE_DIR"));
    config.put(StreamsConfig.NUM_STREAM_THREADS_CONFIG, setting("NUM_STREAM_THREADS"));
    config.put(StreamsConfig.COMMIT_INTERVAL_MS_CONFIG, setting("COMMIT_INTERVAL_MS"));
    config.put(StreamsConfig.PROCESSING_GUARANTEE_CONFIG, StreamsConfig.EXACTLY_ONCE_V2);
    // The default, 10 MiB, would evict with 100,000 vehicles.
    config.put(StreamsConfig.STATESTORE_CACHE_MAX_BYTES_CONFIG, 64L << 20);
    config.put(StreamsConfig.producerPrefix(ProducerConfig.COMPRESSION_TYPE_CONFIG), "lz4");
    // The default, 16 KiB, would cost many more requests than librdkafka's batches do.
    config.put(StreamsConfig.producerPrefix(ProducerConfig.BATCH_SIZE_CONFIG), 256 << 10);
    if (System.getenv("FAST_RESTART") != null) {
      // Without these, a killed instance waits out its session and then rebuilds all of its state.
      config.put(ConsumerConfig.GROUP_INSTANCE_ID_CONFIG, "peer");
      config.put(StreamsConfig.TRANSACTIONAL_STATE_STORES_CONFIG, true);
    }
    return config;
  }
}
