package kstreams.flink;

import static org.apache.flink.streaming.api.datastream.DataStreamUtils.reinterpretAsKeyedStream;

import java.time.Duration;
import java.util.Objects;
import kstreams.wire.Event.Auction;
import kstreams.wire.Event.Bid;
import kstreams.wire.RecentSales;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichMapFunction;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.api.java.tuple.Tuple3;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.streaming.api.functions.co.ProcessJoinFunction;
import org.apache.flink.util.Collector;

/** The winning bids, and queries 4 and 6 on them. A sale is an array with these fields. */
final class Sales {
  private static final int EXPIRES = 0;
  private static final int AUCTION = 1;
  private static final int SELLER = 2;
  private static final int CATEGORY = 3;
  private static final int PRICE = 4;
  private static final Duration AUCTION_LENGTH = Duration.ofSeconds(1);

  private final DataStream<long[]> sales;

  Sales(DataStream<Auction> auctions, DataStream<Bid> bids) {
    var offers = bids.map(bid -> new long[] {bid.auction(), bid.price()}).keyBy(offer -> offer[0]);
    DataStream<long[]> valid =
        auctions
            .map(it -> new long[] {it.expires(), it.id(), it.seller(), it.category(), 0})
            .keyBy(sale -> sale[AUCTION])
            .intervalJoin(offers)
            .between(Duration.ZERO, AUCTION_LENGTH)
            .process(new WhileOpen());
    // The key has not changed, so this spares Flink a shuffle.
    sales = reinterpretAsKeyedStream(valid, sale -> sale[AUCTION], Types.LONG).process(new Best());
  }

  DataStream<Tuple2<Long, Long>> averageByCategory() {
    return sales
        .map(sale -> Tuple3.of(sale[CATEGORY], sale[PRICE], 1L))
        .returns(Types.TUPLE(Types.LONG, Types.LONG, Types.LONG))
        .keyBy(total -> total.f0)
        .reduce((total, sale) -> Tuple3.of(total.f0, total.f1 + sale.f1, total.f2 + 1))
        .map(total -> Tuple2.of(total.f0, total.f1 / total.f2))
        .returns(Types.TUPLE(Types.LONG, Types.LONG));
  }

  DataStream<Tuple2<Long, Long>> averageBySeller() {
    return sales.keyBy(sale -> sale[SELLER]).map(new Recent());
  }

  private static final class WhileOpen extends ProcessJoinFunction<long[], long[], long[]> {
    private static final long serialVersionUID = 1;

    @Override
    public void processElement(long[] item, long[] offer, Context context, Collector<long[]> out) {
      if (context.getRightTimestamp() <= item[EXPIRES]) {
        long[] sale = item.clone();
        sale[PRICE] = offer[1];
        out.collect(sale);
      }
    }
  }

  /** Passes on the highest bid when its auction ends. */
  private static final class Best extends KeyedProcessFunction<Long, long[], long[]> {
    private static final long serialVersionUID = 1;
    private transient ValueState<long[]> best;

    @Override
    public void open(OpenContext context) {
      best = getRuntimeContext().getState(new ValueStateDescriptor<>("best", long[].class));
    }

    @Override
    public void processElement(long[] sale, Context context, Collector<long[]> out)
        throws Exception {
      long[] old = best.value();
      if (old == null) {
        context.timerService().registerEventTimeTimer(sale[EXPIRES]);
      }
      if (old == null || sale[PRICE] > old[PRICE]) {
        best.update(sale);
      }
    }

    @Override
    public void onTimer(long time, OnTimerContext context, Collector<long[]> out) throws Exception {
      out.collect(best.value());
      best.clear();
    }
  }

  private static final class Recent extends RichMapFunction<long[], Tuple2<Long, Long>> {
    private static final long serialVersionUID = 1;
    private transient ValueState<long[]> recent;

    @Override
    public void open(OpenContext context) {
      recent = getRuntimeContext().getState(new ValueStateDescriptor<>("recent", long[].class));
    }

    @Override
    public Tuple2<Long, Long> map(long[] sale) throws Exception {
      long[] old = Objects.requireNonNullElse(recent.value(), new long[0]);
      long[] sales = RecentSales.add(old, sale[EXPIRES], sale[AUCTION], sale[PRICE]);
      recent.update(sales);
      return Tuple2.of(sale[SELLER], RecentSales.averagePrice(sales));
    }
  }
}
