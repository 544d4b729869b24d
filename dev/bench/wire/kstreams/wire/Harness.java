package kstreams.wire;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.atomic.AtomicLong;

/** What the benchmark tells a peer, and the peer's side of {@code dev/bench/src/backlog}. */
public final class Harness {
  private static final String OVERRIDE = "peer.";
  private static final AtomicLong UNREAD = new AtomicLong();

  /** The clients' settings that differ from Java's defaults in both peers. */
  public static final Map<String, String> CONSUMER =
      Map.of(
          // As in librdkafka.
          "check.crcs", "false",
          "receive.buffer.bytes", "-1");

  /** The default batch, 16 KiB, would cost many more requests than librdkafka's batches do. */
  public static final Map<String, String> PRODUCER =
      Map.of(
          "compression.type", "lz4",
          "batch.size", "262144",
          "linger.ms", "100",
          "send.buffer.bytes", "-1");

  private static long records;

  private Harness() {}

  /** One engine's way to start a job. */
  public interface Job {
    /** Returns the way to end it. Calls {@link #announce} once it runs, if it is measured. */
    Ending start(String id, String output, boolean isMeasured) throws Exception;
  }

  /** Ends a job. */
  public interface Ending {
    /** Returns once the job has ended. */
    void end() throws Exception;
  }

  /** Rehearses the job until the benchmark says so, if it asks for that, and then starts it. */
  public static Ending start(Job job) throws Exception {
    if (System.getenv("WARM_UP_ID") != null) {
      Ending rehearsal = job.start(setting("WARM_UP_ID"), setting("WARM_UP_TOPIC"), false);
      while (!Files.exists(Path.of(setting("GO_FILE")))) {
        Thread.sleep(20);
      }
      rehearsal.end();
      records = Long.parseLong(Files.readString(Path.of(setting("GO_FILE"))));
      UNREAD.set(records);
      System.gc();
    }
    return job.start(setting("APPLICATION_ID"), setting("ENRICHED_TOPIC"), true);
  }

  /** Ends the job on SIGTERM. Without the halt, the JVM would report that as a failure. */
  public static void stopOnSignal(Ending job) {
    Runnable stop =
        () -> {
          try {
            job.end();
            Runtime.getRuntime().halt(0);
          } catch (Exception e) {
            e.printStackTrace();
          }
        };
    Runtime.getRuntime().addShutdownHook(new Thread(stop));
  }

  /** The benchmark starts counting when it sees this. */
  public static void announce() {
    System.err.println("the measured run has begun");
  }

  /** Announces the measured run's first record, and its last. */
  public static void countRecord() {
    long unread = UNREAD.decrementAndGet();
    if (unread == 0) {
      System.err.println("the input is read");
    } else if (unread == records - 1 && records > 0) {
      announce();
    }
  }

  /** A variable that must be set. */
  public static String setting(String name) {
    String value = System.getenv(name);
    if (value == null || value.isEmpty()) {
      throw new IllegalArgumentException(name + " is not set");
    }
    return value;
  }

  /** For trying other settings: {@code -Dpeer.NAME=VALUE} sets the engine's {@code NAME}. */
  public static Map<String, String> overrides() {
    Map<String, String> found = new HashMap<>();
    for (String name : System.getProperties().stringPropertyNames()) {
      if (name.startsWith(OVERRIDE)) {
        found.put(name.substring(OVERRIDE.length()), System.getProperty(name));
      }
    }
    return found;
  }
}
