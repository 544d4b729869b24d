package kstreams.wire;

/** Nexmark's events, as {@code dev/bench/jobs/src/lib.rs} defines them. */
public sealed interface Event {
  /** Decodes every field, as the Rust side does. */
  static Event read(byte[] bytes) {
    Reader in = new Reader(bytes);
    return switch ((int) in.unsigned()) {
      case 0 -> Person.read(in);
      case 1 -> Auction.read(in);
      case 2 -> Bid.read(in);
      case 3 -> new End();
      default -> throw new IllegalArgumentException("unknown kind of event");
    };
  }

  /** Someone who has registered. */
  record Person(
      long id,
      String name,
      String emailAddress,
      String creditCard,
      String city,
      String state,
      long time,
      String extra)
      implements Event {
    static Person read(Reader in) {
      return new Person(
          in.number(), in.text(), in.text(), in.text(), in.text(), in.text(), in.number(),
          in.text());
    }

    /** Whether query 3 wants this seller. */
    public boolean isLocal() {
      return state.equals("or") || state.equals("id") || state.equals("ca");
    }
  }

  /** An item that is for sale until it expires. */
  record Auction(
      long id,
      String itemName,
      String description,
      long initialBid,
      long reserve,
      long time,
      long expires,
      long seller,
      long category,
      String extra)
      implements Event {
    static Auction read(Reader in) {
      return new Auction(
          in.number(), in.text(), in.text(), in.number(), in.number(), in.number(), in.number(),
          in.number(), in.number(), in.text());
    }
  }

  /** An offer for an item. */
  record Bid(
      long auction, long bidder, long price, String channel, String url, long time, String extra)
      implements Event {
    static Bid read(Reader in) {
      return new Bid(
          in.number(), in.number(), in.number(), in.text(), in.text(), in.number(), in.text());
    }

    /** The same bid in euros. */
    public Bid converted() {
      return new Bid(auction, bidder, price * 908 / 1000, channel, url, time, extra);
    }

    /** The result of queries 0 and 1. */
    public void writeResult(Writer out) {
      out.number(auction).number(bidder).number(price).number(time).text(extra);
    }
  }

  /** The last record of each partition. */
  record End() implements Event {}
}
