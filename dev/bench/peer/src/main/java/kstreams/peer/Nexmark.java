package kstreams.peer;

import java.time.Duration;
import java.util.Arrays;
import kstreams.wire.Event;
import kstreams.wire.Event.Auction;
import kstreams.wire.Event.Bid;
import kstreams.wire.Event.Person;
import kstreams.wire.RecentSales;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.JoinWindows;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.StreamJoined;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.state.BuiltInDslStoreSuppliers.RocksDBDslStoreSuppliers;

/**
 * Nexmark's queries 0 to 8, as {@code kstreams-job} has them.
 *
 * <p>Behind a repartition, Kafka Streams closes a window by its fastest input, and would drop
 * records of a backlog. So the windows have a long grace and give running results, which the cache
 * merges. That also costs less than suppressing them.
 */
final class Nexmark {
  private static final Duration WINDOW = Duration.ofSeconds(10);
  private static final Duration HOP = Duration.ofSeconds(2);
  private static final Duration SELLER_AGE = Duration.ofSeconds(10);
  private static final Duration AUCTION_LENGTH = Duration.ofSeconds(1);
  private static final Duration GRACE = Duration.ofHours(1);
  private static final Serde<Long> LONG = Serdes.Long();
  private static final Serde<long[]> PAIR = Postcard.numbers(2);

  private record Sale(long expires, long auction, long seller, long category, long price) {
    static final Serde<Sale> SERDE =
        new Postcard<>(
            (it, out) ->
                out.number(it.expires)
                    .number(it.auction)
                    .number(it.seller)
                    .number(it.category)
                    .number(it.price),
            in -> new Sale(in.number(), in.number(), in.number(), in.number(), in.number()));

    Sale at(long offer) {
      return new Sale(expires, auction, seller, category, offer);
    }
  }

  private record Seller(String name, String city, String state) {
    static final Postcard<Seller> SERDE =
        new Postcard<>(
            (it, out) -> out.text(it.name).text(it.city).text(it.state),
            in -> new Seller(in.text(), in.text(), in.text()));
  }

  private record Suggestion(Seller seller, long auction) {}

  /** A name with a time or a price. */
  private record Named(String name, long number) {
    static final Serde<Named> SERDE =
        new Postcard<>(
            (it, out) -> out.text(it.name).number(it.number),
            in -> new Named(in.text(), in.number()));
  }

  private final KStream<byte[], Event> events;
  private final String output;

  Nexmark(StreamsBuilder builder, String input, String output) {
    Serde<Event> serde =
        Serdes.serdeFrom((topic, event) -> null, (topic, bytes) -> Event.read(bytes));
    this.events = builder.stream(input, Consumed.with(Serdes.ByteArray(), serde));
    this.output = output;
  }

  void add(String query) {
    switch (query) {
      case "q0" -> writeBids(only(Bid.class));
      case "q1" -> writeBids(only(Bid.class).mapValues(Bid::converted));
      case "q2" -> selection();
      case "q3" -> localItemSuggestion();
      case "q4" -> averagePriceByCategory();
      case "q5" -> hotItems();
      case "q6" -> averagePriceBySeller();
      case "q7" -> highestBid();
      case "q8" -> newUsers();
      default -> throw new IllegalArgumentException("unknown job: " + query);
    }
  }

  private void writeBids(KStream<byte[], Bid> bids) {
    bids.to(output, Produced.with(Serdes.ByteArray(), Postcard.writing(Bid::writeResult)));
  }

  private void selection() {
    only(Bid.class)
        .filter((key, bid) -> bid.auction() % 123 == 0)
        .mapValues(bid -> new long[] {bid.auction(), bid.price()})
        .to(output, Produced.with(Serdes.ByteArray(), PAIR));
  }

  private void localItemSuggestion() {
    KStream<Long, Long> items =
        only(Auction.class)
            .filter((key, it) -> it.category() == 10)
            .map((key, it) -> KeyValue.pair(it.seller(), it.id()));
    Serde<Suggestion> result =
        Postcard.writing(
            (it, out) -> {
              Seller.SERDE.write().accept(it.seller, out);
              out.number(it.auction);
            });
    only(Person.class)
        .filter((key, it) -> it.isLocal())
        .map((key, it) -> KeyValue.pair(it.id(), new Seller(it.name(), it.city(), it.state())))
        .join(items, Suggestion::new, within(SELLER_AGE), joined(Seller.SERDE, LONG))
        .to(output, Produced.with(LONG, result));
  }

