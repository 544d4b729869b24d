package kstreams.peer;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import org.apache.avro.Schema;
import org.apache.avro.io.BinaryEncoder;
import org.apache.avro.io.DatumWriter;
import org.apache.avro.io.EncoderFactory;
import org.apache.avro.specific.SpecificData;
import org.apache.avro.specific.SpecificDatumWriter;
import org.apache.avro.specific.SpecificRecordBase;

/** Encodes Avro in the Confluent frame with generated code and reused buffers. For one thread. */
final class FrameWriter<T extends SpecificRecordBase> {
  private final byte[] header;
  private final DatumWriter<T> writer;
  private final ByteArrayOutputStream buffer = new ByteArrayOutputStream();
  private final BinaryEncoder encoder = EncoderFactory.get().binaryEncoder(buffer, null);

  FrameWriter(Registry registry, String topic, Schema schema) {
    int id = registry.register(topic + "-value", schema);
    header = ByteBuffer.allocate(5).put((byte) 0).putInt(id).array();
    SpecificData model = new SpecificData();
    model.setCustomCoders(true);
    writer = new SpecificDatumWriter<>(schema, model);
  }

  byte[] write(T record) {
    try {
      buffer.reset();
      encoder.writeFixed(header);
      writer.write(record, encoder);
      encoder.flush();
      return buffer.toByteArray();
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
