//! How to reach Kafka and the schema registry, from the variables that the Java job used.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use clap::ValueEnum;
use kstreams::kafka::Connection;
use kstreams::serdes::{Registry, RegistryConfig};

use super::jaas::{self, Login, LoginModule};
use crate::Secret;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Kafka")]
pub struct KafkaSettings {
    /// Kafka brokers, as HOST:PORT,HOST:PORT. BOOTSTRAP_SERVER is read too
    #[arg(long, env, alias = "bootstrap-server", value_name = "SERVERS")]
    pub bootstrap_servers: Option<String>,

    /// Address of the schema registry
    #[arg(long, env, value_name = "URL")]
    schema_registry_url: Option<Secret>,

    /// How to connect to the brokers
    #[arg(long, env, value_name = "PROTOCOL", default_value = "PLAINTEXT")]
    security_protocol: SecurityProtocol,

    /// How to log in [default: PLAIN with a PlainLoginModule]
    #[arg(long, env, value_name = "MECHANISM")]
    sasl_mechanism: Option<SaslMechanism>,

    /// Java's login text: <module> required username="..." password="...";
    #[arg(long, env, value_name = "TEXT")]
    sasl_jaas_config: Option<Secret>,

    /// Whether a broker's certificate must match its host name
    #[arg(long, env, value_name = "CHECK", default_value = "https")]
    sasl_endpoint_identification_algorithm: HostNameCheck,

    /// PEM file of the authorities to trust for brokers and registry [default: the system's]
    #[arg(long, env, value_name = "FILE")]
    ssl_ca_location: Option<PathBuf>,

    /// Where the registry's login comes from [default: USER_INFO if that is set, else URL]
    #[arg(long, env, value_name = "SOURCE")]
    basic_auth_credentials_source: Option<CredentialsSource>,

    /// The registry's USER:PASSWORD
    #[arg(long, env, value_name = "USER:PASSWORD")]
    schema_registry_basic_auth_user_info: Option<Secret>,

