package kstreams.peer;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.io.UncheckedIOException;
import java.net.HttpURLConnection;
import java.net.URI;
import java.util.Map;
import org.apache.avro.Schema;

/** The two schema registry calls that the serde needs. */
final class Registry {
  private static final ObjectMapper JSON = new ObjectMapper();

  private final String url;

  Registry(String url) {
    this.url = url;
  }

  int register(String subject, Schema schema) {
    Map<String, String> body = Map.of("schema", schema.toString());
    return call("/subjects/" + subject + "/versions", body).get("id").asInt();
  }

  Schema schema(int id) {
    return new Schema.Parser().parse(call("/schemas/ids/" + id, null).get("schema").asText());
  }

  private JsonNode call(String path, Object body) {
    try {
      HttpURLConnection http = (HttpURLConnection) URI.create(url + path).toURL().openConnection();
      http.setRequestProperty("Accept", "application/json");
      if (body != null) {
        http.setDoOutput(true);
        http.setRequestProperty("Content-Type", "application/vnd.schemaregistry.v1+json");
        try (OutputStream request = http.getOutputStream()) {
          JSON.writeValue(request, body);
        }
      }
      try (InputStream response = http.getInputStream()) {
        return JSON.readTree(response);
      }
    } catch (IOException e) {
      throw new UncheckedIOException("schema registry call " + path + " failed", e);
    }
  }
}
