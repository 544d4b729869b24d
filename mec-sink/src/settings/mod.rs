//! Checks all settings at start: the pipeline's own, and jpo-mec-deposit's variables.

mod brokers;
mod etx;
mod plain;
#[cfg(test)]
mod tests;
mod variables;

use std::time::Duration;

use anyhow::{Result, ensure};
pub(crate) use brokers::Address;
use kstreams::kafka::Connection;
pub use plain::MqttSettings;
pub(crate) use plain::PLAIN_BROKER;
use rtd_mqtt::{Endpoint, PrioritySettings};
use rtd_service::input::long_polling;
use rtd_service::settings::topic_name;
use rtd_service::{ApplicationSettings, KafkaSettings, MonitorSettings, Secret, TopicSettings};
pub use variables::Variables;

use crate::dispatch::Target;
use crate::etx::PartnerSettings;
use crate::kind::{Kind, Source};

/// Deposits V2X messages and enriched buses from Kafka on MQTT brokers.
#[derive(Debug, clap::Parser)]
#[command(name = "mec-sink", version)]
#[command(after_help = "The MEC brokers and the ODE's topics are set by the variables of \
    jpo-mec-deposit, such as NMI_MQTT_ENABLED and NMI_MQTT_BROKER_URI: see docs/mec.md.")]
pub struct Settings {
    #[command(flatten)]
    pub(crate) mqtt: MqttSettings,
    #[command(flatten)]
    pub(crate) priorities: PrioritySettings,
    #[command(flatten)]
    pub(crate) kafka: KafkaSettings,
    #[command(flatten)]
    pub(crate) topics: TopicSettings,
    #[command(flatten)]
    pub(crate) application: ApplicationSettings,
    #[command(flatten)]
    pub(crate) monitor: MonitorSettings,
}

impl Settings {
    /// Those of jpo-mec-deposit's variables that have a say with the present environment.
    pub fn variables_in_use(&self) -> Vec<String> {
        let variables = Variables::from_environment();
        // The run reports an error, after the warning about a misspelt name that may explain it.
        let _ = Plan::read(self, &variables);
        variables.into_names_asked_for()
    }
}

/// A topic, and the consumer group that reads it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Input {
    /// The group's name after its prefix.
    pub name: String,
    pub group: String,
    pub topic: String,
}

/// What jpo-mec-deposit's variables ask for.
#[derive(Debug)]
pub(crate) struct Plan {
    pub connection: Connection,
    pub concurrency: usize,
    pub brokers: Vec<(Target, Address)>,
    /// Only those that some broker wants.
    pub mqtt_inputs: Vec<(Source, Input)>,
    pub api_inputs: Vec<(Kind, Input)>,
    pub map_collector: Input,
    pub partner: Option<PartnerSettings>,
    pub previews_tims: bool,
    /// For the polygon publisher of jpo-mec-deposit after 2.0.0, which this does not have.
    pub asks_for_polygons: bool,
    pub metrics_topic: Option<String>,
}

