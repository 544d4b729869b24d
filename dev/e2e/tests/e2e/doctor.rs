//! `rtd doctor` on real servers.

use std::process::Command;

use anyhow::Result;
use kstreams::kafka::{TopicSpec, create_topics};
use rtd_e2e::{Mosquitto, Pipeline, Process, Search};
use rtd_model::topics;

use crate::confluent::python;
use crate::oauth::{unsigned_token, use_tokens_from};

/// Whether it passed, and the lines of its findings.
fn examine(command: &mut Command) -> Result<(bool, String)> {
    let mut doctor = Process::spawn(command.arg("doctor"))?;
    Ok((doctor.wait()?.success(), doctor.output()?))
}

fn failures(findings: &str) -> Vec<&str> {
    let failed = findings.lines().filter_map(|line| line.strip_prefix("FAIL"));
    failed.filter_map(|line| line.split_whitespace().next()).collect()
}

#[test]
fn a_sound_set_up_passes_and_is_left_as_it_was() -> Result<()> {
    let (pipeline, broker) = (Pipeline::new("doctor")?, Mosquitto::start()?);
    let search = Search::new(&pipeline.servers, &pipeline)?;
    let mut command = search.command(&pipeline, "rtd")?;
    command.env("SIMULATE", "true").env("MQTT_URL", broker.url());
    let (is_sound, findings) = examine(command.env("ARCHIVE_DIR", pipeline.path("archive")))?;
    assert!(is_sound, "{findings}");
    for subject in ["kafka", "topics", "group", "registry", "archive", "elastic", "mqtt"] {
        assert!(findings.contains(&format!("ok    {subject} ")), "{findings}");
    }
    assert!(pipeline.read(&pipeline.positions).is_err());
    assert!(!pipeline.path("archive").exists() && !pipeline.path("state").exists());
    let templates = search.call("GET", "_index_template", "")?.to_string();
    assert!(!templates.contains(&pipeline.name));
    Ok(())
}

#[test]
fn each_fault_is_named_with_its_remedy_and_no_secret() -> Result<()> {
    let pipeline = Pipeline::new("doctor")?;
    pipeline.create_topics()?;
    let wrong = [topics::progress, topics::timetables]
        .map(|name| TopicSpec::new(name(&pipeline.positions), 1));
    create_topics(&pipeline.servers.connection()?, &wrong)?;
    std::fs::write(pipeline.path("file"), "")?;
    let broker = Mosquitto::with_configuration(|_| "allow_anonymous false\n".into())?;
    let not_http = format!("http://me:hunter2@127.0.0.1:{}", broker.port);

    let mut command = pipeline.command("rtd")?;
    command
        .env("ARCHIVE_DIR", pipeline.path("file/archive"))
        .env("GTFS_URL", pipeline.path("file"));
    command.env("SCHEMA_REGISTRY_URL", &not_http).env("ELASTICSEARCH_URL", &not_http);
    let (is_sound, findings) = examine(command.env("MQTT_URL", not_http.replace("http", "mqtt")))?;
    let expected =
        ["feed", "timetable", "topics", "topics", "registry", "archive", "elastic", "mqtt"];
    assert_eq!((is_sound, failures(&findings)), (false, expected.into()), "{findings}");
    assert_eq!(findings.matches("To mend it").count(), expected.len());
    assert!(!findings.contains("hunter2"), "{findings}");
    Ok(())
}

#[test]
fn it_names_the_rights_that_an_account_lacks() -> Result<()> {
    let pipeline = Pipeline::new("doctor")?;
    pipeline.create_topics()?;
    let Pipeline { name, positions, enriched, rejected, .. } = &pipeline;
    let grants = [(positions, "READ"), (positions, "WRITE"), (enriched, "READ")];
    let grants = grants.map(|(topic, right)| format!("{name},TOPIC,{topic},{right}"));
    python(&pipeline, "grant", &grants.each_ref().map(String::as_str))?;
    let (file, in_an_hour) = (pipeline.path("token"), kstreams::now_millis() + 3_600_000);
    std::fs::write(&file, unsigned_token(name, in_an_hour))?;
    let mut command = pipeline.command("rtd")?;
    use_tokens_from(&pipeline, &mut command, &format!("file:{}", file.display()))?;

    let (is_sound, findings) = examine(command.env("SIMULATE", "true"))?;
    for wanted in [
        format!("grant this account WRITE on the topic {enriched}\n"),
        format!("grant this account WRITE on the topic {rejected}\n"),
        format!("READ on the groups that start with {name}\n"),
    ] {
        assert!(!is_sound && findings.contains(&wanted), "{findings}");
    }
    assert!(!findings.contains(&format!("on the topic {positions}\n")), "{findings}");
    Ok(())
}
