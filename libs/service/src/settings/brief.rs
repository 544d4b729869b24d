//! `-h`: one screen, with the few settings that matter. `--help` has them all.
//!
//! A flag shows only if it is listed here, so that adding a setting cannot make the page longer.

use clap::{Arg, Command};

const WIDTH: usize = 80;
const MAX_FLAGS: usize = 11;

/// Flags, the most important first, each with a text that fits on its line. A command shows the
/// first that it has. Without a text, the flag keeps its own.
const FLAGS: &[(&str, &str)] = &[
    ("env-file", "Read settings from NAME=VALUE lines"),
    ("out", ""),
    ("format", ""),
    ("feed-url", "Feed to poll, or captures to replay"),
    ("simulate", "Make up a fleet, with no network"),
    ("feeds-file", "TOML file that lists several feeds"),
    ("gtfs-url", "The timetable: a URL, zip or folder"),
    ("archive-dir", "Where to keep history as Parquet"),
    ("bootstrap-servers", "Kafka brokers, as HOST:PORT"),
    ("schema-registry-url", "The schema registry, with Kafka"),
    ("elasticsearch-url", "Elasticsearch or OpenSearch"),
    ("mqtt-url", "MQTT broker to publish buses to"),
    ("units", "imperial or metric"),
    ("poll-interval", "Time between polls, such as 30s"),
    ("kibana-url", "Kibana, for the dashboard"),
    ("live-listen", "Where to serve the map"),
    ("pubsub-url", "The service, as http://HOST:PORT"),
    ("pubsub-broker-url", "The MQTT broker, with its login"),
    ("pubsub-listen", "Where the service listens"),
    ("state-dir", "Folder for local state"),
    ("from-beginning", "Start at the oldest record"),
    ("to-end", "Print what the topic holds now, and end"),
    ("count", ""),
    ("metadata", "Add each record's key, offset and headers"),
    ("mermaid", ""),
    ("yes", ""),
    ("relay-broker-url", "The broker behind the relay"),
    ("relay-listen", "Where clients connect"),
    ("mqtt-priority-rules", "XML file of priority rules"),
    ("broker-address", "The broker or relay"),
    ("topic", ""),
    ("client-id", ""),
    ("qos", ""),
    ("num-messages", ""),
    ("from", "The first day, such as 2026-03-01"),
    ("to", "The last day"),
    ("days", "Such as mon-fri"),
    ("hours", "Such as 7-9,16-18"),
    ("route", ""),
];

/// `command` and its subcommands, with nothing but their short help.
pub(super) fn shorten(command: Command) -> Command {
    let has = |flag: &str| command.get_arguments().any(|it| it.get_long() == Some(flag));
    // A subcommand is given the global flag only when it is parsed.
    let listed = FLAGS.iter().filter(|(flag, _)| *flag == "env-file" || has(flag));
    let shown: Vec<_> = listed.take(MAX_FLAGS).collect();
    let shorten_argument = |argument: Arg| {
        let place = shown.iter().position(|(flag, _)| argument.get_long() == Some(flag));
        let is_shown = place.is_some() || argument.is_positional() || argument.is_required_set();
        let argument = (argument.hide(!is_shown).help_heading(None).hide_env(true))
            .display_order(place.unwrap_or(MAX_FLAGS));
        match place.map(|place| shown[place].1).filter(|text| !text.is_empty()) {
            Some(text) if argument.get_action().takes_values() => {
                argument.help(text).hide_default_value(true).hide_possible_values(true)
            }
            Some(text) => argument.help(text),
            None => argument,
        }
    };
    (command.mut_args(shorten_argument).mut_subcommands(shorten))
        .disable_help_subcommand(true)
        .max_term_width(WIDTH)
        .after_help("--help lists every setting, with its default and its environment variable.")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_with_every_setting_and_many_more_fits_one_screen() {
        let texts = FLAGS.iter().filter(|(_, text)| !text.is_empty());
        let names = texts.map(|(flag, _)| flag.to_string()).chain((0..99).map(|n| format!("x{n}")));
        let flags =
            names.map(|name| Arg::new(&name).long(name).value_name("URL").help("a ".repeat(99)));
        let help = shorten(Command::new("program").args(flags)).render_help().to_string();
        assert!(help.contains("--feed-url") && !help.contains("--x0"), "{help}");
        assert!(
            help.lines().count() < 24 && help.lines().all(|line| line.len() <= WIDTH),
            "{help}"
        );
    }
}
