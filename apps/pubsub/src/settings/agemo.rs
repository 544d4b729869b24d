//! Eclipse Agemo's flags and settings files, which the `rtd-pubsub` binary takes too.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rtd_service::Secret;
use rtd_service::settings::listen_address;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tonic::transport::Endpoint;
use tracing::level_filters::LevelFilter;
use url::Url;

use super::{Config, PubSubSettings, yaml};
use crate::chariott::Registration;
use crate::proto::ServiceMetadata;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "As in Eclipse Agemo")]
pub struct AgemoFlags {
    /// Its config/ may hold pub_sub_service_settings.yaml and constants.yaml [default: ~/.agemo]
    #[arg(long, env, value_name = "FOLDER")]
    agemo_home: Option<PathBuf>,

    /// The same as --pubsub-listen
    #[arg(short, long, value_name = "ADDRESS", value_parser = listen_address)]
    pub_sub_authority: Option<SocketAddr>,

    /// The same as --pubsub-broker-url
    #[arg(short, long, value_name = "URL")]
    messaging_uri: Option<Secret>,

    /// Chariott registry to register with: http://HOST:PORT
    #[arg(short, long, value_name = "URL")]
    chariott_uri: Option<String>,

    /// Namespace to register under, usually sdv.pubsub
    #[arg(short = 's', long)]
    namespace: Option<String>,

    /// Name to register under, usually dynamic.pubsub
    #[arg(short, long)]
    name: Option<String>,

    /// Version to register under [default: this program's]
    #[arg(short, long)]
    version: Option<String>,

    /// This service's address as Chariott is told it [default: the one that it listens on]
    #[arg(long, env, value_name = "URL")]
    pubsub_advertised_url: Option<String>,

    /// off, error, warn, info, debug or trace [default: RUST_LOG, or info]
    #[arg(short, long, value_name = "LEVEL")]
    pub log_level: Option<LevelFilter>,
}

#[derive(Default, Deserialize)]
struct SettingsFile {
    pub_sub_authority: Option<String>,
    messaging_uri: Option<String>,
    chariott_uri: Option<String>,
    namespace: Option<String>,
    name: Option<String>,
    version: Option<String>,
}

#[derive(Deserialize)]
#[serde(default)]
pub(super) struct Constants {
    pub topic_deletion_message: String,
    pub mqtt_v5_kind: String,
    grpc_kind: String,
    pub_sub_reference: String,
    retry_interval_secs: u32,
}

impl Default for Constants {
    fn default() -> Self {
        Self {
            topic_deletion_message: "TOPIC DELETED".into(),
            mqtt_v5_kind: "mqtt_v5".into(),
            grpc_kind: "grpc+proto".into(),
            pub_sub_reference: "pubsub.v1.pubsub.proto".into(),
            retry_interval_secs: 5,
        }
    }
}

impl AgemoFlags {
    /// Key by key, these flags win over `settings`, and those over the files.
    pub fn config(&self, settings: &PubSubSettings) -> Result<Config> {
        let home = self.agemo_home.clone().or_else(|| Some(std::env::home_dir()?.join(".agemo")));
        let file: SettingsFile = read(home.as_deref(), "pub_sub_service_settings.yaml")?;
        let constants: Constants = read(home.as_deref(), "constants.yaml")?;

        let mut settings = settings.clone();
        settings.pubsub_listen = self.pub_sub_authority.or(settings.pubsub_listen);
        if let (None, Some(authority)) = (settings.pubsub_listen, given(file.pub_sub_authority)) {
            let address = listen_address(&authority).map_err(anyhow::Error::msg);
            settings.pubsub_listen = Some(address.context("pub_sub_authority")?);
        }
        settings.pubsub_broker_url = (self.messaging_uri.clone())
            .or(settings.pubsub_broker_url)
            .or(given(file.messaging_uri).map(Secret::new));
        let mut config = settings.config()?;
        config.broker_protocol = constants.mqtt_v5_kind;
        config.deletion_message = constants.topic_deletion_message;

        let choose = |flag: &Option<String>, key| given(flag.clone()).or(given(key));
        let Some(registry) = choose(&self.chariott_uri, file.chariott_uri) else {
            return Ok(config);
        };
        ensure!(constants.retry_interval_secs > 0, "retry_interval_secs must be at least 1");
        let uri = self.pubsub_advertised_url.as_deref().map(grpc_address).transpose();
        let entry = ServiceMetadata {
            namespace: choose(&self.namespace, file.namespace)
                .context("chariott_uri is set, so namespace must be too")?,
            name: choose(&self.name, file.name)
                .context("chariott_uri is set, so name must be too")?,
            version: choose(&self.version, file.version)
                .unwrap_or_else(|| env!("CARGO_PKG_VERSION").into()),
            uri: uri.context("PUBSUB_ADVERTISED_URL")?.unwrap_or_default(),
            communication_kind: constants.grpc_kind,
            communication_reference: constants.pub_sub_reference,
        };
        config.chariott = Some(Registration {
            registry: Endpoint::try_from(grpc_address(&registry).context("chariott_uri")?)?,
            entry,
            retry_interval: Duration::from_secs(constants.retry_interval_secs.into()),
        });
        Ok(config)
    }
}

