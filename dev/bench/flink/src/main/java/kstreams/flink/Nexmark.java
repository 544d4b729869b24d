package kstreams.flink;

import static kstreams.flink.Topics.bigEndian;

import java.time.Duration;
import java.util.Arrays;
import kstreams.wire.Event;
import kstreams.wire.Event.Auction;
import kstreams.wire.Event.Bid;
import kstreams.wire.Event.Person;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.AggregateFunction;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.api.java.tuple.Tuple4;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.co.ProcessJoinFunction;
import org.apache.flink.streaming.api.windowing.assigners.SlidingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.util.Collector;

/**
 * Nexmark's queries 0 to 8, as {@code kstreams-job} has them. What is shuffled or stored is a tuple
 * or an array of numbers, which have Flink's quickest serializers. An event never leaves its chain
 * of operators, and with object reuse is never copied.
 */
final class Nexmark {
  private static final Duration WINDOW = Duration.ofSeconds(10);
  private static final Duration HOP = Duration.ofSeconds(2);
  private static final Duration SELLER_AGE = Duration.ofSeconds(10);
  private static final TypeInformation<long[]> NUMBERS = TypeInformation.of(long[].class);
  private static final TypeInformation<Tuple2<Long, String>> NAMED =
      Types.TUPLE(Types.LONG, Types.STRING);

  private final StreamExecutionEnvironment flink;
  private final Topics topics;
  private DataStream<Event> events;

  Nexmark(StreamExecutionEnvironment flink, Topics topics) {
    this.flink = flink;
    this.topics = topics;
  }

  void add(String query) {
    WatermarkStrategy<Event> watermarks =
        query.compareTo("q2") <= 0
            ? WatermarkStrategy.noWatermarks()
            : WatermarkStrategy.forMonotonousTimestamps();
    events = topics.read(flink, Types.GENERIC(Event.class), Event::read, watermarks);
    switch (query) {
      case "q0" -> writeBids(only(Bid.class));
      case "q1" -> writeBids(only(Bid.class).map(Bid::converted, Types.GENERIC(Bid.class)));
      case "q2" -> selection();
      case "q3" -> localItemSuggestion();
      case "q4" -> writeAverages(sales().averageByCategory());
      case "q5" -> hotItems();
      case "q6" -> writeAverages(sales().averageBySeller());
      case "q7" -> highestBid();
      case "q8" -> newUsers();
      default -> throw new IllegalArgumentException("unknown job: " + query);
    }
  }

  private void writeBids(DataStream<Bid> bids) {
    topics.write(bids, null, Bid::writeResult);
  }

  private void selection() {
    topics.write(
        only(Bid.class).filter(bid -> bid.auction() % 123 == 0),
        null,
        (bid, out) -> out.number(bid.auction()).number(bid.price()));
  }

  private void localItemSuggestion() {
    var items =
        only(Auction.class)
            .filter(it -> it.category() == 10)
            .map(it -> new long[] {it.seller(), it.id()})
            .keyBy(item -> item[0]);
    var suggestions =
        only(Person.class)
            .filter(Person::isLocal)
            .map(it -> Tuple4.of(it.id(), it.name(), it.city(), it.state()))
            .returns(Types.TUPLE(Types.LONG, Types.STRING, Types.STRING, Types.STRING))
            .keyBy(seller -> seller.f0)
            .intervalJoin(items)
            .between(SELLER_AGE.negated(), SELLER_AGE)
            .process(new Pairing<>(), pairs(Types.LONG, Types.STRING, Types.STRING, Types.STRING));
    topics.write(
        suggestions,
        it -> bigEndian(it.f0.f0),
        (it, out) -> out.text(it.f0.f1).text(it.f0.f2).text(it.f0.f3).number(it.f1[1]));
  }

  private Sales sales() {
    return new Sales(only(Auction.class), only(Bid.class));
  }

  private void writeAverages(DataStream<Tuple2<Long, Long>> averages) {
    topics.write(averages, it -> bigEndian(it.f0), (it, out) -> out.bigEndian(it.f1));
  }

  /** Each result is a window's start, a count and an auction. */
  private void hotItems() {
    var hottest =
        only(Bid.class)
            .map(Bid::auction)
            .keyBy(auction -> auction)
            .window(SlidingEventTimeWindows.of(WINDOW, HOP))
            .aggregate(new Count(), Nexmark::withWindow, Types.LONG, NUMBERS)
            .windowAll(TumblingEventTimeWindows.of(HOP))
            .reduce(Nexmark::greater);
    topics.write(hottest, it -> bigEndian(it[0]), (it, out) -> out.number(it[1]).number(it[2]));
  }

  private void highestBid() {
    var highest =
        only(Bid.class)
            .map(bid -> new long[] {bid.price(), bid.auction(), bid.bidder(), bid.time()})
            .windowAll(TumblingEventTimeWindows.of(WINDOW))
            .reduce(Nexmark::greater);
    topics.write(
        highest,
        it -> bigEndian(it[3] - it[3] % WINDOW.toMillis()),
        (it, out) -> Arrays.stream(it).forEach(out::number));
  }

  private void newUsers() {
    var users =
        only(Person.class)
            .map(it -> Tuple2.of(it.id(), it.name()), NAMED)
            .join(only(Auction.class).map(it -> new long[] {it.seller(), it.reserve()}))
            .where(user -> user.f0)
            .equalTo(item -> item[0])
            .window(TumblingEventTimeWindows.of(WINDOW))
            .apply(
                (Tuple2<Long, String> user, long[] item) -> Tuple2.of(user, item),
                Nexmark.<Tuple2<Long, String>>pairs(Types.LONG, Types.STRING));
    topics.write(
        users, it -> bigEndian(it.f0.f0), (it, out) -> out.text(it.f0.f1).number(it.f1[1]));
  }

  private <T extends Event> DataStream<T> only(Class<T> kind) {
    return events.flatMap(
        (Event event, Collector<T> out) -> {
          if (kind.isInstance(event)) {
            out.collect(kind.cast(event));
          }
        },
        Types.GENERIC(kind));
  }

  private static void withWindow(
      Long auction, TimeWindow window, Iterable<Long> count, Collector<long[]> out) {
    out.collect(new long[] {window.getStart(), count.iterator().next(), auction});
  }

  private static long[] greater(long[] first, long[] second) {
    return Arrays.compare(first, second) >= 0 ? first : second;
  }

  /** Of a tuple with these fields, and numbers. */
  private static <T> TypeInformation<Tuple2<T, long[]>> pairs(TypeInformation<?>... fields) {
    return Types.TUPLE(Types.TUPLE(fields), NUMBERS);
  }

  private static final class Pairing<L, R> extends ProcessJoinFunction<L, R, Tuple2<L, R>> {
    private static final long serialVersionUID = 1;

    @Override
    public void processElement(L left, R right, Context context, Collector<Tuple2<L, R>> out) {
      out.collect(Tuple2.of(left, right));
    }
  }

  private static final class Count implements AggregateFunction<Long, Long, Long> {
    private static final long serialVersionUID = 1;

    @Override
    public Long createAccumulator() {
      return 0L;
    }

    @Override
    public Long add(Long auction, Long count) {
      return count + 1;
    }

    @Override
    public Long getResult(Long count) {
      return count;
    }

    @Override
    public Long merge(Long first, Long second) {
      return first + second;
    }
  }
}
