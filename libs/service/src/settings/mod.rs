//! Reads a clap settings type from flags and the environment, the same way in every binary.
//!
//! Declare a setting with `#[arg(long, env)]`. A flag wins over its variable, and that over an
//! `--env-file`. A variable loses surrounding white space, and counts as unset when nothing is
//! left. Booleans and enums ignore letter case. `--help` never shows a variable's value.

mod application;
mod brief;
// Public for `dev/fuzz` alone.
#[doc(hidden)]
pub mod env_file;
mod feeds;
// Public for `dev/fuzz` alone.
#[doc(hidden)]
pub mod jaas;
mod kafka;
mod oauth;
mod on_time;
mod values;

use std::any::TypeId;
use std::ffi::{OsStr, OsString};

use clap::builder::BoolishValueParser;
use clap::{Arg, Command};

pub use application::{ApplicationSettings, TopicSettings, topic_name};
pub use feeds::{FeedEntry, FeedsSettings};
pub use kafka::KafkaSettings;
pub use kstreams_http::plain_pem;
pub use on_time::OnTimeSettings;
pub use values::{
    byte_size, distance, duration, listen_address, positive_duration, properties, trimmed,
};

/// Two names for one variable. The one on the left wins.
const OTHER_NAMES: [(&str, &str); 3] = [
    ("RUST_LOG", "LOGGING_LEVEL"),
    ("BOOTSTRAP_SERVERS", "BOOTSTRAP_SERVER"),
    ("SASL_ENDPOINT_IDENTIFICATION_ALGORITHM", "SSL_ENDPOINT_IDENTIFICATION_ALGORITHM"),
];

type Environment<'a> = &'a dyn Fn(&OsStr) -> Option<OsString>;

/// Reads this process's settings. Prints help or the error and exits when there are none to give.
pub fn parse<S: clap::Parser>() -> S {
    let arguments: Vec<_> = std::env::args_os().collect();
    read(&arguments, &|name| std::env::var_os(name)).unwrap_or_else(|error| error.exit())
}

/// Reads settings from `flags` and `variables` alone, whatever this process's environment holds.
pub fn parse_from<S: clap::Parser>(
    flags: &[&str],
    variables: &[(&str, &str)],
) -> Result<S, clap::Error> {
    let command = S::command();
    let arguments: Vec<_> =
        [&command.get_name()].into_iter().chain(flags).map(OsString::from).collect();
    read(&arguments, &|wanted| {
        variables.iter().find(|(name, _)| *name == wanted).map(|(_, value)| value.into())
    })
}

/// The settings with no flag and no variable. None of them may be required.
pub fn defaults<S: clap::Args>() -> S {
    let command = S::augment_args(Command::new("defaults")).mut_args(|it| it.env(None));
    (command.try_get_matches_from(["defaults"]))
        .and_then(|matches| S::from_arg_matches(&matches))
        .expect("every setting has a default")
}

/// The command of `S`, with the flag that every program has.
pub(crate) fn command<S: clap::Parser>() -> Command {
    S::command().arg(env_file::flag())
}

/// Clap takes a variable as it is, even an empty one. So each cleaned value goes in as its
/// argument's default instead, and help comes from a command that never saw the values.
fn read<S: clap::Parser>(
    arguments: &[OsString],
    environment: Environment,
) -> Result<S, clap::Error> {
    let filled = map_arguments(command::<S>(), &|argument| take_variable(argument, environment));
    match filled.try_get_matches_from(arguments) {
        Ok(matches) => S::from_arg_matches(&matches),
        Err(error) if shows_help(&error) => {
            let mut command = map_arguments(command::<S>(), &|it| it.hide_env_values(true));
            if !arguments.iter().any(|argument| argument == "--help" || argument == "help") {
                command = brief::shorten(command);
            }
            let help = command.try_get_matches_from(arguments).err().filter(shows_help);
            Err(help.unwrap_or_else(|| clap::Error::raw(error.kind(), "try --help\n")))
        }
        Err(error) => Err(error),
    }
}

