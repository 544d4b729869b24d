//! Topic priorities for any MQTT broker: a [`relay`] that sends the urgent things first, and a test
//! [`client`].

pub mod client;
pub mod relay;
