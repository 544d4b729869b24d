//! The settings of the ETX client and the Partner API.

use anyhow::{Context, Result, ensure};
use rtd_mqtt::escape_level;
use url::Url;

use super::variables::Variables;
use crate::etx::{EtxSettings, PartnerSettings, RegistrationSettings};
use crate::routing::Scheme;

const CLIENT_TYPES: [&str; 6] = [
    "Vehicle",
    "VulnerableRoadUser",
    "TrafficLightController",
    "InfrastructureSensor",
    "OnboardSensor",
    "Software",
];
const CLIENT_SUBTYPES: [&str; 19] = [
    "PassengerCar",
    "Truck",
    "Bus",
    "EmergencyVehicle",
    "SchoolBus",
    "MaintenanceVehicle",
    "Pedestrian",
    "Bicycle",
    "Scooter",
    "Motorcycle",
    "RoadSideUnit",
    "Camera",
    "Lidar",
    "Radar",
    "InductiveLoop",
    "MagneticSensor",
    "Platform",
    "Application",
    "NA",
];
const FORMATS: [&str; 4] = ["j2735", "j2735_gr", "avro", "json"];

fn client_types(variables: &Variables) -> Result<(&'static str, &'static str)> {
    Ok((
        variables.get("ETX_CLIENT_TYPE").choice(&CLIENT_TYPES, "Software")?,
        variables.get("ETX_CLIENT_SUB_TYPE").choice(&CLIENT_SUBTYPES, "Application")?,
    ))
}

pub(super) fn scheme(variables: &Variables) -> Result<Scheme> {
    let (client_type, subtype) = client_types(variables)?;
    let vendor = variables.get("ETX_MQTT_VENDOR").text_or("Public");
    let format = variables.get("ETX_MQTT_MESSAGE_FORMAT").choice(&FORMATS, "j2735")?;
    let levels = format!("{client_type}/{subtype}/{}/{format}", escape_level(&vendor));
    Ok(Scheme::Etx { levels, has_envelope: format == "j2735_gr" })
}

pub(super) fn client(variables: &Variables) -> Result<EtxSettings> {
    let use_tls = variables.get("ETX_MQTT_USE_TLS").flag(true)?;
    let registers = variables.get("ETX_MQTT_USE_REGISTRATION").flag(true)?;
    ensure!(registers || !use_tls, "ETX_MQTT_USE_TLS needs ETX_MQTT_USE_REGISTRATION=true");
    let uri = variables.get("ETX_MQTT_BROKER_URI");
    Ok(EtxSettings {
        use_tls,
        requires_session_id: variables.get("ETX_MQTT_REQUIRE_SESSION_ID").flag(true)?,
        url: if registers { uri.parse_with(str::parse)? } else { Some(uri.required()?) },
        client_id: variables.get("ETX_MQTT_CLIENT_ID").text.map(Into::into),
        registration: registers.then(|| registration(variables)).transpose()?,
    })
}

fn registration(variables: &Variables) -> Result<RegistrationSettings> {
    let (client_type, client_subtype) = client_types(variables)?;
    let degrees = |name: &str, limit: f64| {
        variables.get(name).number(-limit..=limit)?.with_context(|| format!("{name} is not set"))
    };
    let threshold = variables.get("ETX_REGISTRATION_REFRESH_FAILURE_THRESHOLD").positive()?;
    Ok(RegistrationSettings {
        client_type,
        client_subtype,
        vendor: variables.get("ETX_REGISTRATION_VENDOR").text.map(Into::into),
        network_type: variables.get("ETX_NETWORK_TYPE").choice(&["non-VZ", "VZ"], "non-VZ")?,
        latitude: degrees("ETX_MEC_LATITUDE", 90.0)?,
        longitude: degrees("ETX_MEC_LONGITUDE", 180.0)?,
        uses_cache: variables.get("ETX_CACHE_REGISTRATION").flag(true)?,
        folder: variables.get("ETX_CERT_PATH").text_or("resources/etx").into(),
        refresh_threshold: threshold.unwrap_or(10),
    })
}

pub(super) fn partner(variables: &Variables) -> Result<PartnerSettings> {
    let base_url = variables.get("ETX_PARTNER_API_BASE_URI").parse_with(|text| {
        let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        url.ok_or("expected an http or https URL")
    })?;
    Ok(PartnerSettings {
        base_url: base_url.context("ETX_PARTNER_API_BASE_URI is not set")?,
        username: variables.get("ETX_PARTNER_API_USERNAME").required()?,
        password: variables.get("ETX_PARTNER_API_PASSWORD").required()?,
        ca_file: variables.get("ETX_PARTNER_API_CA_FILE").parse_with(str::parse)?,
    })
}
