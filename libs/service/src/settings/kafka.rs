//! How to reach Kafka and the schema registry, from the variables that the Java job used.

#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use clap::ValueEnum;
use kstreams::TokenSource;
use kstreams::kafka::Connection;
use kstreams::serdes::{Registry, RegistryConfig};

use super::jaas::{self, Login, LoginModule};
use super::oauth::OAuthSettings;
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

    /// How to log in [default: PLAIN with a PlainLoginModule, OAUTHBEARER with a token endpoint]
    #[arg(long, env, value_name = "MECHANISM")]
    sasl_mechanism: Option<SaslMechanism>,

    /// Java's login text: <module> required username="..." password="...";
    #[arg(long, env, value_name = "TEXT")]
    sasl_jaas_config: Option<Secret>,

    #[command(flatten)]
    oauth: OAuthSettings,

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

    /// Send the registry the same OAuth tokens as the brokers
    #[arg(long, env, value_name = "SOURCE")]
    bearer_auth_credentials_source: Option<BearerSource>,

    /// With tokens on Confluent Cloud, the registry's cluster id
    #[arg(long, env, value_name = "ID")]
    bearer_auth_logical_cluster: Option<String>,

    /// With tokens on Confluent Cloud, the identity pool for the registry
    #[arg(long, env, value_name = "ID")]
    bearer_auth_identity_pool_id: Option<String>,

    /// Whether to register schemas, or only to look them up
    #[arg(long, env, value_name = "BOOL", default_value = "true", action = clap::ArgAction::Set)]
    auto_register_schemas: bool,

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
    #[value(name = "OAUTHBEARER")]
    OAuthBearer,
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
#[value(rename_all = "SCREAMING_SNAKE_CASE")]
enum BearerSource {
    SaslOauthbearerInherit,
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
        let uses_sasl = matches!(
            self.security_protocol,
            SecurityProtocol::SaslPlaintext | SecurityProtocol::SaslSsl
        );
        let uses_tokens = (self.sasl_mechanism)
            .map_or(self.oauth.has_endpoint(), |it| it == SaslMechanism::OAuthBearer);
        if uses_sasl && uses_tokens {
            connection = connection.oauth_bearer(&self.tokens()?);
        } else if uses_sasl {
            let login = self.login("SECURITY_PROTOCOL")?;
            connection = connection
                .set("sasl.mechanism", name(self.mechanism(login.module)?))
                .set("sasl.username", login.username.expose())
                .set("sasl.password", login.password.expose());
        } else if self.sasl_jaas_config.is_some() || uses_tokens {
            tracing::warn!("Kafka gets no login: that needs SECURITY_PROTOCOL=SASL_SSL");
        }
        self.with_extra_properties(connection)
    }

    /// A client for the schema registry.
    pub fn registry(&self) -> anyhow::Result<Registry> {
        let config = self.registry_config()?;
        let registry = match self.bearer_auth_credentials_source {
            Some(BearerSource::SaslOauthbearerInherit) => {
                let headers = [
                    ("target-sr-cluster", &self.bearer_auth_logical_cluster),
                    ("Confluent-Identity-Pool-Id", &self.bearer_auth_identity_pool_id),
                ];
                let headers = headers.map(|(name, value)| Some((name, value.as_deref()?)));
                let headers: Vec<_> = headers.into_iter().flatten().collect();
                Registry::connect_with_tokens(config, &self.tokens()?, &headers)
            }
            None => Registry::connect(config),
        };
        let registry = registry.context("SCHEMA_REGISTRY_URL")?;
        Ok(if self.auto_register_schemas { registry } else { registry.read_only() })
    }

    fn tokens(&self) -> anyhow::Result<TokenSource> {
        self.oauth.tokens(self.sasl_jaas_config.as_ref())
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
                bail!("SASL_MECHANISM: GSSAPI is not supported; use PLAIN, SCRAM or OAUTHBEARER")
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
        let listed = self.kafka_properties.as_ref().map_or("", Secret::expose);
        for (name, value) in super::properties("KAFKA_PROPERTIES", listed)? {
            connection = connection.set(name, value);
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
