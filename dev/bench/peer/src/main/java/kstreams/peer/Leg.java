package kstreams.peer;

/** The way between two fixes, or several such in a row. */
record Leg(double meters, long millis) {
  static final int BYTES = 16;
  static final long SPEED_SPAN_MS = 15_000;

  private static final double MPH_PER_METER_PER_SECOND = 3600 / 1609.344;
  private static final double ACCELERATION = 1;
  private static final double FIX_ERROR_METERS = 50;
  private static final double POWER = 15;
  private static final double JITTER = 1.5;

  double seconds() {
    return millis / 1000.0;
  }

  double milesPerHour() {
    return meters / seconds() * MPH_PER_METER_PER_SECOND;
  }

  Leg plus(Leg other) {
    return new Leg(meters + other.meters, millis + other.millis);
  }

  boolean isBeyondStandingStart() {
    return meters > FIX_ERROR_METERS + ACCELERATION * seconds() * seconds() / 2;
  }

  boolean isSurgeFrom(Leg before, long withinMillis) {
    double from = before.meters / before.seconds();
    double to = meters / seconds();
    double within = Math.max(withinMillis, SPEED_SPAN_MS) / 1000.0;
    return to > JITTER * from && to * to - from * from > 2 * POWER * within;
  }
}
