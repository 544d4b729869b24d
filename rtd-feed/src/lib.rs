//! Polls GTFS-Realtime vehicle positions into Kafka.
