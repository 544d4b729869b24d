//! Topic priorities on Mosquitto: the relay, the marks on the wire and the test client.

mod client;
mod marks;
mod relay;

use std::net::SocketAddr;
use std::process::Command;

use anyhow::{Context, Result};
use rtd_e2e::binary;
use rumqttc::{Client, Event, MqttOptions, Packet, PublishOptions, QoS};

/// A test client command for one of our own ports. `arguments` are split at spaces.
fn test_client(address: SocketAddr, arguments: &str) -> Result<Command> {
    let mut command = binary("mqtt-priority")?;
    command.args(arguments.split(' '));
    command.args(["-b", &address.ip().to_string(), "-P", &address.port().to_string()]);
    Ok(command)
}

fn loopback(port: u16) -> SocketAddr {
    ([127, 0, 0, 1], port).into()
}

/// Publishes on each topic in turn, with its place in the list as a payload of 1,000 bytes.
fn publish_numbered(port: u16, topics: &[&str], qos: QoS) -> Result<()> {
    let mut options = MqttOptions::new("numbered", ("127.0.0.1", port));
    options.set_inflight(10);
    let (client, mut connection) =
        Client::builder(options).capacity(topics.len() + 1).try_build()?;
    for (number, topic) in topics.iter().enumerate() {
        client.publish(*topic, format!("{number:01000}").into_bytes(), PublishOptions::new(qos))?;
    }
    // The broker reads in order, so its answer to this comes after it has taken them all.
    client.unsubscribe("nothing")?;
    let mut answers = 1 + if qos == QoS::AtMostOnce { 0 } else { topics.len() };
    while answers > 0 {
        let event = connection.recv().ok().context("no answer")??;
        let Event::Incoming(packet) = event else { continue };
        let is_final =
            matches!(packet, Packet::PubAck(_) | Packet::PubComp(_) | Packet::UnsubAck(_));
        answers -= usize::from(is_final);
    }
    Ok(())
}
