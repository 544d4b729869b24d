//! `--env-file`: variables from files, beneath those of the real environment.

// Public for `dev/fuzz` alone.
#[doc(hidden)]
pub mod syntax;

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::{Arg, ArgAction, Command};

use super::{Environment, OTHER_NAMES, feeds, variable};
use syntax::Assignment;

const MAX_BYTES: usize = 256 << 10;

/// Read by logging, the HTTP client, OpenSSL and the standard library, and so not flags.
const WITHOUT_A_FLAG: [&str; 12] = [
    "RUST_LOG",
    "RUST_BACKTRACE",
    "NO_COLOR",
    "TZ",
    "TMPDIR",
    "XDG_STATE_HOME",
    "ALL_PROXY",
    "HTTPS_PROXY",
    "HTTP_PROXY",
    "NO_PROXY",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
];

/// A name this many keystrokes from a setting's may be a slip, or may be another stage's.
const SIMILAR: usize = 3;

/// For help and completions. [`EnvFiles::read`] finds it before clap does, since a file may hold a
/// setting that clap requires.
pub(super) fn flag() -> Arg {
    Arg::new("env_file")
        .long("env-file")
        .value_name("FILE")
        .value_parser(clap::value_parser!(PathBuf))
        .action(ArgAction::Append)
        .global(true)
        .help_heading(None)
        .help("Read variables from a file of NAME=VALUE lines. The real environment wins over it")
}

/// What the files assign, by name. A later file wins.
pub(crate) struct EnvFiles {
    assignments: BTreeMap<String, (PathBuf, Assignment)>,
    known: Vec<String>,
    /// The files that assign nothing, as a failed export leaves them.
    empty: Vec<PathBuf>,
    /// The user's own variables, which `FEEDS_FILE` refers to.
    keys: HashSet<String>,
}

impl EnvFiles {
    /// Refuses a name that is one keystroke from a setting of `command`: going on with that
    /// setting's default could poll another feed, or write to another topic.
    pub fn read(
        arguments: &[OsString],
        command: &Command,
        environment: Environment,
    ) -> Result<Self> {
        let (mut assignments, mut empty) = (BTreeMap::new(), Vec::new());
        for path in paths("--env-file", arguments) {
            let read = read(&path).with_context(|| format!("--env-file {}", path.display()))?;
            empty.extend(read.is_empty().then(|| path.clone()));
            assignments.extend(read.into_iter().map(|it| (it.name.clone(), (path.clone(), it))));
        }
        let mut known = variables_of(command);
        let synonyms = OTHER_NAMES.into_iter().flat_map(<[_; 2]>::from);
        known.extend(WITHOUT_A_FLAG.into_iter().chain(synonyms).map(String::from));
        let mut files = Self { assignments, known, empty, keys: HashSet::new() };
        if !files.assignments.is_empty() {
            files.keys = files.feeds_file(arguments, environment).map(keys_in).unwrap_or_default();
        }
        for (path, it) in files.unknown(&files.known) {
            if let Some(name) = nearest(&it.name, &files.known, 1) {
                let (path, slip) = (path.display(), describe(it));
                bail!("--env-file {path}: {slip} is no setting; did you mean {name}?");
            }
        }
        Ok(files)
    }

    /// The names and values that the real environment leaves unset, under any of their names.
    pub fn beneath(&self, environment: Environment) -> Vec<(&str, &str)> {
        let is_set = |name: &str| {
            variable(name, environment).is_some()
                || name.ends_with("_PROXY") && variable(&name.to_lowercase(), environment).is_some()
        };
        let unset = self.assignments.iter().filter(|(name, _)| !is_set(name));
        unset.map(|(name, (_, it))| (name.as_str(), it.value.expose())).collect()
    }

    /// A warning for each file that is empty, or has names that are neither settings nor in
    /// `others`. Those are no error, because stages share a file with each other and with Compose.
    pub fn warnings(&self, others: impl FnOnce() -> Vec<String>) -> Vec<String> {
        let empty = self.empty.iter().map(|it| format!("--env-file {} sets nothing", it.display()));
        if self.assignments.is_empty() {
            return empty.collect();
        }
        let known = [self.known.clone(), others()].concat();
        let mut unread = BTreeMap::<_, Vec<_>>::new();
        for (path, it) in self.unknown(&known) {
            let hint = nearest(&it.name, &known, SIMILAR);
            let hint = hint.map(|name| format!(" (did you mean {name}?)")).unwrap_or_default();
            unread.entry(path).or_default().push(describe(it) + &hint);
        }
        let warning = |(path, names): (&PathBuf, Vec<_>)| {
            format!("--env-file {}: this program did not read {}", path.display(), names.join(", "))
        };
        empty.chain(unread.into_iter().map(warning)).collect()
    }

    fn unknown(&self, known: &[String]) -> impl Iterator<Item = &(PathBuf, Assignment)> {
        let is_known = |name| known.contains(name) || self.keys.contains(name);
        self.assignments.values().filter(move |(_, it)| !is_known(&it.name))
    }

    fn feeds_file(&self, arguments: &[OsString], environment: Environment) -> Option<PathBuf> {
        (paths("--feeds-file", arguments).pop())
            .or_else(|| variable("FEEDS_FILE", environment).map(PathBuf::from))
            .or_else(|| Some(self.assignments.get("FEEDS_FILE")?.1.value.expose().into()))
    }
}