  private void averagePriceByCategory() {
    winningBids()
        .groupBy((key, sale) -> KeyValue.pair(sale.category, sale.price), Grouped.with(LONG, LONG))
        .aggregate(
            () -> new long[2],
            (key, price, total) -> new long[] {total[0] + price, total[1] + 1},
            (key, price, total) -> new long[] {total[0] - price, total[1] - 1},
            Materialized.with(LONG, PAIR))
        .toStream()
        .mapValues(total -> total[0] / Math.max(total[1], 1))
        .to(output, Produced.with(LONG, LONG));
  }

  private void hotItems() {
    only(Bid.class)
        .map((key, bid) -> KeyValue.pair(bid.auction(), 0L))
        .groupByKey(Grouped.with(LONG, LONG))
        .windowedBy(TimeWindows.ofSizeAndGrace(WINDOW, GRACE).advanceBy(HOP))
        .count()
        .toStream()
        .map((at, count) -> KeyValue.pair(at.window().start(), new long[] {count, at.key()}))
        .groupByKey(Grouped.with(LONG, PAIR))
        .reduce(Nexmark::greater)
        .toStream()
        .to(output, Produced.with(LONG, PAIR));
  }

  private void averagePriceBySeller() {
    winningBids()
        .toStream()
        .groupBy((key, sale) -> sale.seller, Grouped.with(LONG, Sale.SERDE))
        .aggregate(
            () -> new long[0],
            (key, sale, recent) -> RecentSales.add(recent, sale.expires, sale.auction, sale.price),
            Materialized.with(LONG, Postcard.numbers(30)))
        .toStream()
        .mapValues(RecentSales::averagePrice)
        .to(output, Produced.with(LONG, LONG));
  }

  private void highestBid() {
    Serde<long[]> offer = Postcard.numbers(4);
    only(Bid.class)
        .mapValues(bid -> new long[] {bid.price(), bid.auction(), bid.bidder(), bid.time()})
        .groupBy((key, bid) -> 0L, Grouped.with(LONG, offer))
        .windowedBy(TimeWindows.ofSizeAndGrace(WINDOW, GRACE))
        .reduce(Nexmark::greater)
        .toStream((all, bid) -> all.window().start())
        .to(output, Produced.with(LONG, offer));
  }

  private void newUsers() {
    long size = WINDOW.toMillis();
    KStream<Long, long[]> items =
        only(Auction.class)
            .map((key, it) -> KeyValue.pair(it.seller(), new long[] {it.reserve(), it.time()}));
    only(Person.class)
        .map((key, it) -> KeyValue.pair(it.id(), new Named(it.name(), it.time())))
        .join(
            items,
            (Named user, long[] item) ->
                user.number / size == item[1] / size ? new Named(user.name, item[0]) : null,
            within(WINDOW),
            joined(Named.SERDE, PAIR))
        .filter((key, result) -> result != null)
        .to(output, Produced.with(LONG, Named.SERDE));
  }

  private KTable<Long, Sale> winningBids() {
    KStream<Long, long[]> offers =
        only(Bid.class)
            .map((key, bid) -> KeyValue.pair(bid.auction(), new long[] {bid.price(), bid.time()}));
    return only(Auction.class)
        .mapValues(it -> new Sale(it.expires(), it.id(), it.seller(), it.category(), 0))
        .selectKey((key, sale) -> sale.auction)
        .join(
            offers,
            (Sale sale, long[] offer) -> offer[1] <= sale.expires ? sale.at(offer[0]) : null,
            within(AUCTION_LENGTH).before(Duration.ZERO),
            joined(Sale.SERDE, PAIR))
        .filter((key, sale) -> sale != null)
        .groupByKey(Grouped.with(LONG, Sale.SERDE))
        .reduce((best, next) -> next.price > best.price ? next : best);
  }

  /** The cast spares Kafka Streams a node. */
  @SuppressWarnings("unchecked")
  private <T extends Event> KStream<byte[], T> only(Class<T> kind) {
    return (KStream<byte[], T>) events.filter((key, event) -> kind.isInstance(event));
  }

  private static JoinWindows within(Duration difference) {
    return JoinWindows.ofTimeDifferenceAndGrace(difference, GRACE);
  }

  /** The in-memory window store would search every millisecond of a join's reach. */
  private static <L, R> StreamJoined<Long, L, R> joined(Serde<L> left, Serde<R> right) {
    return StreamJoined.with(LONG, left, right)
        .withDslStoreSuppliers(new RocksDBDslStoreSuppliers());
  }

  private static long[] greater(long[] first, long[] second) {
    return Arrays.compare(first, second) >= 0 ? first : second;
  }
}