fn given(text: Option<String>) -> Option<String> {
    text.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())
}

fn grpc_address(text: &str) -> Result<String> {
    let url = Url::parse(text).ok().filter(|url| url.scheme() == "http");
    Ok(url.context("expected http://HOST:PORT")?.origin().ascii_serialization())
}

fn read<T: DeserializeOwned + Default>(home: Option<&Path>, name: &str) -> Result<T> {
    let Some(path) = home.map(|home| home.join("config").join(name)) else {
        return Ok(T::default());
    };
    yaml::read(&path).with_context(|| path.display().to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(clap::Parser)]
    struct Both {
        #[command(flatten)]
        settings: PubSubSettings,
        #[command(flatten)]
        agemo: AgemoFlags,
    }

    fn config(file: &str, flags: &[&str]) -> Result<Config> {
        let home = tempfile::tempdir()?;
        std::fs::create_dir(home.path().join("config"))?;
        std::fs::write(home.path().join("config/pub_sub_service_settings.yaml"), file)?;
        let variables = [("AGEMO_HOME", home.path().to_str().unwrap())];
        let both: Both = rtd_service::settings::parse_from(flags, &variables)?;
        both.agemo.config(&both.settings)
    }

    #[test]
    fn the_defaults_stay_on_loopback() -> Result<()> {
        for file in ["", "# Nothing yet\n", "chariott_uri:\nother: 1"] {
            let config = config(file, &[])?;
            assert_eq!(config.listen.to_string(), "127.0.0.1:50051");
            assert_eq!(config.advertised_broker, "mqtt://127.0.0.1:1883");
            assert!(config.chariott.is_none());
        }
        Ok(())
    }

    #[test]
    fn flags_win_over_the_file_key_by_key_and_no_login_is_handed_out() -> Result<()> {
        let file = "\u{feff}pub_sub_authority: \"0.0.0.0:1\"\r\nname: a\r\nversion: 1.10\r\n\
                    messaging_uri: mqtt://me:hunter2@0.0.0.0:2\r\nchariott_uri: http://localhost:3";
        let config = config(file, &["-s", "space", "-n", "b"])?;
        assert_eq!(config.advertised_broker, "mqtt://127.0.0.1:2");
        let entry = config.registration(config.listen).unwrap().entry;
        assert_eq!(
            [entry.namespace, entry.name, entry.version, entry.uri],
            ["space", "b", "1.10", "http://127.0.0.1:1"]
        );
        Ok(())
    }

    #[test]
    fn an_error_names_its_cause_and_no_password() {
        for (file, cause) in [
            ("chariott_uri: http://localhost:3\nname: a", "namespace"),
            ("pub_sub_authority: nowhere", "pub_sub_authority"),
            ("messaging_uri: http://me:hunter2@broker", "messaging_uri"),
            ("messaging_uri=mqtt://me:hunter2@broker", "line 1"),
        ] {
            let error = format!("{:#}", config(file, &[]).unwrap_err());
            assert!(error.contains(cause) && !error.contains("hunter2"), "{error}");
        }
    }
}
