package kstreams.peer;

import java.nio.ByteBuffer;

/** A position at a time. */
record Fix(long timestamp, double lon, double lat) {
  static final int BYTES = 24;

  private static final double EARTH_RADIUS_METERS = 6_371_000;

  /** The haversine distance, in the same steps as {@code Location::meters_to}. */
  Leg legTo(Fix later) {
    double halfLat = Math.sin(Math.toRadians(later.lat - lat) / 2);
    double halfLon = Math.sin(Math.toRadians(later.lon - lon) / 2);
    double parallels = Math.cos(Math.toRadians(lat)) * Math.cos(Math.toRadians(later.lat));
    double haversine = halfLat * halfLat + parallels * halfLon * halfLon;
    double meters = 2 * EARTH_RADIUS_METERS * Math.asin(Math.min(Math.sqrt(haversine), 1));
    return new Leg(meters, later.timestamp - timestamp);
  }

  boolean isValid() {
    return timestamp > 0 && Math.abs(lat) <= 90 && Math.abs(lon) <= 180 && (lat != 0 || lon != 0);
  }

  void write(ByteBuffer bytes) {
    bytes.putLong(timestamp).putDouble(lon).putDouble(lat);
  }

  static Fix read(ByteBuffer bytes) {
    return new Fix(bytes.getLong(), bytes.getDouble(), bytes.getDouble());
  }
}
