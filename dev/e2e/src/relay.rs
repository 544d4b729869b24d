//! The priority relay, and a subscriber that reads and acknowledges only when it is told to.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bytes::{Bytes, BytesMut};
use rumqttc::QoS;
use rumqttc5::{Packet, Publish};
use socket2::{Domain, Socket, Type};
use tempfile::NamedTempFile;

use crate::{Process, binary};

/// As little as a modem might hold. Whatever the subscriber's kernel has taken is past reordering.
const RECEIVE_BUFFER_BYTES: usize = 8 << 10;
const PATIENCE: Duration = Duration::from_secs(120);

/// A rules file that gives `flash/#`, `immediate/#`, `priority/#` and `routine/#` those classes.
pub fn class_rules() -> Result<NamedTempFile> {
    let rules = ["flash", "immediate", "priority", "routine"].map(|name| {
        let class = name.to_uppercase();
        format!(
            "<priority><filter>{name}/#</filter><priority-class>{class}</priority-class></priority>"
        )
    });
    let mut file = NamedTempFile::new()?;
    write!(file, "<hivemq><priorities>{}</priorities></hivemq>", rules.concat())?;
    Ok(file)
}

pub struct Relay {
    pub process: Process,
    pub address: SocketAddr,
}

impl Relay {
    /// On a free loopback port, with [`class_rules`].
    pub fn start(broker_url: &str, variables: &[(&str, &str)]) -> Result<Self> {
        let (mut command, rules) = (binary("mqtt-priority")?, class_rules()?);
        command.args(["relay"]).env("RELAY_LISTEN", "0").env("RELAY_BROKER_URL", broker_url);
        command.env("MQTT_PRIORITY_RULES", rules.path()).envs(variables.iter().copied());
        let mut process = Process::spawn(&mut command)?;
        let log = process.wait_for_log(broker_url)?;
        let address = log.split_whitespace().skip_while(|word| *word != "relaying").nth(1);
        Ok(Self { address: address.context("the log names no address")?.parse()?, process })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    V311,
    V5,
}

pub struct SlowSubscriber {
    pub stream: TcpStream,
    version: Version,
    input: BytesMut,
}

impl SlowSubscriber {
    /// With a session that the broker keeps. Under MQTT 5 it takes 20 unacknowledged messages.
    pub fn connect(address: SocketAddr, version: Version, id: &str) -> Result<Self> {
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        socket.set_recv_buffer_size(RECEIVE_BUFFER_BYTES)?;
        socket.set_read_timeout(Some(PATIENCE))?;
        socket.set_tcp_nodelay(true)?;
        socket.connect(&address.into())?;
        let mut this = Self { stream: socket.into(), version, input: BytesMut::new() };
        // No keep-alive; then a session expiry of an hour, and the Receive Maximum.
        let header: &[u8] = match version {
            Version::V311 => b"\0\x04MQTT\x04\0\0\0",
            Version::V5 => b"\0\x04MQTT\x05\0\0\0\x08\x11\0\0\x0e\x10\x21\0\x14",
        };
        this.send(0x10, &[header, &[0, id.len().try_into()?], id.as_bytes()].concat())?;
        let answer = this.read()?;
        ensure!(answer[0] == 0x20 && answer[3] == 0, "not accepted: {answer:?}");
        Ok(this)
    }

    pub fn subscribe(mut self, filter: &str, qos: QoS) -> Result<Self> {
        let header: &[u8] = if self.version == Version::V5 { &[0, 1, 0] } else { &[0, 1] };
        let length = [0, filter.len().try_into()?];
        self.send(0x82, &[header, &length, filter.as_bytes(), &[qos as u8]].concat())?;
        let answer = self.read()?;
        ensure!(answer[0] == 0x90 && answer.last() == Some(&(qos as u8)), "refused: {answer:?}");
        Ok(self)
    }

    /// The next message, unacknowledged. QoS 2 exchanges that are released meanwhile are completed.
    pub fn receive(&mut self) -> Result<Publish> {
        loop {
            let mut packet = self.read()?;
            if packet[0] == 0x62 {
                self.send(0x70, &packet[2..4])?;
            } else if self.version == Version::V5 {
                let Packet::Publish(publish) = Packet::read(&mut packet, None)? else { break };
                return Ok(publish);
            } else {
                let old = rumqttc::Packet::read(&mut packet, usize::MAX)?;
                let rumqttc::Packet::Publish(old) = old else { break };
                let rumqttc::Publish { dup, qos, retain, topic, pkid, payload } = old;
                return Ok(Publish { dup, qos, retain, topic, pkid, payload, properties: None });
            }
        }
        bail!("a packet other than PUBLISH came")
    }

    /// The next message's topic and payload, once it has been acknowledged.
    pub fn take(&mut self) -> Result<(Bytes, Bytes)> {
        self.take_publish().map(|publish| (publish.topic, publish.payload))
    }

    /// The next message, once it has been acknowledged.
    pub fn take_publish(&mut self) -> Result<Publish> {
        let publish = self.receive()?;
        match publish.qos {
            QoS::AtMostOnce => {}
            QoS::AtLeastOnce => self.send(0x40, &publish.pkid.to_be_bytes())?,
            QoS::ExactlyOnce => self.send(0x50, &publish.pkid.to_be_bytes())?,
        }
        Ok(publish)
    }

    /// Waits until the broker has read all that was sent. Other packets are passed over.
    pub fn ping(&mut self) -> Result<()> {
        self.send(0xC0, &[])?;
        while self.read()?[0] != 0xD0 {}
        Ok(())
    }

    fn send(&mut self, first_byte: u8, body: &[u8]) -> Result<()> {
        let length = i8::try_from(body.len())?.cast_unsigned();
        Ok(self.stream.write_all(&[&[first_byte, length], body].concat())?)
    }

    /// Reads no further than the end of one packet.
    fn read(&mut self) -> Result<BytesMut> {
        loop {
            let missing = match rumqttc::check(self.input.iter(), usize::MAX) {
                Err(rumqttc::Error::InsufficientBytes(missing)) => missing,
                whole => return Ok(self.input.split_to(whole?.frame_length())),
            };
            let mut more = vec![0; missing];
            self.stream.read_exact(&mut more)?;
            self.input.extend_from_slice(&more);
        }
    }
}
