# A Kafka Connect worker with Confluent's Elasticsearch connector, for the Compose profile.
FROM confluentinc/cp-kafka-connect:7.9.7
RUN confluent-hub install --no-prompt confluentinc/kafka-connect-elasticsearch:15.1.0
