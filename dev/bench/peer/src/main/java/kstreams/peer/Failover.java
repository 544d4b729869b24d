package kstreams.peer;

import static kstreams.wire.Harness.setting;

import java.util.Properties;
import org.apache.kafka.clients.consumer.ConsumerConfig;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.CloseOptions;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Produced;

/** The job of the failover suite, with the settings that move tasks soonest. */
final class Failover {
  private Failover() {}

  /** Counts by key. Each result ends in the digit of the instance that made it. */
  static void count(StreamsBuilder builder, String input, String output) {
    long instance = Long.parseLong(setting("INSTANCE"));
    builder.stream(input, Consumed.with(Serdes.Long(), Serdes.ByteArray()))
        .groupByKey()
        .count()
        .toStream()
        .mapValues(count -> count * 10 + instance)
        .to(output, Produced.with(Serdes.Long(), Serdes.Long()));
  }

  static void tune(Properties config) {
    config.put(StreamsConfig.NUM_STANDBY_REPLICAS_CONFIG, 1);
    config.put(StreamsConfig.MAX_WARMUP_REPLICAS_CONFIG, 6);
    // The least that it allows.
    config.put(StreamsConfig.PROBING_REBALANCE_INTERVAL_MS_CONFIG, 60_000L);
    // As in kstreams.
    config.put(StreamsConfig.mainConsumerPrefix(ConsumerConfig.SESSION_TIMEOUT_MS_CONFIG), 10_000);
    config.put(StreamsConfig.mainConsumerPrefix(ConsumerConfig.HEARTBEAT_INTERVAL_MS_CONFIG), 200);
    config.put(StreamsConfig.restoreConsumerPrefix(ConsumerConfig.MAX_POLL_RECORDS_CONFIG), 20_000);
  }

  /** By default it would keep its tasks until its session ends. */
  static void leave(KafkaStreams streams) {
    streams.close(
        CloseOptions.groupMembershipOperation(CloseOptions.GroupMembershipOperation.LEAVE_GROUP));
  }
}
