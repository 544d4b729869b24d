//! Which MQTT version is spoken on each side, and the translation between them.
//!
//! A backlog reaches the relay only if the broker may have many messages unacknowledged. MQTT 5
//! lets a client ask for that and 3.1.1 does not, so a 3.1.1 client is presented as an MQTT 5 one.

use anyhow::{Result, bail, ensure};
use rumqttc as v4;
use rumqttc5 as v5;

use super::frames::*;

const NOT_AUTHORIZED: u8 = 0x87;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Dialect {
    V5,
    /// 3.1.1 with the client, and 5 with the broker.
    Upgraded,
    /// 3.1 or 3.1.1 with both.
    V3,
}

/// How to open a client's connection to the broker.
pub(super) struct Opening {
    pub dialect: Dialect,
    pub connect: Frame,
    /// The client's Receive Maximum.
    pub window: u16,
    keep_alive: u16,
}

impl Opening {
    pub fn new(connect: &Frame) -> Result<Self> {
        ensure!(connect.kind() == CONNECT, "the first packet is not CONNECT");
        let (dialect, (mut connect, will, login)) = match (connect.to_v5(), connect.to_v4()) {
            (Ok(v5::Packet::Connect(connect, will, login)), _) => {
                (Dialect::V5, (connect, will, login))
            }
            // Only 3.1.1 refuses a kept session without an id.
            (_, Ok(v4::Packet::Connect(old))) if old.clean_session || !old.client_id.is_empty() => {
                (Dialect::Upgraded, upgrade(old))
            }
            _ => return Self::unchanged(connect),
        };
        let properties = connect.properties.get_or_insert_with(v5::ConnectProperties::new);
        let window = properties.receive_maximum.replace(u16::MAX).unwrap_or(u16::MAX);
        // An alias means whatever was sent before it, so it does not survive reordering.
        properties.topic_alias_max = None;
        let keep_alive = connect.keep_alive;
        let connect = Frame::from_v5(&v5::Packet::Connect(connect, will, login))?;
        Ok(Self { dialect, connect, window, keep_alive })
    }

    /// For MQTT 3.1, a bridge, or a broker that does not take the upgrade.
    pub fn unchanged(connect: &Frame) -> Result<Self> {
        let names = [b"\0\x04MQTT\x04".as_slice(), b"\0\x04MQTT\x84", b"\0\x06MQIsdp"];
        let is_v3 = names.iter().any(|name| connect.body().starts_with(name));
        ensure!(is_v3, "the CONNECT packet is not valid in MQTT 3.1, 3.1.1 or 5");
        Ok(Self { dialect: Dialect::V3, connect: connect.clone(), window: u16::MAX, keep_alive: 0 })
    }

    /// Whether the broker's first packet can be put to an upgraded client.
    pub fn is_translatable(&self, answer: &Frame) -> bool {
        let Ok(v5::Packet::ConnAck(answer)) = answer.to_v5() else { return false };
        // Some versions of Mosquitto answer "no keep-alive" with the longest, which is 18 hours.
        let demanded = answer.properties.and_then(|it| it.server_keep_alive);
        let demanded = demanded.filter(|seconds| ![0, u16::MAX].contains(seconds));
        downgrade(answer.code).is_some()
            && demanded.is_none_or(|longest| (1..=longest).contains(&self.keep_alive))
    }
}

fn upgrade(old: v4::Connect) -> (v5::Connect, Option<v5::LastWill>, v5::ConnectAuth) {
    let session_expiry_interval = (!old.clean_session).then_some(u32::MAX);
    let properties =
        v5::ConnectProperties { session_expiry_interval, ..v5::ConnectProperties::new() };
    let connect = v5::Connect {
        keep_alive: old.keep_alive,
        client_id: old.client_id,
        clean_start: old.clean_session,
        properties: Some(properties),
    };
    let will = old.last_will.map(|v4::LastWill { topic, message, qos, retain }| v5::LastWill {
        topic: topic.into(),
        message,
        qos,
        retain,
        properties: None,
    });
    let login = match old.auth {
        v4::ConnectAuth::None => v5::ConnectAuth::None,
        v4::ConnectAuth::Username { username } => v5::ConnectAuth::Username { username },
        v4::ConnectAuth::UsernamePassword { username, password } => {
            v5::ConnectAuth::UsernamePassword { username, password }
        }
    };
    (connect, will, login)
}

