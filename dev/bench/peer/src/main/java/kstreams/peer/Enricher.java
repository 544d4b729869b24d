package kstreams.peer;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.uber.h3core.H3Core;
import io.woolford.rtd.BusPositionFeed;
import io.woolford.rtd.BusPositionSpeed;
import io.woolford.rtd.Location;
import io.woolford.rtd.TimeSource;
import java.io.IOException;
import java.time.Duration;
import java.util.Arrays;
import kstreams.peer.Track.Verdict;
import kstreams.wire.Harness;
import org.apache.avro.AvroRuntimeException;
import org.apache.avro.util.Utf8;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.processor.PunctuationType;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.processor.api.RecordMetadata;
import org.apache.kafka.streams.state.KeyValueIterator;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

/**
 * The enrichment job of {@code rtd-stream}, rule for rule. It decodes in the processor, so that a
 * rejected record can be passed on as it arrived.
 */
final class Enricher implements Processor<byte[], byte[], byte[], byte[]> {
  private static final String STORE = "busPositionStore";
  private static final String ENRICHED = "enriched";
  private static final String REJECTED = "rejected";

  private static final long FIRST_MILLISECOND_TIMESTAMP = 100_000_000_000L;
  private static final int MAX_TEXT_BYTES = 1024;
  private static final long FORGET_AFTER_MS = Duration.ofHours(24).toMillis();
  private static final int H3_RESOLUTION = 12;

  private final H3Core h3;
  private final FrameReader<BusPositionFeed> reader;
  private final FrameWriter<BusPositionSpeed> writer;
  private final BusPositionSpeed output = new BusPositionSpeed();
  private ProcessorContext<byte[], byte[]> context;
  private KeyValueStore<byte[], Track> store;

  private Enricher(H3Core h3, Registry registry, String outputTopic) {
    this.h3 = h3;
    reader = new FrameReader<>(registry, new BusPositionFeed());
    writer = new FrameWriter<>(registry, outputTopic, output.getSchema());
  }

  static Topology topology(Registry registry) throws IOException {
    H3Core h3 = H3Core.newInstance();
    String outputTopic = Harness.setting("ENRICHED_TOPIC");
    ByteArrayDeserializer in = new ByteArrayDeserializer();
    ByteArraySerializer out = new ByteArraySerializer();
    return new Topology()
        .addSource("positions", in, in, Harness.setting("POSITION_TOPIC"))
        .addProcessor("enrich", () -> new Enricher(h3, registry, outputTopic), "positions")
        .addStateStore(
            Stores.keyValueStoreBuilder(
                    Stores.persistentKeyValueStore(STORE), Serdes.ByteArray(), Track.SERDE)
                .withCachingEnabled(),
            "enrich")
        .addSink(ENRICHED, outputTopic, out, out, "enrich")
        .addSink(REJECTED, Harness.setting("REJECTED_TOPIC"), out, out, "enrich");
  }

  @Override
  public void init(ProcessorContext<byte[], byte[]> context) {
    this.context = context;
    store = context.getStateStore(STORE);
    context.schedule(Duration.ofHours(1), PunctuationType.STREAM_TIME, this::forgetVehicles);
  }

  @Override
  public void process(Record<byte[], byte[]> record) {
    BusPositionFeed report;
    try {
      report = reader.read(record.value());
    } catch (IOException | AvroRuntimeException e) {
      reject(record, "undecodable");
      return;
    }
    if (!hasValidText(report)) {
      reject(record, "invalid");
      return;
    }
    Utf8 idText = (Utf8) report.getId();
    byte[] id = Arrays.copyOf(idText.getBytes(), idText.getByteLength());
    long published = record.timestamp();
    Track track = store.get(id);
    if (track == null || published - track.mentionedAt > FORGET_AFTER_MS) {
      track = new Track();
    }
    long timestamp = epochMillis(report.getTimestamp());
    Location location = report.getLocation();
    Fix fix = new Fix(timestamp, location.getLon(), location.getLat());
    Verdict verdict = track.judge(fix, report.getTimeSource() == TimeSource.header, published);
    store.put(id, track);

    if (verdict.rejection() != null) {
      reject(record, verdict.rejection());
    } else if (verdict.isAccepted()) {
      output.setMilesPerHour(verdict.milesPerHour());
      output.setMeters(verdict.leg() == null ? null : verdict.leg().meters());
      output.setSeconds(verdict.leg() == null ? null : verdict.leg().seconds());
      setPosition(report, timestamp);
      context.forward(new Record<>(id, writer.write(output), published), ENRICHED);
    }
  }

