package kstreams.flink;

import static java.nio.charset.StandardCharsets.UTF_8;

import kstreams.wire.Harness;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.util.Collector;

/** The word count. */
final class Words {
  private Words() {}

  static void count(StreamExecutionEnvironment flink, Topics topics) {
    WatermarkStrategy<String> timeless = WatermarkStrategy.noWatermarks();
    var counts =
        topics
            .read(flink, Types.STRING, line -> new String(line, UTF_8), timeless)
            .flatMap(Words::split, Types.STRING)
            .keyBy(word -> word, Types.STRING)
            .process(new Count(Long.parseLong(Harness.setting("COMMIT_INTERVAL_MS"))));
    topics.write(counts, it -> it.f0.getBytes(UTF_8), (it, out) -> out.bigEndian(it.f1));
  }

  private static void split(String line, Collector<String> out) {
    for (String word : line.split(" ")) {
      out.collect(word);
    }
  }

  /** Writes a word's count once in each interval, as the others do. {@code sum} would write all. */
  private static final class Count
      extends KeyedProcessFunction<String, String, Tuple2<String, Long>> {
    private static final long serialVersionUID = 1;
    private final long interval;

    /** The count, and whether a timer is set for it. */
    private transient ValueState<Tuple2<Long, Boolean>> state;

    Count(long interval) {
      this.interval = interval;
    }

    @Override
    public void open(OpenContext context) {
      TypeInformation<Tuple2<Long, Boolean>> type = Types.TUPLE(Types.LONG, Types.BOOLEAN);
      state = getRuntimeContext().getState(new ValueStateDescriptor<>("count", type));
    }

    @Override
    public void processElement(String word, Context context, Collector<Tuple2<String, Long>> out)
        throws Exception {
      Tuple2<Long, Boolean> old = state.value();
      if (old == null || !old.f1) {
        long now = context.timerService().currentProcessingTime();
        context.timerService().registerProcessingTimeTimer((now / interval + 1) * interval);
      }
      state.update(Tuple2.of(old == null ? 1 : old.f0 + 1, true));
    }

    @Override
    public void onTimer(long time, OnTimerContext context, Collector<Tuple2<String, Long>> out)
        throws Exception {
      Long count = state.value().f0;
      state.update(Tuple2.of(count, false));
      out.collect(Tuple2.of(context.getCurrentKey(), count));
    }
  }
}
