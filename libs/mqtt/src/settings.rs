//! The settings that every sender shares.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};

use crate::{Rules, Tiers, tls_connector};

const MAX_FILE_BYTES: u64 = 1 << 20;

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Topic priorities")]
pub struct PrioritySettings {
    /// XML file of priority rules [default: alerts and signal state, positions, then aggregates]
    #[arg(long, env, value_name = "FILE")]
    pub mqtt_priority_rules: Option<PathBuf>,

    /// Mark packets with the DSCP value of their message's class
    #[arg(long, env)]
    pub mqtt_dscp: bool,
}

impl PrioritySettings {
    pub fn rules(&self, defaults: Tiers) -> Result<Rules> {
        Rules::load(self.mqtt_priority_rules.as_deref(), defaults)
    }
}

impl Rules {
    /// The rules in the file that `MQTT_PRIORITY_RULES` names, or else the defaults.
    pub fn load(file: Option<&Path>, defaults: Tiers) -> Result<Self> {
        let Some(file) = file else { return Ok(Self::from_tiers(defaults)?) };
        let rules =
            read(file).with_context(|| format!("MQTT_PRIORITY_RULES: {}", file.display()))?;
        if rules.list().is_empty() {
            tracing::warn!("{} has no rules, so no topic goes before another", file.display());
        }
        Ok(rules)
    }
}

/// TLS that trusts only the authorities in a PEM file.
pub fn trust_file(file: &Path) -> Result<native_tls::TlsConnector> {
    let pem = std::fs::read(file).map_err(|error| anyhow!("{}: {error}", file.display()))?;
    tls_connector(Some(&pem), None)
        .map_err(|_| anyhow!("{} holds no PEM certificate", file.display()))
}

fn read(path: &Path) -> Result<Rules> {
    let mut file = File::open(path)?.take(MAX_FILE_BYTES + 1);
    let text = std::io::read_to_string(&mut file)?;
    ensure!(file.limit() > 0, "the limit is {MAX_FILE_BYTES} bytes");
    Ok(Rules::from_xml(&text)?)
}