    /// More librdkafka properties, as NAME=VALUE;NAME=VALUE
    #[arg(long, env, value_name = "PROPERTIES")]
    kafka_properties: Option<Secret>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
#[value(rename_all = "SCREAMING_SNAKE_CASE")]
enum SecurityProtocol {
    Plaintext,
    Ssl,
    SaslPlaintext,
    SaslSsl,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum SaslMechanism {
    #[value(name = "PLAIN")]
    Plain,
    #[value(name = "SCRAM-SHA-256")]
    ScramSha256,
    #[value(name = "SCRAM-SHA-512")]
    ScramSha512,
    // Java's default, which settings carried over may spell out without using SASL.
    #[value(name = "GSSAPI", hide = true)]
    Kerberos,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum HostNameCheck {
    Https,
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
#[value(rename_all = "SCREAMING_SNAKE_CASE")]
enum CredentialsSource {
    Url,
    UserInfo,
    SaslInherit,
}

impl KafkaSettings {
    /// Whether brokers were named. Without them `rtd run` is embedded.
    pub fn is_configured(&self) -> bool {
        self.bootstrap_servers.is_some()
    }

    /// The checked client settings. Nothing is contacted.
    pub fn connection(&self) -> anyhow::Result<Connection> {
        let servers = self.bootstrap_servers.as_deref().context(
            "BOOTSTRAP_SERVERS is not set: name the Kafka brokers, such as localhost:9092",
        )?;
        let host_name_check = name(self.sasl_endpoint_identification_algorithm);
        let mut connection = Connection::new(servers)
            .set("security.protocol", name(self.security_protocol))
            .set("ssl.endpoint.identification.algorithm", host_name_check);
        if let Some(file) = self.ca_file()? {
            let (property, value) = authorities(&file).context("SSL_CA_LOCATION")?;
            connection = connection.set(property, value);
        }
        if matches!(
            self.security_protocol,
            SecurityProtocol::SaslPlaintext | SecurityProtocol::SaslSsl
        ) {
            let login = self.login("SECURITY_PROTOCOL")?;
            connection = connection
                .set("sasl.mechanism", name(self.mechanism(login.module)?))
                .set("sasl.username", login.username.expose())
                .set("sasl.password", login.password.expose());
        } else if self.sasl_jaas_config.is_some() {
            tracing::warn!(
                "Kafka gets no login: SASL_JAAS_CONFIG needs SECURITY_PROTOCOL=SASL_SSL"
            );
        }
        self.with_extra_properties(connection)
    }

    /// A client for the schema registry.
    pub fn registry(&self) -> anyhow::Result<Registry> {
        Registry::connect(self.registry_config()?).context("SCHEMA_REGISTRY_URL")
    }

    fn registry_config(&self) -> anyhow::Result<RegistryConfig> {
        let url = self.schema_registry_url.as_ref().context(
            "SCHEMA_REGISTRY_URL is not set: name the schema registry, such as http://localhost:8081",
        )?;
        let user_info = self.schema_registry_basic_auth_user_info.as_ref();
        let basic_auth = match self.basic_auth_credentials_source {
            Some(CredentialsSource::SaslInherit) => {
                let login = self.login("BASIC_AUTH_CREDENTIALS_SOURCE")?;
                Some((login.username.expose().to_owned(), login.password.expose().to_owned()))
            }
            Some(CredentialsSource::Url) => None,
            None if user_info.is_none() => None,
            Some(CredentialsSource::UserInfo) | None => {
                let (user, password) = user_info
                    .and_then(|user_info| user_info.expose().split_once(':'))
                    .context("SCHEMA_REGISTRY_BASIC_AUTH_USER_INFO must be set to USER:PASSWORD")?;
                Some((user.to_owned(), password.to_owned()))
            }
        };
        Ok(RegistryConfig { url: url.expose().to_owned(), basic_auth, ca_file: self.ca_file()? })
    }

    fn login(&self, needed_by: &str) -> anyhow::Result<Login> {
        let text = self
            .sasl_jaas_config
            .as_ref()
            .with_context(|| format!("SASL_JAAS_CONFIG is not set, and {needed_by} needs it"))?;
        jaas::parse(text.expose()).context("SASL_JAAS_CONFIG")
    }

    fn mechanism(&self, module: LoginModule) -> anyhow::Result<SaslMechanism> {
        match (self.sasl_mechanism, module) {
            (Some(SaslMechanism::Kerberos), _) => {
                bail!("SASL_MECHANISM: GSSAPI is not supported; use PLAIN or SCRAM")
            }
            (Some(mechanism), _) => Ok(mechanism),
            (None, LoginModule::Plain) => Ok(SaslMechanism::Plain),
            (None, LoginModule::Scram) => {
                bail!("SASL_MECHANISM is not set: choose SCRAM-SHA-256 or SCRAM-SHA-512")
            }
        }
    }

    fn ca_file(&self) -> anyhow::Result<Option<PathBuf>> {
        if let Some(file) = &self.ssl_ca_location {
            std::fs::File::open(file)
                .with_context(|| format!("SSL_CA_LOCATION: cannot read {}", file.display()))?;
        }
        Ok(self.ssl_ca_location.clone())
    }

    fn with_extra_properties(&self, mut connection: Connection) -> anyhow::Result<Connection> {
        let properties = self.kafka_properties.as_ref().map_or("", Secret::expose);
        for property in properties.split([';', '\n']).filter(|text| !text.trim().is_empty()) {
            let (key, value) = property.split_once('=').unwrap_or_default();
            ensure!(!key.is_empty(), "KAFKA_PROPERTIES: expected NAME=VALUE;NAME=VALUE");
            connection = connection.set(key.trim(), value.trim());
        }
        connection.check().context("KAFKA_PROPERTIES")?;
        Ok(connection)
    }
}

/// The client property that trusts a PEM file, or a folder as OpenSSL keeps one.
fn authorities(path: &Path) -> anyhow::Result<(&'static str, String)> {
    if path.is_dir() {
        return Ok(("ssl.ca.location", path.to_str().context("it is not UTF-8")?.to_owned()));
    }
    let pem = String::from_utf8(super::plain_pem(&std::fs::read(path)?))?;
    // Given no text, the client would trust the system's authorities.
    ensure!(pem.contains("CERTIFICATE-----"), "it holds no PEM certificate");
    Ok(("ssl.ca.pem", pem))
}

fn name(choice: impl ValueEnum) -> String {
    choice.to_possible_value().expect("no variant is skipped").get_name().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(clap::Parser)]
    struct Settings {
        #[command(flatten)]
        kafka: KafkaSettings,
    }

    const SERVERS: (&str, &str) = ("BOOTSTRAP_SERVERS", "localhost:9092");
    const REGISTRY: (&str, &str) = ("SCHEMA_REGISTRY_URL", "http://localhost:8081");
    const SASL: (&str, &str) = ("SECURITY_PROTOCOL", "sasl_ssl");
    const SCRAM: (&str, &str) =
        ("SASL_JAAS_CONFIG", r#"a.ScramLoginModule required username="me" password="hunter2";"#);

    fn settings(variables: &[(&str, &str)]) -> KafkaSettings {
        crate::settings::parse_from::<Settings>(&[], variables).unwrap().kafka
    }

    #[test]
    fn the_client_gets_an_indented_ca_file_in_plain_form_and_never_an_empty_one() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let trusted = |pem: &str| {
            std::fs::write(&file, pem).unwrap();
            let settings = settings(&[SERVERS, ("SSL_CA_LOCATION", file.path().to_str()?)]);
            Some(settings.connection().ok()?.client_config().get("ssl.ca.pem")?.to_owned())
        };
        let plain = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
        assert_eq!(trusted(&plain.replace('\n', "\r\n  ")).as_deref(), Some(plain));
        assert_eq!(trusted("\n"), None);
    }

    #[test]
    fn the_java_variables_become_librdkafka_properties() {
        let settings = settings(&[
            ("BOOTSTRAP_SERVERS", ""),
            ("BOOTSTRAP_SERVER", "localhost:9092"),
            SASL,
            SCRAM,
            ("SASL_MECHANISM", "scram-sha-512"),
            ("SASL_ENDPOINT_IDENTIFICATION_ALGORITHM", ""),
            ("KAFKA_PROPERTIES", "client.rack = a; debug=broker,topic;"),
        ]);
        let config = settings.connection().unwrap().client_config();
        for (property, value) in [
            ("bootstrap.servers", "localhost:9092"),
            ("security.protocol", "SASL_SSL"),
            ("sasl.mechanism", "SCRAM-SHA-512"),
            ("sasl.username", "me"),
            ("sasl.password", "hunter2"),
            ("ssl.endpoint.identification.algorithm", "https"),
            ("client.rack", "a"),
            ("debug", "broker,topic"),
        ] {
            assert_eq!(config.get(property), Some(value), "{property}");
        }
        assert!(!format!("{settings:?}").contains("hunter2"));
    }

    #[test]
    fn errors_name_the_setting_and_keep_the_password() {
        for (variables, setting) in [
            (&[][..], "BOOTSTRAP_SERVERS"),
            (&[SERVERS, SASL], "SASL_JAAS_CONFIG"),
            (&[SERVERS, SASL, ("SASL_JAAS_CONFIG", "me hunter2")], "SASL_JAAS_CONFIG"),
            (&[SERVERS, SASL, SCRAM], "SASL_MECHANISM"),
            (&[SERVERS, ("SSL_CA_LOCATION", "no-such.pem")], "SSL_CA_LOCATION"),
            (&[SERVERS, ("KAFKA_PROPERTIES", "hunter2")], "KAFKA_PROPERTIES"),
            (&[SERVERS, ("KAFKA_PROPERTIES", "sasl.pasword=hunter2")], "sasl.pasword"),
        ] {
            let error = format!("{:#}", settings(variables).connection().unwrap_err());
            assert!(error.contains(setting) && !error.contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn registry_credentials_come_from_the_chosen_source() {
        let user_info = ("SCHEMA_REGISTRY_BASIC_AUTH_USER_INFO", "key:se:cret");
        let source = |name| ("BASIC_AUTH_CREDENTIALS_SOURCE", name);
        let auth = |variables: &[_]| settings(variables).registry_config().map(|c| c.basic_auth);
        let pair = |user: &str, password: &str| Some((user.to_owned(), password.to_owned()));

        assert_eq!(auth(&[REGISTRY]).unwrap(), None);
        assert_eq!(auth(&[REGISTRY, user_info]).unwrap(), pair("key", "se:cret"));
        assert_eq!(auth(&[REGISTRY, user_info, source("URL")]).unwrap(), None);
        assert_eq!(
            auth(&[REGISTRY, SCRAM, source("SASL_INHERIT")]).unwrap(),
            pair("me", "hunter2")
        );
        assert!(auth(&[REGISTRY, source("USER_INFO")]).is_err());
        assert!(auth(&[REGISTRY, source("SASL_INHERIT")]).is_err());
    }
}
