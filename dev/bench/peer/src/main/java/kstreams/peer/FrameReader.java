package kstreams.peer;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.HashMap;
import java.util.Map;
import org.apache.avro.io.BinaryDecoder;
import org.apache.avro.io.DatumReader;
import org.apache.avro.io.DecoderFactory;
import org.apache.avro.specific.SpecificData;
import org.apache.avro.specific.SpecificDatumReader;
import org.apache.avro.specific.SpecificRecordBase;

/** Decodes Avro in the Confluent frame into one reused record. For one thread. */
final class FrameReader<T extends SpecificRecordBase> {
  private static final int HEADER_BYTES = 5;

  private final Registry registry;
  private final SpecificData model = new SpecificData();
  private final Map<Integer, DatumReader<T>> readers = new HashMap<>();
  private final T record;
  private BinaryDecoder decoder;

  FrameReader(Registry registry, T record) {
    this.registry = registry;
    this.record = record;
    model.setFastReaderEnabled(true);
  }

  /** The result is overwritten by the next call. */
  T read(byte[] frame) throws IOException {
    if (frame == null || frame.length < HEADER_BYTES || frame[0] != 0) {
      throw new IOException("not a schema registry frame");
    }
    int id = ByteBuffer.wrap(frame).getInt(1);
    DatumReader<T> reader = readers.get(id);
    if (reader == null) {
      reader = new SpecificDatumReader<>(registry.schema(id), record.getSchema(), model);
      readers.put(id, reader);
    }
    int length = frame.length - HEADER_BYTES;
    decoder = DecoderFactory.get().binaryDecoder(frame, HEADER_BYTES, length, decoder);
    return reader.read(record, decoder);
  }
}
