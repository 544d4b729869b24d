package kstreams.peer;

import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;

/** What is remembered of a vehicle, and the rules that judge its next report. */
final class Track {
  static final Serde<Track> SERDE =
      Serdes.serdeFrom(
          (topic, track) -> track == null ? null : track.encode(),
          (topic, bytes) -> bytes == null ? null : decode(ByteBuffer.wrap(bytes)));

  private static final long MAX_AHEAD_MS = 300_000;
  private static final long MAX_GAP_MS = 300_000;
  private static final double MAX_MPH = 140;
  private static final long SHORTEST_STRETCH_MS = 3000;

  private static final int HAS_LAST = 1;
  private static final int HAS_DOUBTED = 2;
  private static final int HAS_REJECTED = 4;
  private static final int HAS_REPEATED = 8;
  private static final int IS_STILL = 16;

  private static final Verdict REPEAT = new Verdict(false, null, null, null);
  private static final Verdict START = new Verdict(true, null, null, null);

  /** When the feed last mentioned the vehicle. */
  long mentionedAt;

  private Fix last;
  private Fix doubted;
  private Long rejectedAt;
  private long repeatedAt;
  private boolean isStill;

  /** Newest first. */
  private final List<Leg> stretches = new ArrayList<>(2);

  /** A repeat is neither accepted nor rejected. */
  record Verdict(boolean isAccepted, String rejection, Leg leg, Double milesPerHour) {}

  Verdict judge(Fix fix, boolean isDatedByHeader, long published) {
    mentionedAt = Math.max(mentionedAt, published);
    long time = fix.timestamp();
    if (!fix.isValid()) {
      return reject(time, "invalid");
    }
    if (time > published + MAX_AHEAD_MS) {
      return reject(time, "future");
    }
    if (last == null) {
      return startAt(fix);
    }
    if (time == last.timestamp() || (doubted != null && time == doubted.timestamp())) {
      return REPEAT;
    }
    if (time < last.timestamp()) {
      return reject(time, "older");
    }
    if (time - last.timestamp() > MAX_GAP_MS) {
      return startAt(fix);
    }
    if (isDatedByHeader && isNotRenewed(fix)) {
      repeatedAt = Math.max(repeatedAt, time);
      return REPEAT;
    }
    Leg leg = last.legTo(fix);
    double speed = leg.milesPerHour();
    boolean followsDoubted = doubted != null && doubted.timestamp() < time;
    if (followsDoubted && doubted.legTo(fix).milesPerHour() < Math.min(speed, MAX_MPH)) {
      return startAt(fix);
    }
    if (speed < MAX_MPH) {
      return moveTo(fix, leg);
    }
    if (doubted == null || followsDoubted) {
      doubted = fix;
    }
    return reject(time, "too_fast");
  }

  private Verdict reject(long time, String reason) {
    if (rejectedAt != null && rejectedAt == time) {
      return REPEAT;
    }
    rejectedAt = time;
    return new Verdict(false, reason, null, null);
  }

  private boolean isNotRenewed(Fix fix) {
    Fix latest = doubted == null ? last : doubted;
    long poll = fix.timestamp() - Math.max(repeatedAt, latest.timestamp());
    return fix.lon() == latest.lon()
        && fix.lat() == latest.lat()
        && fix.timestamp() - last.timestamp() + 2 * poll <= MAX_GAP_MS;
  }

  private Verdict startAt(Fix fix) {
    accept(fix, false);
    stretches.clear();
    return START;
  }

  private void accept(Fix fix, boolean hasNotMoved) {
    last = fix;
    doubted = null;
    repeatedAt = 0;
    isStill = hasNotMoved;
  }

  private Verdict moveTo(Fix fix, Leg leg) {
    Leg before = span();
    if (!stretches.isEmpty() && stretches.get(0).millis() < SHORTEST_STRETCH_MS) {
      stretches.set(0, stretches.get(0).plus(leg));
    } else {
      stretches.add(0, leg);
    }
    Leg span = span();
    if ((isStill && leg.isBeyondStandingStart())
        || (span != null && before != null && span.isSurgeFrom(before, leg.millis()))) {
      startAt(fix);
      return new Verdict(true, null, leg, null);
    }
    accept(fix, leg.meters() == 0);
    return new Verdict(true, null, leg, span == null ? null : span.milesPerHour());
  }

  private Leg span() {
    Leg span = null;
    for (int index = 0; index < stretches.size(); index++) {
      span = span == null ? stretches.get(index) : span.plus(stretches.get(index));
      if (span.millis() >= Leg.SPEED_SPAN_MS) {
        stretches.subList(index + 1, stretches.size()).clear();
        return span;
      }
    }
    return null;
  }

  private byte[] encode() {
    int fixes = (last == null ? 0 : HAS_LAST) | (doubted == null ? 0 : HAS_DOUBTED);
    int times = (rejectedAt == null ? 0 : HAS_REJECTED) | (repeatedAt == 0 ? 0 : HAS_REPEATED);
    int size =
        1
            + Fix.BYTES * Integer.bitCount(fixes)
            + Long.BYTES * (1 + Integer.bitCount(times))
            + Leg.BYTES * stretches.size();
    ByteBuffer bytes = ByteBuffer.allocate(size);
    bytes.put((byte) (fixes | times | (isStill ? IS_STILL : 0))).putLong(mentionedAt);
    if (last != null) {
      last.write(bytes);
    }
    if (doubted != null) {
      doubted.write(bytes);
    }
    if (rejectedAt != null) {
      bytes.putLong(rejectedAt);
    }
    if (repeatedAt != 0) {
      bytes.putLong(repeatedAt);
    }
    for (Leg stretch : stretches) {
      bytes.putDouble(stretch.meters()).putLong(stretch.millis());
    }
    return bytes.array();
  }

  private static Track decode(ByteBuffer bytes) {
    Track track = new Track();
    int flags = bytes.get();
    track.mentionedAt = bytes.getLong();
    track.last = (flags & HAS_LAST) == 0 ? null : Fix.read(bytes);
    track.doubted = (flags & HAS_DOUBTED) == 0 ? null : Fix.read(bytes);
    track.rejectedAt = (flags & HAS_REJECTED) == 0 ? null : bytes.getLong();
    track.repeatedAt = (flags & HAS_REPEATED) == 0 ? 0 : bytes.getLong();
    track.isStill = (flags & IS_STILL) != 0;
    while (bytes.hasRemaining()) {
      track.stretches.add(new Leg(bytes.getDouble(), bytes.getLong()));
    }
    return track;
  }
}
