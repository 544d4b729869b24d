# The whole pipeline on one machine; see docs/compose.md. The servers take no passwords, so every
# port is published on loopback only.
name: rtd

x-service: &service
  restart: unless-stopped
  logging:
    driver: local

x-patience: &patience
  interval: 10s
  timeout: 10s
  retries: 6
  start_period: 3m

x-addresses: &addresses
  BOOTSTRAP_SERVERS: kafka:29092
  SCHEMA_REGISTRY_URL: http://schema-registry:8081
  ELASTICSEARCH_URL: http://elasticsearch:9200
  KIBANA_URL: http://kibana:5601
  MQTT_URL: mqtt://mosquitto:1883
  METRICS_LISTEN: 0.0.0.0:9460
  STATE_DIR: /var/lib/rtd
  # These may also come from the shell.
  FEED_URL:
  SIMULATE:
  ENRICHED_TOPIC:

x-our-image: &our-image
  build: .
  env_file:
    - path: .env
      required: false
  environment: *addresses
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-after-kafka: &after-kafka
  kafka:
    condition: service_healthy
  schema-registry:
    condition: service_healthy

x-stage: &stage
  <<: [*service, *our-image]
  depends_on: *after-kafka
  stop_grace_period: 30s
  healthcheck:
    <<: *patience
    test: [CMD, curl, -fsS, "http://127.0.0.1:9460/health"]

