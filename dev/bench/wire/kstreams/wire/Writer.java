package kstreams.wire;

import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;

/** Writes what {@link Reader} reads, into a reused buffer. For one thread. */
public final class Writer {
  private static final int LONGEST_NUMBER = 10;

  private byte[] buffer = new byte[256];
  private int at;

  /** Adds an {@code i64}. */
  public Writer number(long value) {
    unsigned((value << 1) ^ (value >> 63));
    return this;
  }

  /** Adds a number as Kafka's own serde for longs has it. */
  public Writer bigEndian(long value) {
    reserve(Long.BYTES);
    ByteBuffer.wrap(buffer).putLong(at, value);
    at += Long.BYTES;
    return this;
  }

  /** Adds a string. */
  public Writer text(String value) {
    byte[] bytes = value.getBytes(StandardCharsets.UTF_8);
    unsigned(bytes.length);
    reserve(bytes.length);
    System.arraycopy(bytes, 0, buffer, at, bytes.length);
    at += bytes.length;
    return this;
  }

  /** Returns what was added, and starts afresh. */
  public byte[] take() {
    byte[] bytes = Arrays.copyOf(buffer, at);
    at = 0;
    return bytes;
  }

  private void unsigned(long value) {
    reserve(LONGEST_NUMBER);
    for (; (value & ~0x7fL) != 0; value >>>= 7) {
      buffer[at++] = (byte) (value | 0x80);
    }
    buffer[at++] = (byte) value;
  }

  private void reserve(int bytes) {
    if (at + bytes > buffer.length) {
      buffer = Arrays.copyOf(buffer, 2 * (at + bytes));
    }
  }
}
