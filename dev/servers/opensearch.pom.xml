<?xml version="1.0" encoding="UTF-8"?>
<!-- OpenSearch's reindex module, which its distribution on Maven Central lacks. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>kstreams.dev</groupId>
  <artifactId>opensearch-reindex</artifactId>
  <version>1</version>
  <packaging>pom</packaging>

  <dependencies>
    <dependency>
      <groupId>org.opensearch.plugin</groupId>
      <artifactId>reindex-client</artifactId>
      <version>${opensearch.version}</version>
    </dependency>
  </dependencies>
</project>
