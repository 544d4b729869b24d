//! `FEED_NAME` and `FEEDS_FILE`: named feeds, each with settings of its own over the process's.
//!
//! Every stage reads the same file, and takes from it the settings that it has. No error quotes a
//! value, since any may hold a key.

mod file;
mod keys;
#[cfg(test)]
mod tests;
mod variables;

use std::any::TypeId;
use std::error::Error;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, anyhow, ensure};
use clap::builder::{BoolishValueParser, Resettable};
use clap::{Arg, ArgAction, Command};
use rtd_model::{FEED_NAME_RULE, is_feed_name};

use keys::{Key, Kind};

/// Room for ten thousand feeds.
pub(super) const MAX_FILE_BYTES: u64 = 4 << 20;

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Feed")]
pub struct FeedsSettings {
    /// The feed's name, which keeps its records apart from other feeds'. With FEEDS_FILE, the one
    /// feed of the file to read
    #[arg(long, env, value_name = "NAME", value_parser = feed_name)]
    pub feed_name: Option<String>,

    /// TOML file with a [[feed]] for each of several feeds
    #[arg(long, env, value_name = "FILE")]
    pub feeds_file: Option<PathBuf>,
}

fn feed_name(text: &str) -> Result<String, &'static str> {
    is_feed_name(text).then(|| text.to_owned()).ok_or(FEED_NAME_RULE)
}

impl FeedsSettings {
    /// Every feed of the file, whatever `FEED_NAME` says. None without a file.
    pub fn entries(&self) -> anyhow::Result<Vec<FeedEntry>> {
        let Some(path) = &self.feeds_file else { return Ok(Vec::new()) };
        let entries = read(path).with_context(|| format!("FEEDS_FILE {}", path.display()))?;
        if let Some(name) = &self.feed_name {
            let is_listed = entries.iter().any(|entry| entry.name == *name);
            ensure!(is_listed, "FEED_NAME: {} has no feed named {name}", path.display());
        }
        Ok(entries)
    }

    /// The feeds of the file that this process reads.
    pub fn chosen_entries(&self) -> anyhow::Result<Vec<FeedEntry>> {
        let mut entries = self.entries()?;
        entries.retain(|entry| self.feed_name.as_ref().is_none_or(|name| *name == entry.name));
        Ok(entries)
    }
}

fn read(path: &Path) -> anyhow::Result<Vec<FeedEntry>> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, "it is larger than {} MiB", MAX_FILE_BYTES >> 20);
    let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    FeedEntry::parse_all(&text.context("it is not UTF-8 text; save it as UTF-8")?, path)
}

/// One `[[feed]]`.
#[derive(Clone)]
pub struct FeedEntry {
    pub name: String,
    file: Arc<Path>,
    settings: Vec<Setting>,
}

#[derive(Clone)]
struct Setting {
    key: Key,
    /// As written, with its variables.
    value: String,
    line: usize,
}

impl FeedEntry {
    /// The feeds in `text`, which was read from `file`.
    pub fn parse_all(text: &str, file: &Path) -> anyhow::Result<Vec<Self>> {
        file::parse(text, &file.into())
    }

    /// The flags, without their dashes, of the settings that a feed may have of its own.
    pub fn flags() -> impl Iterator<Item = &'static str> {
        keys::KEYS.iter().map(|key| key.flag)
    }

    /// `base`, with those of this feed's settings that an `S` has. Only their variables are read,
    /// so a stage that does not poll needs no feed's secrets.
    pub fn over<S: clap::Args + Clone>(&self, base: &S) -> anyhow::Result<S> {
        self.over_with(base, &|name| std::env::var(name).ok())
    }

    fn over_with<S: clap::Args + Clone>(
        &self,
        base: &S,
        environment: variables::Environment,
    ) -> anyhow::Result<S> {
        let mut command =
            S::augment_args_for_update(Command::new("feed").no_binary_name(true)).mut_args(bare);
        let mut settings = base.clone();
        for setting in &self.settings {
            let flag = setting.key.flag;
            if !command.get_arguments().any(|argument| argument.get_long() == Some(flag)) {
                continue;
            }
            let applied = self.value(setting, environment).and_then(|value| {
                (command.try_get_matches_from_mut([format!("--{flag}={value}")]))
                    .and_then(|matches| settings.update_from_arg_matches(&matches))
                    .map_err(|error| anyhow!(reason(&error)))
            });
            applied.with_context(|| {
                let (file, line, key) = (self.file.display(), setting.line, setting.key);
                format!("FEEDS_FILE {file}: line {line}: feed {}: {key}", self.name)
            })?;
        }
        Ok(settings)
    }

    fn value(
        &self,
        setting: &Setting,
        environment: variables::Environment,
    ) -> anyhow::Result<String> {
        let value = variables::expand(&setting.value, environment)?;
        let beside = self.file.with_file_name("").join(&value);
        let is_path = match setting.key.kind {
            Kind::Path => true,
            // What is no file anywhere may be an address without its scheme, key and all.
            Kind::Source => beside.exists() || Path::new(&value).exists(),
            Kind::Plain | Kind::Headers => false,
        };
        Ok(if is_path { beside.to_string_lossy().into_owned() } else { value })
    }
}

/// An argument that has a value only when it is given one.
fn bare(argument: Arg) -> Arg {
    let argument = argument.env(None).default_value(Resettable::Reset).ignore_case(true);
    if argument.get_value_parser().type_id() == TypeId::of::<bool>() {
        argument.action(ArgAction::Set).value_parser(BoolishValueParser::new())
    } else {
        argument
    }
}

/// Clap's own message quotes the value.
fn reason(error: &clap::Error) -> String {
    match (error.source(), error.get(clap::error::ContextKind::ValidValue)) {
        (Some(cause), _) => cause.to_string(),
        (None, Some(choices)) => format!("expected one of {choices}"),
        (None, None) => error.kind().to_string(),
    }
}
