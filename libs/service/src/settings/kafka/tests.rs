use std::io::{BufRead, BufReader};

use kstreams::serdes::{Avro, Serde};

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
        (&[SERVERS, SASL, ("SASL_MECHANISM", "oauthbearer")], "TOKEN_ENDPOINT_URL"),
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
    assert_eq!(auth(&[REGISTRY, SCRAM, source("SASL_INHERIT")]).unwrap(), pair("me", "hunter2"));
    assert!(auth(&[REGISTRY, source("USER_INFO")]).is_err());
    assert!(auth(&[REGISTRY, source("SASL_INHERIT")]).is_err());
}

#[test]
fn the_registry_can_get_the_brokers_tokens_and_only_be_read() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "hunter2\n").unwrap();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let settings = settings(&[
        ("SCHEMA_REGISTRY_URL", &format!("http://{}", listener.local_addr().unwrap())),
        ("SASL_OAUTHBEARER_TOKEN_ENDPOINT_URL", &format!("file:{}", file.path().display())),
        ("BEARER_AUTH_CREDENTIALS_SOURCE", "sasl_oauthbearer_inherit"),
        ("BEARER_AUTH_LOGICAL_CLUSTER", "lsrc-1"),
        ("AUTO_REGISTER_SCHEMAS", "False"),
    ]);
    let server = std::thread::spawn(move || {
        let lines = BufReader::new(listener.accept().unwrap().0).lines().map(Result::unwrap);
        lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>()
    });
    let mut serde = Avro::new(&settings.registry().unwrap());
    assert!(serde.encode_value("t", &rtd_model::BusPositionFeed::default()).is_err());
    let head = server.join().unwrap();
    assert!(head[0].starts_with("POST /subjects/t-value?"), "{head:?}");
    for line in ["authorization: Bearer hunter2", "target-sr-cluster: lsrc-1"] {
        assert!(head.iter().any(|it| it == line), "{head:?}");
    }
}
