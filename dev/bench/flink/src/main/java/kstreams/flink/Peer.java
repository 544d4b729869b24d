package kstreams.flink;

import static kstreams.wire.Harness.setting;

import java.nio.file.Path;
import java.util.concurrent.atomic.AtomicBoolean;
import kstreams.wire.Harness;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.core.execution.JobClient;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/** Runs one job on a Flink cluster inside this process. */
public final class Peer {
  private Peer() {}

  /** Runs the job that the only argument names, until SIGTERM. */
  public static void main(String[] args) {
    try {
      Harness.start((id, output, isMeasured) -> start(args[0], new Topics(id, output)));
      // Its results are committed by then, and nothing resumes it.
      Harness.stopOnSignal(() -> {});
      Thread.currentThread().join();
    } catch (Exception e) {
      fail(e);
    }
  }

  private static Harness.Ending start(String job, Topics topics) throws Exception {
    StreamExecutionEnvironment flink =
        StreamExecutionEnvironment.createLocalEnvironment(configuration());
    if (job.equals("words")) {
      Words.count(flink, topics);
    } else {
      new Nexmark(flink, topics).add(job);
    }
    JobClient client = flink.executeAsync(job);
    AtomicBoolean isCancelled = new AtomicBoolean();
    var ended =
        client.getJobExecutionResult().handle((done, e) -> isCancelled.get() ? null : fail(e));
    return () -> {
      isCancelled.set(true);
      client.cancel();
      ended.get();
    };
  }

  private static Void fail(Throwable cause) {
    cause.printStackTrace();
    Runtime.getRuntime().halt(1);
    return null;
  }

  private static Configuration configuration() {
    Configuration config = new Configuration();
    config.setString("parallelism.default", setting("NUM_STREAM_THREADS"));
    config.setString("execution.checkpointing.interval", setting("COMMIT_INTERVAL_MS") + " ms");
    config.setString("execution.checkpointing.dir", "file://" + Path.of(setting("STATE_DIR")));
    config.setString("execution.checkpointing.incremental", "true");
    config.setString("state.backend.type", "hashmap");
    config.setString("pipeline.object-reuse", "true");
    config.setString("restart-strategy.type", "none");
    // The embedded cluster's ports are for this process alone.
    config.setString("rest.bind-address", "127.0.0.1");
    config.setString("jobmanager.bind-host", "127.0.0.1");
    config.setString("taskmanager.bind-host", "127.0.0.1");
    Harness.overrides().forEach(config::setString);
    return config;
  }
}
