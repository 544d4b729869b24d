//! What to do about a broker's answer to a request for a topic.
//!
//! Managed services, such as MSK Express and MSK Serverless, keep some settings to themselves.

use rdkafka::error::RDKafkaErrorCode as Code;

use super::failure;
use super::native::Creation;
use kstreams_core::Result;
use kstreams_core::runtime::TopicSpec;

/// Kafka's own default.
const TOMBSTONE_RETENTION: (&str, &str) = ("delete.retention.ms", "86400000");

/// `None` if the topic exists now. Otherwise it gives a request with fewer settings, if one would
/// lose nothing but speed.
pub(super) fn settle(spec: &TopicSpec, creation: &Creation) -> Result<Option<TopicSpec>> {
    let Creation { topic, code, explanation } = creation;
    let refusal = || failure::from_code(format_args!("create {topic}"), *code, explanation);
    match code {
        Code::NoError => tracing::info!("created topic {topic}"),
        Code::TopicAlreadyExists => {}
        Code::PolicyViolation | Code::InvalidConfig => {
            let without = |is_left_out: fn((&str, &str)) -> bool| {
                let mut plainer = spec.clone();
                plainer.config.retain(|(name, value)| !is_left_out((name, value)));
                Some(plainer).filter(|plainer| plainer.config.len() < spec.config.len())
            };
            let plainer = without(|(name, _)| name.starts_with("segment."))
                .or_else(|| without(|setting| setting == TOMBSTONE_RETENTION))
                .ok_or_else(refusal)?;
            let left_out = spec.config.iter().filter(|it| !plainer.config.contains(it));
            let names = Vec::from_iter(left_out.map(|(name, _)| &name[..])).join(", ");
            tracing::info!("{}; trying again without {names}", refusal());
            return Ok(Some(plainer));
        }
        _ => return Err(refusal()),
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_settings_that_results_do_not_depend_on_are_given_up() -> Result<()> {
        let explanation = "Not allowed by the operator's policy".to_owned();
        let refused = Creation { topic: "log".into(), code: Code::PolicyViolation, explanation };
        let names = |spec: &TopicSpec| Vec::from_iter(spec.config.iter().map(|it| it.0.clone()));
        let spec = |tombstones| {
            let spec = TopicSpec::new("log", 1).set("cleanup.policy", "compact");
            spec.set("segment.ms", "1")
                .set("segment.bytes", "1")
                .set("delete.retention.ms", tombstones)
        };
        let second = settle(&spec("86400000"), &refused)?.unwrap();
        assert_eq!(names(&second), ["cleanup.policy", "delete.retention.ms"]);
        let third = settle(&second, &refused)?.unwrap();
        assert_eq!(names(&third), ["cleanup.policy"]);
        let refusal = settle(&third, &refused).unwrap_err().to_string();
        assert_eq!(refusal, "Kafka refused to create log: Not allowed by the operator's policy");

        let longer = settle(&spec("604800000"), &refused)?.unwrap();
        assert!(settle(&longer, &refused).is_err());
        Ok(())
    }
}
