//! Which of the four MEC brokers are used, and each one's rules and address.

use std::num::NonZeroU32;

use anyhow::{Result, ensure};
use rtd_mqtt::{BrokerUrl, Endpoint, QoS, trust_file};
use rtd_service::Secret;

use super::etx;
use super::variables::{Variables, choose};
use crate::dispatch::Target;
use crate::etx::EtxSettings;
use crate::kind::Source;
use crate::routing::{IntersectionFilter, Rules, Scheme};

const BROKERS: [&str; 4] = ["ETX", "NMI", "AV", "MB"];
const DEFAULT_STALE_MILLIS: u32 = 250;
const DEFAULT_MAX_CELLS: usize = 1024;

#[derive(Debug)]
pub enum Address {
    Etx(Box<EtxSettings>),
    Fixed(Endpoint),
}

pub(super) fn read(variables: &Variables) -> Result<Vec<(Target, Address)>> {
    let is_multi = variables.get("ETX_MQTT_MULTI_BROKER_ENABLED").flag(false)?;
    let is_etx_enabled = variables.get("ETX_ENABLED").flag(false)?;
    let mut names = if is_multi {
        let listed = variables.get("ETX_MQTT_MULTI_BROKER_TARGETS");
        listed.list(|name| choose(&BROKERS, name))?.unwrap_or(BROKERS.to_vec())
    } else {
        vec![variables.get("ETX_MQTT_BROKER_TYPE").choice(&BROKERS, "ETX")?]
    };
    if names == ["ETX"] && !is_etx_enabled {
        names = BROKERS[1..].to_vec();
    }
    let is_sole = !is_multi && names.len() == 1;

    let mut brokers = Vec::new();
    for name in BROKERS.into_iter().filter(|name| names.contains(name)) {
        if name != "ETX" {
            brokers.extend(g32(variables, name, is_sole)?);
        } else if is_etx_enabled {
            let target = Target {
                name,
                rules: rules(variables, name, etx::scheme(variables)?, 7)?,
                qos: QoS::AtMostOnce,
                in_flight: 10,
                rate: Some(rate(variables, "ETX_PUBLISH_RATE", 50)?),
                breaker_threshold: None,
            };
            brokers.push((target, Address::Etx(Box::new(etx::client(variables)?))));
        }
    }
    Ok(brokers)
}

/// NMI, AV or MB, if enabled. The sole target may also be set up by `ETX_MQTT_BROKER_URI` alone.
fn g32(
    variables: &Variables,
    name: &'static str,
    is_sole: bool,
) -> Result<Option<(Target, Address)>> {
    let own = |suffix: &str| variables.get(format!("{name}_MQTT_{suffix}"));
    let shared_uri =
        Some(variables.get("ETX_MQTT_BROKER_URI")).filter(|uri| is_sole && uri.text.is_some());
    if !own("ENABLED").flag(shared_uri.is_some())? {
        return Ok(None);
    }
    let uri = shared_uri.into_iter().fold(own("BROKER_URI"), |own, shared| own.or(shared));
    let mut url: BrokerUrl = uri.required()?;
    url.username = own("USERNAME").text.map(Secret::new).or(url.username);
    url.password = own("PASSWORD").text.map(Secret::new).or(url.password);
    ensure!(
        url.username.is_some() || url.password.is_none(),
        "{name}_MQTT_USERNAME is not set, and the password needs it"
    );
    let endpoint = Endpoint {
        url,
        client_id: own("CLIENT_ID").text_or(&format!("jpo-mec-deposit-{}", name.to_lowercase())),
        tls: own("CA_FILE").parse_with(|file| trust_file(file.as_ref()))?,
        greeting: None,
    };
    let precision = own("PRECISION").number(6..=8)?.unwrap_or(7);
    let qos = own("QOS").number(0..=2_usize)?.unwrap_or(0);
    let threshold = own("CIRCUIT_BREAKER_FAILURE_THRESHOLD").number(i32::MIN..=i32::MAX)?;
    let target = Target {
        name,
        rules: rules(variables, name, Scheme::G32, precision)?,
        qos: [QoS::AtMostOnce, QoS::AtLeastOnce, QoS::ExactlyOnce][qos],
        // Mosquitto, by default, takes no more unfinished QoS 2 exchanges than 20.
        in_flight: if qos == 2 { 10 } else { 100 },
        rate: Some(rate(variables, &format!("{name}_MQTT_PUBLISH_RATE"), 100)?),
        breaker_threshold: Some(threshold.unwrap_or(10).max(1).unsigned_abs()),
    };
    Ok(Some((target, Address::Fixed(endpoint))))
}

fn rate(variables: &Variables, name: &str, default: i32) -> Result<NonZeroU32> {
    let rate = variables.get(name).number(i32::MIN..=i32::MAX)?.unwrap_or(default);
    Ok(NonZeroU32::new(rate.max(0).unsigned_abs()).unwrap_or(NonZeroU32::MIN))
}

fn rules(variables: &Variables, name: &str, scheme: Scheme, precision: usize) -> Result<Rules> {
    let mut sources = Vec::new();
    for source in Source::MEC {
        let switch = format!("{}_MQTT_ENABLED", source.name());
        let own = (variables.get(format!("{name}_MQTT_BROKERS_{name}_DEPOSITORS_{switch}")))
            .or(variables.get(format!("{name}_MQTT_BROKERS_DEPOSITORS_{switch}")));
        if own.or(variables.depositors(&switch)).flag(matches!(source, Source::Ode(_)))? {
            sources.push(source);
        }
    }

    let own = |suffix: &str| variables.get(format!("{name}_DEPOSITORS_{suffix}"));
    let own_or_shared = |suffix: &str| own(suffix).or(variables.depositors(suffix));
    let ids = |suffix: &str| -> Result<_> {
        let id = |text: &str| text.parse().map_err(|_| "expected ids from 0 to 65535, with commas");
        Ok(own_or_shared(suffix).list(id)?.unwrap_or_default())
    };
    let mut filter = IntersectionFilter::default();
    if own_or_shared("SPAT_INTERSECTION_FILTER_ENABLED").flag(false)? {
        filter.allowed = ids("SPAT_ALLOWED_INTERSECTIONS")?;
        filter.blocked = ids("SPAT_BLOCKED_INTERSECTIONS")?;
    }
    let stale = "STALE_MESSAGE_THRESHOLD";
    let stale_after = own(stale).positive()?.or(variables.depositors(stale).positive()?);
    Ok(Rules {
        sources,
        scheme,
        precision,
        stale_after_millis: stale_after.unwrap_or(DEFAULT_STALE_MILLIS).into(),
        filter,
        max_cells: own_or_shared("TIM_MAX_CELLS").number(1..=100_000)?.unwrap_or(DEFAULT_MAX_CELLS),
    })
}