fn shows_help(error: &clap::Error) -> bool {
    use clap::error::ErrorKind::{DisplayHelp, DisplayHelpOnMissingArgumentOrSubcommand};
    matches!(error.kind(), DisplayHelp | DisplayHelpOnMissingArgumentOrSubcommand)
}

fn map_arguments(command: Command, change: &dyn Fn(Arg) -> Arg) -> Command {
    command.mut_args(change).mut_subcommands(|subcommand| map_arguments(subcommand, change))
}

/// The cleaned value of `name`, or else of its other name.
fn variable(name: &str, environment: Environment) -> Option<OsString> {
    let names = OTHER_NAMES.into_iter().map(<[_; 2]>::from).filter(|names| names.contains(&name));
    (std::iter::once(name).chain(names.flatten()))
        .filter_map(|name| environment(name.as_ref()))
        .map(|value| value.to_str().map(|text| trimmed(text).into()).unwrap_or(value))
        .find(|value: &OsString| !value.is_empty())
}

fn take_variable(argument: Arg, environment: Environment) -> Arg {
    let Some(name) = argument.get_env().map(|name| name.to_string_lossy().into_owned()) else {
        return argument;
    };
    let value = variable(&name, environment);
    let mut argument = argument.env(None);
    if argument.get_action().takes_values() {
        // Errors then name both forms: `--poll-interval <POLL_INTERVAL>`.
        argument = argument.value_name(name).ignore_case(true);
    }
    if argument.get_value_parser().type_id() == TypeId::of::<bool>() {
        argument = argument.value_parser(BoolishValueParser::new());
    }
    match value {
        Some(value) => argument.default_value(value).required(false),
        None => argument,
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::Secret;

    #[derive(Debug, clap::Parser)]
    struct Example {
        #[arg(long, env, default_value = "30s", value_parser = duration)]
        poll_interval: Duration,
        #[arg(long, env)]
        simulate: bool,
        #[arg(long, env)]
        token: Option<Secret>,
    }

    #[test]
    fn an_empty_variable_is_unset() {
        let variables = [("POLL_INTERVAL", ""), ("SIMULATE", " "), ("TOKEN", "\r")];
        let example: Example = parse_from(&[], &variables).unwrap();
        assert_eq!(example.poll_interval, Duration::from_secs(30));
        assert_eq!((example.simulate, example.token), (false, None));
    }

    #[test]
    fn windows_line_ends_a_byte_order_mark_and_letter_case_are_tolerated() {
        let variables =
            [("POLL_INTERVAL", " 5\r"), ("SIMULATE", "True\r"), ("TOKEN", "\u{feff}a B\r")];
        let example: Example = parse_from(&[], &variables).unwrap();
        assert_eq!(example.poll_interval, Duration::from_secs(5));
        assert_eq!((example.simulate, example.token), (true, Some(Secret::new("a B"))));
    }

    #[test]
    fn a_flag_wins_over_its_variable() {
        let variables = [("POLL_INTERVAL", "nonsense"), ("SIMULATE", "no")];
        let example: Example =
            parse_from(&["--poll-interval=1m", "--simulate"], &variables).unwrap();
        assert_eq!((example.poll_interval, example.simulate), (Duration::from_secs(60), true));
    }

    #[test]
    fn a_bad_value_is_reported_with_the_settings_name() {
        let error = parse_from::<Example>(&[], &[("POLL_INTERVAL", "soon")]).unwrap_err();
        assert!(error.to_string().contains("POLL_INTERVAL"), "{error}");
        let error = parse_from::<Example>(&[], &[("SIMULATE", "perhaps")]).unwrap_err();
        assert!(error.to_string().contains("--simulate"), "{error}");
    }

    #[test]
    fn help_and_debug_name_a_secret_without_showing_it() {
        let variables = [("TOKEN", "hunter2")];
        let help = parse_from::<Example>(&["--help"], &variables).unwrap_err().to_string();
        assert!(help.contains("[env: TOKEN]") && !help.contains("hunter2"), "{help}");
        let example: Example = parse_from(&[], &variables).unwrap();
        assert!(!format!("{example:?}").contains("hunter2"));
    }
}
