use std::collections::HashMap;

use rtd_service::settings::parse_from;

use super::*;
use crate::routing::Scheme;

const THREE: &str = "NMI_MQTT_ENABLED=True NMI_MQTT_BROKER_URI=mqtt://n AV_MQTT_ENABLED=TRUE \
    AV_MQTT_BROKER_URI=tcp://a MB_MQTT_ENABLED=true MB_MQTT_BROKER_URI=ssl://m";
const ETX: &str = "ETX_ENABLED=true ETX_PARTNER_API_BASE_URI=https://p ETX_PARTNER_API_USERNAME=u \
    ETX_PARTNER_API_PASSWORD=hunter2 ETX_MEC_LATITUDE=40 ETX_MEC_LONGITUDE=-100";

fn plan(parts: &[&str]) -> Result<Plan> {
    let words =
        ["KAFKA_BOOTSTRAP_SERVERS=k:1"].iter().chain(parts).flat_map(|part| part.split(' '));
    let last_wins: HashMap<_, _> = words.filter_map(|word| word.split_once('=')).collect();
    let pairs = Vec::from_iter(last_wins);
    Plan::read(&parse_from(&[], &pairs)?, &Variables::new(pairs))
}

fn targets(parts: &[&str]) -> Vec<Target> {
    plan(parts).unwrap().brokers.into_iter().map(|(target, _)| target).collect()
}

#[test]
fn a_broker_must_be_both_a_target_and_enabled() {
    let names =
        |parts| targets(parts).iter().map(|target| target.name).collect::<Vec<_>>().join(",");
    let multi = "ETX_MQTT_MULTI_BROKER_ENABLED=true";
    assert_eq!(names(&[THREE]), "NMI,AV,MB");
    assert_eq!(names(&[THREE, ETX]), "ETX");
    assert_eq!(names(&[THREE, ETX, "ETX_MQTT_BROKER_TYPE=av"]), "AV");
    let (all, listed) = (
        [THREE, ETX, multi, "AV_MQTT_ENABLED="],
        [THREE, multi, "ETX_MQTT_MULTI_BROKER_TARGETS=mb,ETX,MB,\r"],
    );
    assert_eq!(names(&all), "ETX,NMI,MB");
    assert_eq!(names(&listed), "MB");
}

#[test]
fn the_nmi_recipe_needs_only_the_shared_address() {
    let plan = plan(&["ETX_ENABLED=true ETX_MQTT_BROKER_TYPE=NMI ETX_MQTT_BROKER_URI=mqtt://n:1"])
        .unwrap();
    let [(target, Address::Fixed(endpoint))] = &plan.brokers[..] else { panic!("{plan:?}") };
    assert_eq!((target.name, endpoint.client_id.as_str()), ("NMI", "jpo-mec-deposit-nmi"));
    assert_eq!(endpoint.url.to_string(), "mqtt://n:1");
    assert!(plan.partner.is_none());
}

#[test]
fn groups_and_topics_have_the_originals_names() {
    let plan = plan(&[
        ETX,
        "ETX_DEPOSITORS_GEOHASH_MQTT_ENABLED=true DEPOSITORS_MAP_MQTT_KAFKA_TOPIC=maps",
    ])
    .unwrap();
    let inputs = plan.mqtt_inputs.iter().map(|(_, input)| input);
    let inputs =
        inputs.chain(plan.api_inputs.iter().map(|(_, input)| input)).chain([&plan.map_collector]);
    let expected = [
        "bsm-mqtt-depositor topic.OdeBsmJson",
        "psm-mqtt-depositor topic.OdePsmJson",
        "spat-mqtt-depositor topic.OdeSpatJson",
        "tim-mqtt-depositor topic.OdeTimJson",
        "map-mqtt-depositor maps",
        "sdsm-mqtt-depositor topic.OdeSdsmJson",
        "geohash-mqtt-publisher topic.GeoHashRoutedMsg",
        "tim-api-depositor topic.OdeTimJsonTMCFiltered",
        "map-api-depositor topic.OdeMapJson",
        "map-collector maps",
    ];
    let found: Vec<_> = inputs.map(|input| format!("{} {}", input.group, input.topic)).collect();
    assert_eq!(found, expected.map(|text| format!("jpo-mec-deposit-{text}")));
    assert!(!format!("{plan:?}").contains("hunter2"));
}

