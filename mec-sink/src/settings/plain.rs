//! The settings of the plain broker that takes buses as JSON.

use std::num::NonZeroU32;
use std::path::PathBuf;

use anyhow::{Context, Result};
use rtd_mqtt::{Endpoint, QoS, trust_file};
use rtd_service::Secret;

use crate::dispatch::Target;
use crate::routing::Rules;

pub const PLAIN_BROKER: &str = "MQTT";

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Buses over MQTT")]
pub struct MqttSettings {
    /// Broker to publish enriched buses to as JSON: mqtt[s]://[USER:PASSWORD@]HOST[:PORT]
    #[arg(long, env, value_name = "URL")]
    mqtt_url: Option<Secret>,

    /// The levels before [FEED/]ROUTE/VEHICLE/GEOHASH
    #[arg(long, env, value_name = "LEVELS", default_value = "rtd/bus", value_parser = prefix)]
    pub(crate) mqtt_topic_prefix: String,

    /// Must differ between instances [default: a random one]
    #[arg(long, env, value_name = "ID")]
    mqtt_client_id: Option<String>,

    /// PEM file of the authorities to trust for mqtts [default: the system's]
    #[arg(long, env, value_name = "FILE")]
    mqtt_ca_file: Option<PathBuf>,

    /// Publishes a second; the rest wait [default: no limit]
    #[arg(long, env, value_name = "N")]
    mqtt_publish_rate: Option<NonZeroU32>,
}

impl MqttSettings {
    pub fn is_configured(&self) -> bool {
        self.mqtt_url.is_some()
    }

    /// `None` without `MQTT_URL`.
    pub fn endpoint(&self) -> Result<Option<Endpoint>> {
        Ok(self.broker()?.map(|(_, endpoint)| endpoint))
    }

    pub(crate) fn broker(&self) -> Result<Option<(Target, Endpoint)>> {
        let Some(url) = &self.mqtt_url else { return Ok(None) };
        // Every broker takes an id of up to 23 letters and digits.
        let random_id = || format!("rtd{:016x}", uuid::Uuid::new_v4().as_u64_pair().1);
        let endpoint = Endpoint {
            url: url.expose().parse().context("MQTT_URL")?,
            client_id: self.mqtt_client_id.clone().unwrap_or_else(random_id),
            tls: self
                .mqtt_ca_file
                .as_deref()
                .map(trust_file)
                .transpose()
                .context("MQTT_CA_FILE")?,
            greeting: None,
        };
        let target = Target {
            name: PLAIN_BROKER,
            rules: Rules::plain(),
            qos: QoS::AtLeastOnce,
            in_flight: 100,
            rate: self.mqtt_publish_rate,
            breaker_threshold: None,
        };
        Ok(Some((target, endpoint)))
    }
}

fn prefix(text: &str) -> Result<String, &'static str> {
    let levels = text.trim_end_matches('/');
    let is_legal = |byte: u8| byte.is_ascii_graphic() && !b"+#$".contains(&byte);
    if (1..=200).contains(&levels.len()) && levels.bytes().all(is_legal) {
        Ok(levels.to_owned())
    } else {
        Err("use up to 200 ASCII characters, without spaces, '+', '#' and '$'")
    }
}