  private static long epochMillis(long timestamp) {
    if (timestamp < FIRST_MILLISECOND_TIMESTAMP) {
      return timestamp < Long.MIN_VALUE / 1000 ? Long.MIN_VALUE : timestamp * 1000;
    }
    long millis = timestamp;
    while (millis >= FIRST_MILLISECOND_TIMESTAMP * 1000) {
      millis /= 1000;
    }
    return millis;
  }

  private void setPosition(BusPositionFeed report, long timestamp) {
    Location location = report.getLocation();
    Double bearing = report.getBearing();
    output.setId(report.getId());
    output.setTimestamp(timestamp);
    output.setLocation(location);
    output.setBearing(bearing != null && bearing >= 0 && bearing <= 360 ? bearing : null);
    output.setH3(h3.latLngToCellAddress(location.getLat(), location.getLon(), H3_RESOLUTION));
    output.setLabel(report.getLabel());
    output.setRouteId(report.getRouteId());
    output.setTripId(report.getTripId());
    output.setDirectionId(report.getDirectionId());
    output.setStopId(report.getStopId());
    output.setReportedSpeed(report.getReportedSpeed());
    output.setTimeSource(report.getTimeSource());
    output.setFeed(report.getFeed());
    output.setCurrentStatus(report.getCurrentStatus());
    output.setCurrentStopSequence(report.getCurrentStopSequence());
    output.setStartDate(report.getStartDate());
    output.setStartTime(report.getStartTime());
    output.setScheduleRelationship(report.getScheduleRelationship());
    output.setOccupancyStatus(report.getOccupancyStatus());
    output.setOccupancyPercentage(report.getOccupancyPercentage());
    output.setOdometer(report.getOdometer());
  }

  private void reject(Record<byte[], byte[]> record, String reason) {
    RecordMetadata source = context.recordMetadata().orElseThrow();
    record
        .headers()
        .add("__streams.errors.exception", reason.getBytes(UTF_8))
        .add("__streams.errors.topic", source.topic().getBytes(UTF_8))
        .add("__streams.errors.partition", Integer.toString(source.partition()).getBytes(UTF_8))
        .add("__streams.errors.offset", Long.toString(source.offset()).getBytes(UTF_8));
    context.forward(record, REJECTED);
  }

  private void forgetVehicles(long streamTime) {
    try (KeyValueIterator<byte[], Track> vehicles = store.all()) {
      while (vehicles.hasNext()) {
        KeyValue<byte[], Track> vehicle = vehicles.next();
        if (streamTime - vehicle.value.mentionedAt > FORGET_AFTER_MS) {
          store.delete(vehicle.key);
        }
      }
    }
  }

  private static boolean hasValidText(BusPositionFeed report) {
    return byteLength(report.getId()) > 0
        && byteLength(report.getId()) <= MAX_TEXT_BYTES
        && byteLength(report.getLabel()) <= MAX_TEXT_BYTES
        && byteLength(report.getRouteId()) <= MAX_TEXT_BYTES
        && byteLength(report.getTripId()) <= MAX_TEXT_BYTES
        && byteLength(report.getStopId()) <= MAX_TEXT_BYTES;
  }

  private static int byteLength(CharSequence text) {
    return text == null ? 0 : ((Utf8) text).getByteLength();
  }
}