#[test]
fn a_brokers_own_value_wins_for_that_broker_alone() {
    let own = "DEPOSITORS_BSM_MQTT_ENABLED=false \
        AV_MQTT_BROKERS_AV_DEPOSITORS_BSM_MQTT_ENABLED=true \
        DEPOSITORS_STALE_MESSAGE_THRESHOLD=500 AV_DEPOSITORS_STALE_MESSAGE_THRESHOLD=9000 \
        MB_DEPOSITORS_STALE_MESSAGE_THRESHOLD=0 DEPOSITORS_SPAT_BLOCKED_INTERSECTIONS=1,2 \
        MB_DEPOSITORS_SPAT_INTERSECTION_FILTER_ENABLED=true NMI_MQTT_PUBLISH_RATE=-4";
    let found: Vec<_> = (targets(&[THREE, own]).iter())
        .map(|Target { rules, rate, .. }| {
            let has_bsm = rules.sources.contains(&Source::Ode(Kind::BSM));
            (has_bsm, rules.stale_after_millis, rules.filter.blocked.len(), rate.unwrap().get())
        })
        .collect();
    assert_eq!(found, [(false, 500, 0, 1), (true, 9000, 0, 100), (false, 500, 2, 100)]);
}

#[test]
fn etx_levels_are_spelled_as_etx_does_and_stay_levels() {
    let own = "ETX_CLIENT_TYPE=vehicle ETX_MQTT_VENDOR=a/# ETX_MQTT_MESSAGE_FORMAT=J2735_GR \
        ETX_MQTT_BROKERS_DEPOSITORS_SDSM_MQTT_ENABLED=False";
    let rules = targets(&[ETX, own]).remove(0).rules;
    let levels = "Vehicle/Application/a%2F%23/j2735_gr".into();
    assert_eq!(rules.scheme, Scheme::Etx { levels, has_envelope: true });
    assert_eq!(rules.sources, Source::MEC[..5]);
}

#[test]
fn profiles_choose_how_kafka_is_reached() {
    let property = |part, name| {
        plan(&[THREE, part]).unwrap().connection.client_config().get(name).unwrap().to_owned()
    };
    assert_eq!(property("SPRING_PROFILES_ACTIVE=docker", "bootstrap.servers"), "k:1");
    assert_eq!(property("SPRING_PROFILES_ACTIVE=local", "bootstrap.servers"), "localhost:9092");
    let confluent = "SPRING_PROFILES_ACTIVE=confluent CONFLUENT_KEY=k CONFLUENT_SECRET=s";
    assert_eq!(property(confluent, "security.protocol"), "SASL_SSL");
}

#[test]
fn a_bad_setting_is_named_and_not_quoted() {
    for (parts, name) in [
        (["", ""], "MQTT_URL"),
        ([THREE, "NMI_MQTT_PRECISION=5"], "NMI_MQTT_PRECISION"),
        ([THREE, "MB_MQTT_BROKER_URI="], "MB_MQTT_BROKER_URI"),
        ([THREE, "MB_MQTT_PASSWORD=hunter2"], "MB_MQTT_USERNAME"),
        ([THREE, "AV_MQTT_BROKER_URI=ws://me:hunter2@a"], "AV_MQTT_BROKER_URI"),
        ([THREE, "AV_MQTT_ENABLED=hunter2"], "AV_MQTT_ENABLED"),
        ([THREE, "SPRING_PROFILES_ACTIVE=confluent"], "CONFLUENT_KEY"),
        ([THREE, "KAFKA_BOOTSTRAP_SERVERS="], "KAFKA_BOOTSTRAP_SERVERS"),
        ([ETX, "ETX_MQTT_USE_REGISTRATION=false"], "ETX_MQTT_USE_TLS"),
        ([ETX, "ETX_MEC_LATITUDE=NaN"], "ETX_MEC_LATITUDE"),
        ([ETX, "ETX_PARTNER_API_BASE_URI="], "ETX_PARTNER_API_BASE_URI"),
    ] {
        let error = format!("{:#}", plan(&parts).unwrap_err());
        assert!(error.contains(name) && !error.contains("hunter2"), "{name}: {error}");
    }
}
