package kstreams.wire;

import java.nio.charset.StandardCharsets;

/** Reads postcard: variable-length numbers, and UTF-8 text behind its length. */
public final class Reader {
  private final byte[] bytes;
  private int at;

  /** Starts at the first byte. */
  public Reader(byte[] bytes) {
    this.bytes = bytes;
  }

  /** Whether every byte has been read. */
  public boolean isDone() {
    return at == bytes.length;
  }

  /** A length, or the index of a variant. */
  public long unsigned() {
    long value = 0;
    for (int shift = 0; ; shift += 7) {
      byte next = bytes[at++];
      value |= (long) (next & 0x7f) << shift;
      if (next >= 0) {
        return value;
      }
    }
  }

  /** An {@code i64}. */
  public long number() {
    long zigzag = unsigned();
    return (zigzag >>> 1) ^ -(zigzag & 1);
  }

  /** A string. */
  public String text() {
    int length = (int) unsigned();
    at += length;
    return new String(bytes, at - length, length, StandardCharsets.UTF_8);
  }
}
