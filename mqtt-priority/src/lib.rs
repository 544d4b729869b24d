//! An MQTT publisher.
