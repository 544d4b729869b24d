package kstreams.peer;

import java.nio.ByteBuffer;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;

/** A vehicle's last accepted report, and when the feed last mentioned the vehicle. */
record Sighting(long timestamp, double lon, double lat, long mentionedAt) {
  static final Serde<Sighting> SERDE =
      Serdes.serdeFrom(
          (topic, sighting) -> sighting == null ? null : sighting.encode(),
          (topic, bytes) -> bytes == null ? null : decode(ByteBuffer.wrap(bytes)));

  private static final double EARTH_RADIUS_METERS = 6_371_000;

  /** The haversine distance, in the same steps as {@code Location::meters_to}. */
  double metersTo(double otherLon, double otherLat) {
    double halfLat = Math.sin(Math.toRadians(otherLat - lat) / 2);
    double halfLon = Math.sin(Math.toRadians(otherLon - lon) / 2);
    double parallels = Math.cos(Math.toRadians(lat)) * Math.cos(Math.toRadians(otherLat));
    double haversine = halfLat * halfLat + parallels * halfLon * halfLon;
    return 2 * EARTH_RADIUS_METERS * Math.asin(Math.min(Math.sqrt(haversine), 1));
  }

  private byte[] encode() {
    ByteBuffer bytes = ByteBuffer.allocate(32);
    return bytes.putLong(timestamp).putDouble(lon).putDouble(lat).putLong(mentionedAt).array();
  }

  private static Sighting decode(ByteBuffer bytes) {
    return new Sighting(bytes.getLong(), bytes.getDouble(), bytes.getDouble(), bytes.getLong());
  }
}
