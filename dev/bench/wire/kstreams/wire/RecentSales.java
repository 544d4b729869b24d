package kstreams.wire;

import java.util.Arrays;

/**
 * A seller's last ten sales, for query 6. Both peers store an array of numbers most cheaply, so
 * each sale is three of them: its end, its auction and its price. The latest is first.
 */
public final class RecentSales {
  private static final int WIDTH = 3;
  private static final int MOST = 10;

  private RecentSales() {}

  /** Adds a sale, or replaces the price of one that is there. */
  public static long[] add(long[] sales, long expires, long auction, long price) {
    int at = 0;
    while (at < sales.length
        && (sales[at] > expires || sales[at] == expires && sales[at + 1] > auction)) {
      at += WIDTH;
    }
    if (at == MOST * WIDTH) {
      return sales;
    }
    boolean isKnown = at < sales.length && sales[at + 1] == auction;
    int length = isKnown ? sales.length : Math.min(sales.length + WIDTH, MOST * WIDTH);
    long[] next = Arrays.copyOf(sales, length);
    if (!isKnown) {
      System.arraycopy(sales, at, next, at + WIDTH, length - at - WIDTH);
    }
    next[at] = expires;
    next[at + 1] = auction;
    next[at + 2] = price;
    return next;
  }

  /** Rounded down. */
  public static long averagePrice(long[] sales) {
    long sum = 0;
    for (int at = 0; at < sales.length; at += WIDTH) {
      sum += sales[at + 2];
    }
    return sum / (sales.length / WIDTH);
  }
}
