package kstreams.peer;

import java.util.Arrays;
import java.util.function.BiConsumer;
import java.util.function.Function;
import kstreams.wire.Reader;
import kstreams.wire.Writer;
import org.apache.kafka.common.serialization.Deserializer;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serializer;

/** A serde from a function for each direction. */
record Postcard<T>(BiConsumer<T, Writer> write, Function<Reader, T> read) implements Serde<T> {
  /** All of a topology's threads share its serdes. */
  private static final ThreadLocal<Writer> WRITER = ThreadLocal.withInitial(Writer::new);

  /** For results, which nothing reads back. */
  static <T> Postcard<T> writing(BiConsumer<T, Writer> write) {
    return new Postcard<>(write, null);
  }

  /** Up to {@code most} numbers, one after the other. */
  static Postcard<long[]> numbers(int most) {
    return new Postcard<>(
        (numbers, out) -> {
          for (long number : numbers) {
            out.number(number);
          }
        },
        in -> {
          long[] numbers = new long[most];
          int count = 0;
          while (!in.isDone()) {
            numbers[count++] = in.number();
          }
          return count == most ? numbers : Arrays.copyOf(numbers, count);
        });
  }

  @Override
  public Serializer<T> serializer() {
    return (topic, value) -> {
      if (value == null) {
        return null;
      }
      Writer out = WRITER.get();
      write.accept(value, out);
      return out.take();
    };
  }

  @Override
  public Deserializer<T> deserializer() {
    return (topic, bytes) -> bytes == null ? null : read.apply(new Reader(bytes));
  }
}
