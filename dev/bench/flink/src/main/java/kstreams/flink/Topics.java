package kstreams.flink;

import static kstreams.wire.Harness.setting;

import java.io.Serializable;
import java.nio.ByteBuffer;
import kstreams.wire.Harness;
import kstreams.wire.Writer;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.serialization.AbstractDeserializationSchema;
import org.apache.flink.api.common.serialization.SerializationSchema;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.connector.base.DeliveryGuarantee;
import org.apache.flink.connector.kafka.sink.KafkaRecordSerializationSchema;
import org.apache.flink.connector.kafka.sink.KafkaSink;
import org.apache.flink.connector.kafka.sink.TransactionNamingStrategy;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.enumerator.initializer.OffsetsInitializer;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.kafka.clients.consumer.OffsetResetStrategy;

/** A job's input and output, exactly once. */
record Topics(String id, String output) {
  /** From a record's value. */
  interface Decode<T> extends Serializable {
    T from(byte[] bytes);
  }

  /** To a record's value. */
  interface Encode<T> extends Serializable {
    void write(T value, Writer out);
  }

  // The connector takes no other way to name the fallback than Kafka's deprecated enum.
  @SuppressWarnings("deprecation")
  <T> DataStream<T> read(
      StreamExecutionEnvironment flink,
      TypeInformation<T> type,
      Decode<T> decode,
      WatermarkStrategy<T> watermarks) {
    var source =
        KafkaSource.<T>builder()
            .setBootstrapServers(setting("BOOTSTRAP_SERVERS"))
            .setTopics(setting("POSITION_TOPIC"))
            .setGroupId(id)
            .setStartingOffsets(OffsetsInitializer.committedOffsets(OffsetResetStrategy.EARLIEST))
            .setValueOnlyDeserializer(new Decoder<>(type, decode))
            .setProperty("isolation.level", "read_committed")
            .setProperty("max.poll.records", "5000")
            .setProperty("register.consumer.metrics", "false");
    Harness.CONSUMER.forEach(source::setProperty);
    return flink.fromSource(source.build(), watermarks, "input");
  }

  /** With a null {@code key}, the records have none. */
  <T> void write(DataStream<T> results, SerializationSchema<T> key, Encode<T> value) {
    var records = KafkaRecordSerializationSchema.<T>builder().setTopic(output);
    if (key != null) {
      records.setKeySerializationSchema(key);
    }
    var sink =
        KafkaSink.<T>builder()
            .setBootstrapServers(setting("BOOTSTRAP_SERVERS"))
            .setRecordSerializer(records.setValueSerializationSchema(new Encoder<>(value)).build())
            .setDeliveryGuarantee(DeliveryGuarantee.EXACTLY_ONCE)
            .setTransactionalIdPrefix(id)
            // The default makes a new transactional id for every checkpoint.
            .setTransactionNamingStrategy(TransactionNamingStrategy.POOLING)
            .setProperty("transaction.timeout.ms", "60000")
            .setProperty("register.producer.metrics", "false");
    Harness.PRODUCER.forEach(sink::setProperty);
    results.sinkTo(sink.build());
  }

  static byte[] bigEndian(long number) {
    return ByteBuffer.allocate(Long.BYTES).putLong(number).array();
  }

  private static final class Encoder<T> implements SerializationSchema<T> {
    private static final long serialVersionUID = 1;
    private final Encode<T> encode;
    private transient Writer out;

    Encoder(Encode<T> encode) {
      this.encode = encode;
    }

    @Override
    public void open(InitializationContext context) {
      out = new Writer();
    }

    @Override
    public byte[] serialize(T value) {
      encode.write(value, out);
      return out.take();
    }
  }

  private static final class Decoder<T> extends AbstractDeserializationSchema<T> {
    private static final long serialVersionUID = 1;
    private final Decode<T> decode;

    Decoder(TypeInformation<T> type, Decode<T> decode) {
      super(type);
      this.decode = decode;
    }

    @Override
    public T deserialize(byte[] bytes) {
      // Flink's last offsets reach the group up to 10 s after its results.
      Harness.countRecord();
      return decode.from(bytes);
    }
  }
}