impl Plan {
    pub fn read(settings: &Settings, variables: &Variables) -> Result<Self> {
        let brokers = brokers::read(variables)?;
        let prefix = variables.get("KAFKA_CONSUMER_GROUP_ID").text_or("jpo-mec-deposit");
        let input = |name: &str, role: &str, way: &str, default: &str| -> Result<Input> {
            let topic = variables.depositors(&format!("{name}_{way}_KAFKA_TOPIC"));
            let topic = topic.parse_with(topic_name)?.unwrap_or_else(|| default.into());
            let name = format!("{}-{role}", name.to_lowercase());
            Ok(Input { group: format!("{prefix}-{name}"), name, topic })
        };

        let mut mqtt_inputs = Vec::new();
        for source in Source::MEC {
            let (role, topic) = match source {
                Source::Ode(kind) => ("mqtt-depositor", ode_topic(kind)),
                Source::Geohash => ("mqtt-publisher", "topic.GeoHashRoutedMsg".into()),
                _ => ("mqtt-depositor", settings.topics.enriched_topic.clone()),
            };
            if brokers.iter().any(|(target, _)| target.rules.sources.contains(&source)) {
                mqtt_inputs.push((source, input(source.name(), role, "MQTT", &topic)?));
            }
        }

        // Without its address, the Partner API is needed only by what asks for it by name.
        let has_partner = variables.get("ETX_PARTNER_API_BASE_URI").text.is_some();
        let is_etx_enabled = variables.get("ETX_ENABLED").flag(false)?;
        let mut api_inputs = Vec::new();
        for (kind, topic) in
            [(Kind::TIM, "topic.OdeTimJsonTMCFiltered"), (Kind::MAP, "topic.OdeMapJson")]
        {
            let switch = variables.depositors(&format!("{}_API_ENABLED", kind.name));
            if switch.flag(has_partner)? && is_etx_enabled {
                api_inputs.push((kind, input(kind.name, "api-depositor", "API", topic)?));
            }
        }
        let previews_tims =
            variables.depositors("TIM_MQTT_GEOFENCE_PREVIEW_ENABLED").flag(false)?;
        let registers = brokers
            .iter()
            .any(|(_, address)| matches!(address, Address::Etx(etx) if etx.registration.is_some()));
        let needs_partner = registers || previews_tims || !api_inputs.is_empty();
        ensure!(
            settings.mqtt.is_configured() || !mqtt_inputs.is_empty() || !api_inputs.is_empty(),
            "there is nowhere to deposit: set MQTT_URL, or enable a target broker with \
             ETX_ENABLED, NMI_MQTT_ENABLED, AV_MQTT_ENABLED or MB_MQTT_ENABLED"
        );

        let metrics_topic = variables.get("METRICS_KAFKA_TOPIC").parse_with(topic_name)?;
        let metrics_topic = metrics_topic.unwrap_or_else(|| "topic.MecDepositMetrics".into());
        Ok(Self {
            connection: connection(settings.kafka.clone(), variables)?,
            concurrency: variables.get("KAFKA_CONCURRENCY").number(1..=64)?.unwrap_or(1),
            brokers,
            mqtt_inputs,
            api_inputs,
            map_collector: input("MAP", "collector", "MQTT", &ode_topic(Kind::MAP))?,
            partner: needs_partner.then(|| etx::partner(variables)).transpose()?,
            previews_tims,
            asks_for_polygons: variables.depositors("POLYGON_MQTT_ENABLED").flag(false)?,
            metrics_topic: variables.get("METRICS_ENABLED").flag(true)?.then_some(metrics_topic),
        })
    }
}

/// The enabled MEC brokers that can be reached without registering, each with its name.
pub fn fixed_brokers(variables: &Variables) -> Result<Vec<(&'static str, Endpoint)>> {
    let fixed = |(target, address): (Target, Address)| match address {
        Address::Fixed(endpoint) => Some((target.name, endpoint)),
        Address::Etx(_) => None,
    };
    Ok(brokers::read(variables)?.into_iter().filter_map(fixed).collect())
}

fn ode_topic(kind: Kind) -> String {
    let (initial, rest) = kind.name.split_at(1);
    format!("topic.Ode{initial}{}Json", rest.to_lowercase())
}

fn connection(mut kafka: KafkaSettings, variables: &Variables) -> Result<Connection> {
    let profiles = variables.get("SPRING_PROFILES_ACTIVE").text_or("").to_lowercase();
    let has_profile = |name| profiles.split(',').any(|profile| profile.trim() == name);
    if kafka.bootstrap_servers.is_none() {
        kafka.bootstrap_servers = Some(if has_profile("local") {
            tracing::info!("SPRING_PROFILES_ACTIVE is local, so Kafka is at localhost:9092");
            "localhost:9092".into()
        } else {
            variables.get("KAFKA_BOOTSTRAP_SERVERS").required()?
        });
    }
    let mut connection = kafka.connection()?;
    if has_profile("confluent") {
        let secret = |name| variables.get(name).required::<Secret>();
        connection = (connection.set("security.protocol", "SASL_SSL"))
            .set("sasl.mechanism", "PLAIN")
            .set("sasl.username", secret("CONFLUENT_KEY")?.expose())
            .set("sasl.password", secret("CONFLUENT_SECRET")?.expose());
    }
    // It may not be shorter than the session timeout.
    let poll_interval = variables.get("KAFKA_MAX_POLL_INTERVAL_MS").number(1..=86_400_000)?;
    // With a consumer for each input, their fetches are most of what an idle process does.
    Ok(long_polling(&connection, Duration::from_secs(1))
        .set("max.poll.interval.ms", poll_interval.unwrap_or(120_000).max(45_000).to_string()))
}