/// The values of `flag`.
fn paths(flag: &str, arguments: &[OsString]) -> Vec<PathBuf> {
    let mut rest = arguments.iter().skip(1).take_while(|argument| *argument != "--");
    let mut paths = Vec::new();
    while let Some(argument) = rest.next() {
        if argument == flag {
            paths.extend(rest.next().map(PathBuf::from));
        } else if let Some(joined) = argument.to_string_lossy().strip_prefix(flag) {
            paths.extend(joined.strip_prefix('=').map(PathBuf::from));
        }
    }
    paths
}

fn read(path: &Path) -> Result<Vec<Assignment>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= MAX_BYTES, "it is larger than {} KiB", MAX_BYTES >> 10);
    Ok(syntax::parse(&bytes)?)
}

/// Each `${NAME}`. A pipe is left for the stage to read, and so are the file's faults to report.
fn keys_in(feeds_file: PathBuf) -> HashSet<String> {
    let is_plain =
        feeds_file.metadata().is_ok_and(|it| it.is_file() && it.len() <= feeds::MAX_FILE_BYTES);
    let text =
        is_plain.then(|| std::fs::read_to_string(feeds_file).ok()).flatten().unwrap_or_default();
    text.split("${").skip(1).filter_map(|rest| Some(rest.split_once('}')?.0.to_owned())).collect()
}

fn describe(Assignment { line, name, is_plainly_a_name, .. }: &Assignment) -> String {
    format!("{} on line {line}", if *is_plainly_a_name { name } else { "the name" })
}

fn variables_of(command: &Command) -> Vec<String> {
    let own = command.get_arguments().filter_map(|it| Some(it.get_env()?.to_str()?.to_owned()));
    own.chain(command.get_subcommands().flat_map(variables_of)).collect()
}

/// Underscores do not count, and a short name must be closer.
fn nearest<'a>(name: &str, known: &'a [String], keystrokes: usize) -> Option<&'a String> {
    let name = name.replace('_', "");
    let limit = keystrokes.min(name.len() / 4);
    let near = known.iter().map(|it| (it.replace('_', ""), it));
    let near = near.filter(|(letters, _)| letters.len().abs_diff(name.len()) <= limit);
    let near = near.map(|(letters, it)| (strsim::osa_distance(&name, &letters), it));
    near.min().filter(|(distance, _)| *distance <= limit).map(|(_, it)| it)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn files(texts: &[&str]) -> Result<EnvFiles> {
        let folder = tempfile::tempdir()?;
        let mut arguments = vec!["program".into()];
        for (number, text) in texts.iter().enumerate() {
            let path = folder.path().join(number.to_string());
            std::fs::write(&path, text)?;
            arguments.extend(["--env-file".into(), path.into()]);
        }
        let run = Command::new("run").arg(Arg::new("url").env("FEED_URL"));
        EnvFiles::read(&arguments, &Command::new("program").subcommand(run), &|_| None)
    }

    #[test]
    fn the_real_environment_wins_under_either_name_and_then_the_later_file() {
        let first = "TZ=1\nFEED_URL=1\nBOOTSTRAP_SERVERS=1\nRUST_LOG=1\nhttps_proxy=1\nTMPDIR=1";
        let files = files(&[first, "TZ=2"]).unwrap();
        let environment = |name: &std::ffi::OsStr| match name.to_str()? {
            "TMPDIR" | "BOOTSTRAP_SERVER" | "LOGGING_LEVEL" | "https_proxy" => Some("real".into()),
            "FEED_URL" => Some(" ".into()),
            _ => None,
        };
        assert_eq!(files.beneath(&environment), [("FEED_URL", "1"), ("TZ", "2")]);
    }

    #[test]
    fn a_slip_is_refused_and_another_name_is_pointed_out() {
        for name in ["FEED_ULR", "FEEDURL", "feeds_url"] {
            let error = format!("{:#}", files(&[&format!("\n{name}=hunter2")]).err().unwrap());
            assert!(error.ends_with("on line 2 is no setting; did you mean FEED_URL?"), "{error}");
        }
        let files = files(&["RUST_LOGGER=1\nKIBANA_PORT=1\nhUnTeR2==\nMINE=1\nTZ=1"]).unwrap();
        let [warning] = &files.warnings(|| vec!["MINE".into()])[..] else { panic!() };
        let names = "read the name on line 3, KIBANA_PORT on line 2, RUST_LOGGER on line 1";
        assert!(warning.ends_with(names), "{warning}");
        let warnings = files.warnings(|| vec!["KIBANA_HOST".into()]);
        assert!(warnings[0].contains("line 2 (did you mean KIBANA_HOST?)"), "{warnings:?}");
    }

    #[test]
    fn a_key_that_the_feeds_file_refers_to_is_no_stray() {
        let feeds = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&feeds, "[[feed]]\nname = 'a'\nurl = '${FEED_URL2}?key=${CITY_KEY}'")
            .unwrap();
        let text =
            format!("FEED_URL2=1\nCITY_KEY=1\nRAIL_KEY=1\nFEEDS_FILE={}", feeds.path().display());
        let warnings = files(&[&text]).unwrap().warnings(|| vec!["FEEDS_FILE".into()]);
        assert!(warnings[0].ends_with("did not read RAIL_KEY on line 3"), "{warnings:?}");
    }

    #[test]
    fn a_file_without_settings_is_pointed_out_and_one_past_the_limit_is_refused() {
        let warnings = files(&[&"#".repeat(MAX_BYTES)]).unwrap().warnings(Vec::new);
        assert!(warnings[0].ends_with("sets nothing"), "{warnings:?}");
        assert!(files(&[&"#".repeat(MAX_BYTES + 1)]).is_err());
    }
}
