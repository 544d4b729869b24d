//! The `mqtt-priority` program.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use mqtt_priority::client;
use mqtt_priority::relay::{self, RelaySettings};
use rtd_mqtt::{Rule, Rules};
use rtd_service::Shutdown;

/// Sends urgent MQTT topics first: a relay for any broker, and a test client.
#[derive(Debug, clap::Parser)]
#[command(name = "mqtt-priority", version)]
enum Command {
    /// Reorder and mark waiting messages, in front of a broker
    Relay(RelaySettings),
    /// Check a rules file; list its rules, or each TOPIC's winner
    Rules {
        /// XML file of priority rules [default: the built-in ones]
        #[arg(long, env, value_name = "FILE")]
        mqtt_priority_rules: Option<PathBuf>,
        #[arg(value_name = "TOPIC")]
        topics: Vec<String>,
    },
    #[command(flatten)]
    Client(client::Command),
}

fn main() -> std::process::ExitCode {
    rtd_service::main(|command| match command {
        Command::Relay(settings) => relay::run(&settings, &Shutdown::on_signals()?),
        Command::Rules { mqtt_priority_rules, topics } => {
            show(&Rules::load(mqtt_priority_rules.as_deref(), rtd_model::urgency_tiers())?, &topics)
        }
        Command::Client(command) => command.run(),
    })
}

fn show(rules: &Rules, topics: &[String]) -> Result<()> {
    let describe = |Rule { filter, class, number }: &Rule| format!("{class} {number} {filter}");
    let mut output = std::io::stdout().lock();
    for rule in rules.list().iter().filter(|_| topics.is_empty()) {
        writeln!(output, "{}", describe(rule))?;
    }
    for topic in topics {
        writeln!(output, "{topic}: {}", rules.winner(topic).map_or("no rule".into(), describe))?;
    }
    Ok(())
}
