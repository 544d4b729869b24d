//! `FEEDS_FILE`: several feeds, each with settings of its own over the process's.

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail};
use clap::builder::Resettable;
use rtd_model::{FEED_NAME_RULE, is_feed_name};

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Feed")]
pub struct FeedsSettings {
    /// TOML file with a [[feed]] for each of several feeds
    #[arg(long, env, value_name = "FILE")]
    pub feeds_file: Option<PathBuf>,
}

impl FeedsSettings {
    /// None without a file.
    pub fn entries(&self) -> anyhow::Result<Vec<FeedEntry>> {
        let read =
            |path: &Path| read(path).with_context(|| format!("FEEDS_FILE {}", path.display()));
        self.feeds_file.as_deref().map_or(Ok(Vec::new()), read)
    }
}

/// One `[[feed]]`.
#[derive(Clone)]
pub struct FeedEntry {
    pub name: String,
    /// Flags without their dashes, and values.
    settings: Vec<(String, String)>,
}

impl FeedEntry {
    /// `base`, with those of this feed's settings that an `S` has.
    pub fn over<S: clap::Args + Clone>(&self, base: &S) -> anyhow::Result<S> {
        let command = S::augment_args_for_update(clap::Command::new("feed").no_binary_name(true))
            .mut_args(|it| it.env(None).default_value(Resettable::Reset));
        let is_known = |flag: &str| command.get_arguments().any(|it| it.get_long() == Some(flag));
        let own = self.settings.iter().filter(|(flag, _)| is_known(flag));
        let flags: Vec<_> = own.map(|(flag, value)| format!("--{flag}={value}")).collect();
        let mut settings = base.clone();
        (command.try_get_matches_from(flags))
            .and_then(|matches| settings.update_from_arg_matches(&matches))
            .map_err(|error| anyhow!("FEEDS_FILE, feed {}: {error}", self.name))?;
        Ok(settings)
    }
}

fn read(path: &Path) -> anyhow::Result<Vec<FeedEntry>> {
    let file: toml::Table = std::fs::read_to_string(path)?
        .parse()
        .map_err(|error: toml::de::Error| anyhow!("{}", error.message()))?;
    let feeds = file.get("feed").and_then(toml::Value::as_array).context("it has no [[feed]]")?;
    feeds.iter().map(entry).collect()
}

fn entry(feed: &toml::Value) -> anyhow::Result<FeedEntry> {
    let name = feed.get("name").and_then(toml::Value::as_str).filter(|name| is_feed_name(name));
    let name = name.context(FEED_NAME_RULE)?.to_owned();
    let mut settings = Vec::new();
    for (key, value) in feed.as_table().into_iter().flatten() {
        let value = match value {
            toml::Value::String(text) => text.clone(),
            toml::Value::Integer(number) => number.to_string(),
            toml::Value::Float(number) => number.to_string(),
            _ => bail!("feed {name}: {key} must be text or a number"),
        };
        settings.push((key.replace('_', "-"), value));
    }
    Ok(FeedEntry { name, settings })
}