/// For any other refusal, the broker is asked again in 3.1.1.
fn downgrade(code: v5::ConnectReturnCode) -> Option<v4::ConnectReturnCode> {
    match code {
        v5::ConnectReturnCode::Success => Some(v4::ConnectReturnCode::Success),
        v5::ConnectReturnCode::NotAuthorized => Some(v4::ConnectReturnCode::NotAuthorized),
        v5::ConnectReturnCode::BadUserNamePassword => {
            Some(v4::ConnectReturnCode::BadUserNamePassword)
        }
        _ => None,
    }
}

impl Dialect {
    /// A PUBLISH from the broker.
    pub fn read_publish(self, frame: &Frame) -> Result<v5::Publish> {
        let packet = if self == Self::V3 { as_v5(frame)? } else { frame.to_v5()? };
        let v5::Packet::Publish(publish) = packet else { bail!("expected PUBLISH") };
        Ok(publish)
    }

    /// What the client is sent for a packet from the broker.
    pub fn for_client(self, frame: Frame) -> Result<Option<Frame>> {
        if self != Self::Upgraded {
            return Ok(Some(frame));
        }
        Ok(Some(match frame.kind() {
            CONNACK | PUBLISH | SUBACK => Frame::from_v4(&as_v4(&frame)?)?,
            kind @ (PUBACK..=PUBCOMP | UNSUBACK) => {
                let (id, reason) = frame.acknowledges()?;
                // 3.1.1 has no refusal. It lets a broker acknowledge what its access rules discard.
                let is_refusal = kind <= PUBREC && is_failure(reason) && reason != NOT_AUTHORIZED;
                ensure!(!is_refusal, "the broker refused a message, with reason {reason:#04x}");
                Frame::acknowledgement(frame.0[0], id)
            }
            DISCONNECT => return Ok(None),
            _ => frame,
        }))
    }
}

/// A 3.1.1 PUBLISH, SUBSCRIBE or UNSUBSCRIBE. A client's other packets are valid MQTT 5 already.
pub(super) fn as_v5(frame: &Frame) -> Result<v5::Packet> {
    Ok(match frame.to_v4()? {
        v4::Packet::Publish(v4::Publish { dup, qos, retain, topic, pkid, payload }) => {
            let properties = None;
            v5::Packet::Publish(v5::Publish { dup, qos, retain, topic, pkid, payload, properties })
        }
        v4::Packet::Subscribe(v4::Subscribe { pkid, filters }) => {
            let filters = filters.into_iter().map(|it| v5::SubscribeFilter::new(it.path, it.qos));
            let filters = filters.collect();
            v5::Packet::Subscribe(v5::Subscribe { pkid, filters, properties: None })
        }
        v4::Packet::Unsubscribe(v4::Unsubscribe { pkid, topics }) => {
            v5::Packet::Unsubscribe(v5::Unsubscribe { pkid, filters: topics, properties: None })
        }
        other => bail!("unexpected {:?}", other.packet_type()),
    })
}

fn as_v4(frame: &Frame) -> Result<v4::Packet> {
    Ok(match frame.to_v5()? {
        v5::Packet::ConnAck(answer) => {
            let code = downgrade(answer.code).unwrap_or(v4::ConnectReturnCode::ServiceUnavailable);
            v4::Packet::ConnAck(v4::ConnAck::new(code, answer.session_present))
        }
        v5::Packet::Publish(v5::Publish { dup, qos, retain, topic, pkid, payload, .. }) => {
            v4::Packet::Publish(v4::Publish { dup, qos, retain, topic, pkid, payload })
        }
        v5::Packet::SubAck(answer) => {
            let codes = answer.return_codes.into_iter().map(|code| match code {
                v5::SubscribeReasonCode::Success(qos) => v4::SubscribeReasonCode::Success(qos),
                _ => v4::SubscribeReasonCode::Failure,
            });
            v4::Packet::SubAck(v4::SubAck::new(answer.pkid, codes.collect()))
        }
        other => bail!("unexpected {:?}", other.packet_type()),
    })
}
