//! The names that tie the stages of one pipeline together: topics, application id, state folder.

use std::path::PathBuf;

use anyhow::Context;
use clap::value_parser;
use kstreams::kafka::TopicSpec;
use rtd_model::topics;

const DEFAULT_PARTITIONS: i32 = 6;
const BROKERS_DEFAULT: i32 = -1;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Topics")]
pub struct TopicSettings {
    /// Topic of positions as the feed reported them
    #[arg(long, env, value_name = "TOPIC", default_value = topics::POSITION, value_parser = topic_name)]
    pub position_topic: String,

    /// Topic of positions with speed and H3 cell
    #[arg(long, env, value_name = "TOPIC", default_value = topics::ENRICHED, value_parser = topic_name)]
    pub enriched_topic: String,

    /// Partitions of a topic that has to be created
    #[arg(long, env, value_name = "N", default_value_t = DEFAULT_PARTITIONS, value_parser = value_parser!(i32).range(1..=10_000))]
    pub partitions: i32,

    /// Replicas of a topic that has to be created; -1 takes the broker's default
    #[arg(long, env, value_name = "N", default_value_t = BROKERS_DEFAULT, allow_negative_numbers = true)]
    #[arg(value_parser = replication_factor)]
    pub replication_factor: i32,
}

impl Default for TopicSettings {
    fn default() -> Self {
        Self {
            position_topic: topics::POSITION.into(),
            enriched_topic: topics::ENRICHED.into(),
            partitions: DEFAULT_PARTITIONS,
            replication_factor: BROKERS_DEFAULT,
        }
    }
}

impl TopicSettings {
    /// This pipeline's name for an analytics topic, such as [`topics::CELL_SPEED`].
    pub fn analytics_topic(&self, default_name: &str) -> String {
        topics::beside(default_name, &self.enriched_topic)
    }

    /// How to create the topic `name` if it is missing.
    pub fn spec(&self, name: &str) -> TopicSpec {
        let replication_factor = Some(self.replication_factor).filter(|&factor| factor > 0);
        TopicSpec { replication_factor, ..TopicSpec::new(name, self.partitions) }
    }
}

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Application")]
pub struct ApplicationSettings {
    /// Names the consumer group and the changelog topics. Instances that share it share the work
    #[arg(long, env, value_name = "NAME", default_value = "rtd-stream", value_parser = topic_name)]
    pub application_id: String,

    /// Folder for local state [default: $XDG_STATE_HOME/rtd, or ~/.local/state/rtd]
    #[arg(long, env, value_name = "FOLDER")]
    pub state_dir: Option<PathBuf>,
}

impl ApplicationSettings {
    /// `STATE_DIR`, or else a folder under the user's state folder.
    pub fn state_dir(&self) -> anyhow::Result<PathBuf> {
        if let Some(given) = &self.state_dir {
            return Ok(given.clone());
        }
        let xdg = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from);
        xdg.filter(|folder| folder.is_absolute())
            .or_else(|| Some(std::env::home_dir()?.join(".local/state")))
            .map(|folder| folder.join("rtd"))
            .context("there is no home folder to keep state in: set STATE_DIR")
    }
}

/// A name that Kafka accepts for a topic, which also makes it safe as a folder's name.
pub fn topic_name(text: &str) -> Result<String, String> {
    if kstreams_core::runtime::is_legal_name(text) {
        Ok(text.to_owned())
    } else {
        Err("use up to 249 letters, digits, '.', '_' and '-'".into())
    }
}

fn replication_factor(text: &str) -> Result<i32, String> {
    match text.parse::<i16>() {
        Ok(factor @ (-1 | 1..)) => Ok(factor.into()),
        _ => Err("expected a number of replicas, or -1 for the broker's default".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_kafka_refuses_are_refused_at_start() {
        assert!(topic_name("rtd.bus_position-2").is_ok());
        for name in ["", "..", "a/b", "a b", "bús", &"x".repeat(250)] {
            assert!(topic_name(name).is_err(), "{name}");
        }
    }
}
