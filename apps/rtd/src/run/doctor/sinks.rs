//! Tries each sink whose address is set.

use anyhow::{Context, Result, ensure};
use elastic_sink::{Refusal, template};
use mec_sink::Variables;
use rtd_mqtt::Endpoint;

use super::{Finding, Findings, Settings, check_folder};

pub(super) fn check(settings: &Settings, findings: &mut Findings) {
    if let Some(folder) = &settings.archive.archive_dir {
        let remedy = "set ARCHIVE_DIR to a folder with room that this user may write";
        findings.add(Finding::of("archive", check_folder(folder), remedy));
    }
    if settings.elastic.is_configured() {
        let remedy =
            "check ELASTICSEARCH_URL, its credentials and their role, or run `elastic-sink setup`";
        findings.add(Finding::of("elastic", check_elastic(settings), remedy));
    }
    if let Some(endpoint) = settings.mqtt.endpoint().transpose() {
        findings.add(check_broker("mqtt", "MQTT_URL", endpoint));
    }
    if settings.pubsub.is_configured() {
        let endpoint = settings.pubsub.config().map(|config| config.broker);
        findings.add(check_broker("pubsub", "PUBSUB_BROKER_URL", endpoint));
    }
    match mec_sink::fixed_brokers(&Variables::from_environment()) {
        Ok(brokers) => brokers.into_iter().for_each(|(name, endpoint)| {
            findings.add(check_broker("mec", &format!("{name}_MQTT_BROKER_URI"), Ok(endpoint)));
        }),
        Err(error) => {
            findings.add(Finding::fault("mec", format!("{error:#}"), "correct that variable"))
        }
    }
}

fn check_elastic(settings: &Settings) -> Result<&'static str> {
    let (client, is_skipped) =
        (settings.elastic.client()?, settings.elastic.elasticsearch_skip_template);
    let mut has_all = true;
    for topic in settings.elastic.topics(&settings.topics) {
        has_all &= match template::is_installed(&client, &topic) {
            Err(error) if is_skipped && Refusal::status_of(&error) == Some(403) => {
                return Ok("it takes the login, which may not see the templates");
            }
            outcome => outcome?,
        };
    }
    ensure!(
        has_all || !is_skipped,
        "ELASTICSEARCH_SKIP_TEMPLATE is set, and a template is missing"
    );
    Ok(if has_all {
        "it has the templates"
    } else {
        "it answers; the sink will install the templates"
    })
}

fn check_broker(subject: &str, setting: &str, endpoint: Result<Endpoint>) -> Finding {
    let tried = endpoint.and_then(|endpoint| {
        endpoint.try_out().with_context(|| endpoint.url.to_string())?;
        Ok(format!("{} takes the connection", endpoint.url))
    });
    Finding::of(subject, tried, format!("check {setting} with its login, and that the broker runs"))
}