services:
  # Our stages. Another needs `<<: *stage`, its command, and any port or volume of its own.

  rtd-feed:
    <<: *stage
    command: [rtd-feed]

  rtd-stream:
    <<: *stage
    command: [rtd-stream]
    volumes:
      - stream-state:/var/lib/rtd

  elastic-sink:
    <<: *stage
    command: [elastic-sink]
    depends_on:
      <<: *after-kafka
      elasticsearch:
        condition: service_healthy

  archive-sink:
    <<: *stage
    command: [archive-sink]
    environment:
      <<: *addresses
      ARCHIVE_DIR: /var/lib/rtd-archive
    volumes:
      - archive:/var/lib/rtd-archive

  # Buses as JSON to Mosquitto. MEC brokers can be added in .env.
  mec-sink:
    <<: *stage
    command: [mec-sink]
    environment:
      <<: *addresses
      ETX_CERT_PATH: /var/lib/rtd/etx
      METRICS_ENABLED: ${METRICS_ENABLED:-false}
    volumes:
      - mec-state:/var/lib/rtd
    depends_on:
      <<: *after-kafka
      mosquitto:
        condition: service_healthy

  rtd-pubsub:
    <<: *stage
    command: [rtd-pubsub]
    environment:
      <<: *addresses
      PUBSUB_LISTEN: 0.0.0.0:50051
      PUBSUB_BROKER_URL: mqtt://mosquitto:1883
      PUBSUB_ADVERTISED_BROKER_URL: mqtt://127.0.0.1:${MQTT_PORT:-1883}
    ports:
      - "127.0.0.1:${PUBSUB_PORT:-50051}:50051"
    volumes:
      - pubsub-state:/var/lib/rtd
    depends_on:
      <<: *after-kafka
      mosquitto:
        condition: service_healthy

  rtd-live:
    <<: *stage
    command: [rtd-live]
    environment:
      <<: *addresses
      ARCHIVE_DIR: /var/lib/rtd-archive
    ports:
      - "127.0.0.1:${LIVE_PORT:-8080}:8080"
    volumes:
      - live-state:/var/lib/rtd
      - archive:/var/lib/rtd-archive:ro

  # One-shot: the index templates and the dashboard.
  elastic-setup:
    <<: *our-image
    command: [elastic-sink, setup]
    restart: on-failure:5
    depends_on:
      kibana:
        condition: service_healthy

  # Servers

  kafka:
    <<: *service
    image: apache/kafka:4.1.1
    ports:
      - "127.0.0.1:${KAFKA_PORT:-9092}:9092"
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:29093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENERS: INTERNAL://:29092,HOST://:9092,CONTROLLER://localhost:29093
      KAFKA_ADVERTISED_LISTENERS: INTERNAL://kafka:29092,HOST://127.0.0.1:${KAFKA_PORT:-9092}
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INTERNAL:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      # Otherwise the first consumer would create a topic with one partition.
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_HEAP_OPTS: -Xmx768m
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      <<: *patience
      test: [CMD, /opt/kafka/bin/kafka-cluster.sh, cluster-id, --bootstrap-server, "kafka:29092"]
      timeout: 30s

  schema-registry:
    <<: *service
    image: confluentinc/cp-schema-registry:7.9.6
    ports:
      - "127.0.0.1:${SCHEMA_REGISTRY_PORT:-8081}:8081"
    environment:
      SCHEMA_REGISTRY_HOST_NAME: schema-registry
      SCHEMA_REGISTRY_LISTENERS: http://0.0.0.0:8081
      SCHEMA_REGISTRY_KAFKASTORE_BOOTSTRAP_SERVERS: PLAINTEXT://kafka:29092
      SCHEMA_REGISTRY_HEAP_OPTS: -Xmx256m
    depends_on:
      kafka:
        condition: service_healthy
    healthcheck:
      <<: *patience
      test: [CMD, curl, -fsS, "http://127.0.0.1:8081/subjects"]

  elasticsearch:
    <<: *service
    image: docker.elastic.co/elasticsearch/elasticsearch:8.19.7
    ports:
      - "127.0.0.1:${ELASTICSEARCH_PORT:-9200}:9200"
    environment:
      discovery.type: single-node
      xpack.security.enabled: "false"
      xpack.ml.enabled: "false"
      ES_JAVA_OPTS: -Xms${ELASTICSEARCH_HEAP:-1g} -Xmx${ELASTICSEARCH_HEAP:-1g}
    volumes:
      - elasticsearch:/usr/share/elasticsearch/data
    healthcheck:
      <<: *patience
      test: [CMD, curl, -fsS, "http://127.0.0.1:9200/_cluster/health?wait_for_status=yellow&timeout=5s"]

  kibana:
    <<: *service
    image: docker.elastic.co/kibana/kibana:8.19.7
    ports:
      - "127.0.0.1:${KIBANA_PORT:-5601}:5601"
    environment:
      ELASTICSEARCH_HOSTS: http://elasticsearch:9200
      TELEMETRY_OPTIN: "false"
    depends_on:
      elasticsearch:
        condition: service_healthy
    healthcheck:
      <<: *patience
      test: [CMD, curl, -fsS, -o, /dev/null, "http://127.0.0.1:5601/api/status"]

  mosquitto:
    <<: *service
    image: eclipse-mosquitto:2.0.22
    configs:
      - source: mosquitto
        target: /mosquitto/config/rtd.conf
    command: [mosquitto, -c, /mosquitto/config/rtd.conf]
    ports:
      - "127.0.0.1:${MQTT_PORT:-1883}:1883"
    healthcheck:
      <<: *patience
      test: [CMD, mosquitto_sub, -t, "$$SYS/broker/uptime", -C, "1", -W, "5"]

  # Urgent topics first for slow subscribers: --profile relay

  mqtt-relay:
    <<: *stage
    profiles: [relay]
    command: [mqtt-priority, relay]
    environment:
      <<: *addresses
      RELAY_LISTEN: 0.0.0.0:1884
      RELAY_BROKER_URL: mqtt://mosquitto:1883
      RELAY_ACK_AT_ONCE: "true"
    ports:
      - "127.0.0.1:${RELAY_PORT:-1884}:1884"
    depends_on:
      mosquitto:
        condition: service_healthy

  # The Kafka Connect route: --profile connect

  connect:
    <<: *service
    profiles: [connect]
    build: connect
    ports:
      - "127.0.0.1:${CONNECT_PORT:-8083}:8083"
    environment:
      CONNECT_BOOTSTRAP_SERVERS: kafka:29092
      CONNECT_REST_ADVERTISED_HOST_NAME: connect
      CONNECT_GROUP_ID: rtd-connect
      CONNECT_CONFIG_STORAGE_TOPIC: rtd-connect-configs
      CONNECT_OFFSET_STORAGE_TOPIC: rtd-connect-offsets
      CONNECT_STATUS_STORAGE_TOPIC: rtd-connect-status
      CONNECT_CONFIG_STORAGE_REPLICATION_FACTOR: 1
      CONNECT_OFFSET_STORAGE_REPLICATION_FACTOR: 1
      CONNECT_STATUS_STORAGE_REPLICATION_FACTOR: 1
      CONNECT_KEY_CONVERTER: org.apache.kafka.connect.storage.StringConverter
      CONNECT_VALUE_CONVERTER: org.apache.kafka.connect.storage.StringConverter
      CONNECT_PLUGIN_PATH: /usr/share/java,/usr/share/confluent-hub-components
      KAFKA_HEAP_OPTS: -Xmx768m
    depends_on: *after-kafka
    healthcheck:
      <<: *patience
      test: [CMD, curl, -fsS, "http://127.0.0.1:8083/connectors"]

  # One-shot: the templates and the daily names, without which the connector uses a shard a day.
  connect-names:
    <<: *our-image
    profiles: [connect]
    command: [elastic-sink, reserve]
    environment:
      <<: *addresses
      ELASTICSEARCH_TOPICS: ${ENRICHED_TOPIC:-rtd-bus-position-enriched}
    restart: on-failure:5
    depends_on:
      elasticsearch:
        condition: service_healthy

  # One-shot: registers the connector.
  connect-setup:
    <<: *our-image
    profiles: [connect]
    command:
      - /usr/local/share/connect/register.sh
      - topics=${ENRICHED_TOPIC:-rtd-bus-position-enriched}
    environment:
      CONNECT_URL: http://connect:8083
    depends_on:
      connect:
        condition: service_healthy
      connect-names:
        condition: service_completed_successfully

configs:
  mosquitto:
    # rtd-pubsub learns who listens from the log.
    content: |
      listener 1883
      allow_anonymous true
      log_dest stderr
      log_dest topic
      log_type error
      log_type warning
      log_type notice
      log_type subscribe
      log_type unsubscribe

volumes:
  archive:
  elasticsearch:
  kafka:
  live-state:
  mec-state:
  pubsub-state:
  stream-state:
