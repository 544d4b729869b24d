package kstreams.conformance;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.TestOutputTopic;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.TopologyConfig;
import org.apache.kafka.streams.TopologyTestDriver;
import org.apache.kafka.streams.state.BuiltInDslStoreSuppliers;
import org.apache.kafka.streams.test.TestRecord;

/** Answers each line of JSON, a case, with what Kafka Streams makes of it. */
public final class Oracle {
  record Input(String topic, String key, String value, long time) {}

  record Case(
      String operator, long size, long advance, long grace, long history, List<Input> inputs) {}

  record Outcome(String description, List<List<List<Object>>> steps) {}

  private Oracle() {}

  /** Runs until standard input ends. */
  public static void main(String[] args) throws IOException {
    ObjectMapper json = new ObjectMapper();
    BufferedReader in =
        new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line = in.readLine(); line != null; line = in.readLine()) {
      System.out.println(json.writeValueAsString(run(json.readValue(line, Case.class))));
    }
  }

  private static Properties settings(Case test) {
    Properties settings = new Properties();
    settings.put(
        StreamsConfig.APPLICATION_ID_CONFIG, "conformance-" + ProcessHandle.current().pid());
    settings.put(StreamsConfig.BOOTSTRAP_SERVERS_CONFIG, "127.0.0.1:1");
    settings.put(StreamsConfig.DEFAULT_KEY_SERDE_CLASS_CONFIG, Serdes.StringSerde.class);
    settings.put(StreamsConfig.DEFAULT_VALUE_SERDE_CLASS_CONFIG, Serdes.StringSerde.class);
    // In memory is quicker, but there sessions expire before their final results are read.
    if (!test.operator().matches("session.*final")) {
      settings.put(
          StreamsConfig.DSL_STORE_SUPPLIERS_CLASS_CONFIG,
          BuiltInDslStoreSuppliers.InMemoryDslStoreSuppliers.class);
    }
    // Every update, and closed windows at once instead of once a second.
    settings.put(StreamsConfig.STATESTORE_CACHE_MAX_BYTES_CONFIG, 0);
    settings.put(StreamsConfig.InternalConfig.EMIT_INTERVAL_MS_KSTREAMS_WINDOWED_AGGREGATION, 0L);
    settings.put(
        StreamsConfig.InternalConfig.EMIT_INTERVAL_MS_KSTREAMS_OUTER_JOIN_SPURIOUS_RESULTS_FIX, 0L);
    return settings;
  }

  private static Outcome run(Case test) {
    Properties settings = settings(test);
    StreamsBuilder builder = new StreamsBuilder(new TopologyConfig(new StreamsConfig(settings)));
    List<List<Object>> step = new ArrayList<>();
    new Topologies(builder, test).output(step).to("out");
    Topology topology = builder.build();
    List<List<List<Object>>> steps = new ArrayList<>();
    try (TopologyTestDriver driver = new TopologyTestDriver(topology, settings)) {
      for (Input input : test.inputs()) {
        driver
            .createInputTopic(input.topic(), new StringSerializer(), new StringSerializer())
            .pipeInput(input.key(), input.value(), input.time());
        for (String topic : EdgeTopologies.OUTPUTS) {
          TestOutputTopic<String, String> out =
              driver.createOutputTopic(topic, new StringDeserializer(), new StringDeserializer());
          for (TestRecord<String, String> record : out.readRecordsToList()) {
            String key = "out".equals(topic) ? record.key() : topic + " " + record.key();
            step.add(Arrays.asList(key, record.value(), record.timestamp()));
          }
        }
        steps.add(List.copyOf(step));
        step.clear();
      }
    }
    return new Outcome(topology.describe().toString(), steps);
  }
}
