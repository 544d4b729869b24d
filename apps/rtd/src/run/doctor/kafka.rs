//! Asks the brokers about the pipeline's topics and rights, and the registry whether it answers.

use std::collections::HashMap;

use anyhow::{Result, bail};
use kstreams::kafka::Connection;
use kstreams::serdes::{Avro, Serde, SerdeError};
use kstreams::{Error, RawRecord};
use kstreams_kafka::plumbing::Inspector;
use rtd_model::{Table, topics};

use super::{Finding, Findings, Settings};

const BROKERS_REMEDY: &str = "check BOOTSTRAP_SERVERS, SECURITY_PROTOCOL and the SASL_ settings";

struct Topic {
    name: String,
    /// What the stages together do with it.
    rights: &'static [&'static str],
    /// Whether retention would delete records that are still needed.
    must_be_compact: bool,
}

pub(super) fn check(settings: &Settings, findings: &mut Findings) {
    let Some(servers) = &settings.kafka.bootstrap_servers else {
        return findings.add(Finding::ok("kafka", "none; the job runs embedded"));
    };
    match settings.kafka.connection().and_then(|it| Ok((check_topics(settings, &it)?, it))) {
        Ok((topics, connection)) => {
            findings.add(Finding::ok("kafka", format!("{servers} answers")));
            topics.into_iter().for_each(|finding| findings.add(finding));
            findings.add(check_group(settings, &connection));
        }
        Err(error) => findings.add(Finding::fault("kafka", format!("{error:#}"), BROKERS_REMEDY)),
    }
    let remedy = "check SCHEMA_REGISTRY_URL and the registry's login";
    findings.add(Finding::of("registry", check_registry(settings), remedy));
}

fn topics_of(settings: &Settings) -> Vec<Topic> {
    let (names, positions) = (&settings.topics, &settings.topics.position_topic);
    let both = |name| Topic { name, rights: &["READ", "WRITE"], must_be_compact: false };
    let written = |name| Topic { rights: &["WRITE"], ..both(name) };
    let compact = |name| Topic { must_be_compact: true, ..both(name) };
    let mut all = vec![
        both(positions.clone()),
        both(topics::progress(positions)),
        written(topics::rejected(positions)),
        compact(topics::timetables(positions)),
        // It stands for all of the job's own topics, which share its prefix.
        compact(format!("{}-offsets", settings.application.application_id)),
    ];
    let has_analytics = settings.stream.analytics.is_enabled;
    let tables = Table::ALL.into_iter().filter(|it| has_analytics || *it == Table::POSITIONS);
    all.extend(tables.map(|table| both(table.topic(&names.enriched_topic))));
    all.extend(has_analytics.then(|| written(names.analytics_topic(topics::VEHICLE_LATEST))));
    all
}

/// Fails if the brokers cannot be asked at all.
fn check_topics(settings: &Settings, connection: &Connection) -> Result<Vec<Finding>> {
    let (inspector, topics) = (Inspector::new(connection)?, topics_of(settings));
    let (mut findings, mut partitions) = (Vec::new(), HashMap::new());
    for Topic { name, rights, must_be_compact } in &topics {
        let grant = |rights: &[&str]| {
            format!("grant this account {} on the topic {name}", rights.join(" and "))
        };
        let facts = match inspector.topic(name) {
            Ok(Some(facts)) => facts,
            Ok(None) => {
                if let Err(error) = inspector.rehearse_creation(&settings.topics.spec(name)) {
                    let remedy = "create it, or grant CREATE on it and check REPLICATION_FACTOR";
                    findings.push(Finding::fault("topics", error, remedy));
                }
                continue;
            }
            Err(Error::Refused { action, .. }) if action.contains(name.as_str()) => {
                findings.push(Finding::fault(
                    "rights",
                    format!("this account may not see {name}"),
                    grant(rights),
                ));
                continue;
            }
            Err(error) => return Err(error.into()),
        };
        partitions.insert(name.clone(), facts.partitions);
        let is_missing =
            |right: &&str| facts.rights.as_ref().is_some_and(|all| !all.contains(*right));
        if let missing @ [_, ..] = &Vec::from_iter(rights.iter().copied().filter(is_missing))[..] {
            let text = format!("this account may not {} {name}", missing.join(" or "));
            findings.push(Finding::fault("rights", text, grant(missing)));
        }
        if let Some(policy) = facts.cleanup_policy.filter(|it| *must_be_compact && it != "compact")
        {
            let text = format!("{name} has cleanup.policy={policy}, and so loses old records");
            findings.push(Finding::fault("topics", text, "set its cleanup.policy to compact"));
        }
    }
    let positions = &settings.topics.position_topic;
    let progress = topics::progress(positions);
    if let (Some(wanted), Some(found)) = (partitions.get(positions), partitions.get(&progress))
        && wanted != found
    {
        let text = format!("{positions} has {wanted} partitions, and {progress} has {found}");
        findings.push(Finding::fault(
            "topics",
            text,
            "give both as many, restart the feed, and run `rtd reset`",
        ));
    }
    if findings.is_empty() {
        let (there, missing) = (partitions.len(), topics.len() - partitions.len());
        findings.push(Finding::ok(
            "topics",
            format!(
                "{there} are there with the rights that they need, and {missing} can be created"
            ),
        ));
    }
    Ok(findings)
}

fn check_group(settings: &Settings, connection: &Connection) -> Finding {
    let group = &settings.application.application_id;
    match Inspector::try_group(connection, group, &settings.topics.position_topic) {
        Ok(()) => Finding::ok("group", format!("this account may see {group}")),
        Err(Error::Refused { .. }) => Finding::fault(
            "rights",
            format!("this account may not see the group {group}"),
            format!("grant this account READ on the groups that start with {group}"),
        ),
        Err(error) => Finding::fault("group", error, "try again, and check the brokers' health"),
    }
}

/// Asks for a schema that no registry has. Only one that works says so.
fn check_registry(settings: &Settings) -> Result<&'static str> {
    let frame = [&[0][..], &i32::MAX.to_be_bytes()].concat();
    let record = RawRecord::new(&settings.topics.position_topic, "", frame, 0);
    match Avro::any(&settings.kafka.registry()?).decode_value(&record) {
        Err(SerdeError::Unavailable(cause)) => bail!(cause),
        _ => Ok("it answers, and takes the login"),
    }
}
