//! OAUTHBEARER on the broker's SASL_SSL listener, which takes unsigned tokens and closes a
//! connection whose token has expired.

use std::future::IntoFuture;
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use kstreams::kafka::{Connection, KafkaStreams, Reader, Start, Writer, reset};
use kstreams::prelude::*;
use kstreams::{RawRecord, Recovery, Token, TokenSource, now_millis};
use rtd_e2e::{Pipeline, Process, wait_until};
use serde_json::json;

const LIFETIME: Duration = Duration::from_secs(4);
/// How every token starts: `{"alg":"none"}`.
const HEADER: &str = "eyJhbGciOiJub25lIn0";

pub fn unsigned_token(user: &str, expires_at: i64) -> String {
    let claims = json!({"sub": user, "exp": expires_at as f64 / 1000.0}).to_string();
    format!("{HEADER}.{}.", BASE64_URL_SAFE_NO_PAD.encode(claims))
}

pub fn use_tokens_from(pipeline: &Pipeline, command: &mut Command, url: &str) -> Result<()> {
    command.env("BOOTSTRAP_SERVERS", pipeline.servers.get("LOCAL_SASL_SERVERS")?);
    command.env("SSL_CA_LOCATION", pipeline.servers.get("LOCAL_CA_FILE")?);
    command.env("SECURITY_PROTOCOL", "SASL_SSL").env("SASL_OAUTHBEARER_TOKEN_ENDPOINT_URL", url);
    Ok(())
}

fn brief_token(user: &str) -> String {
    unsigned_token(user, now_millis() + LIFETIME.as_millis() as i64)
}

fn connection(pipeline: &Pipeline, tokens: &TokenSource) -> Result<Connection> {
    Ok(Connection::new(pipeline.servers.get("LOCAL_SASL_SERVERS")?)
        .set("ssl.ca.location", pipeline.servers.get("LOCAL_CA_FILE")?)
        .oauth_bearer(tokens))
}

#[test]
fn clients_outlive_their_tokens_and_an_outage_of_the_issuer() -> Result<()> {
    let mut pipeline = Pipeline::new("oauth")?;
    pipeline.partitions = 1;
    pipeline.create_topics()?;
    let (issued, is_down) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicBool::new(false)));
    let (count, fails) = (issued.clone(), is_down.clone());
    let user = pipeline.servers.get("LOCAL_SASL_USER")?.to_owned();
    let tokens = TokenSource::new(move || {
        if fails.load(Relaxed) {
            return Err("the issuer is down".into());
        }
        count.fetch_add(1, Relaxed);
        Ok(Token::new(brief_token(&user), LIFETIME).extension("logicalCluster", "local"))
    });
    let connection = connection(&pipeline, &tokens)?;

    let builder = StreamsBuilder::new();
    (builder.stream(&pipeline.positions, Consumed::with(Utf8, Utf8)))
        .group_by(|_, word| word.clone(), Grouped::with(Utf8, Utf8))
        .count(&Store::persistent("counts", Utf8, Long))
        .to_value_stream()
        .to(&pipeline.enriched, Produced::with(Utf8, Long));
    let (topology, mut config) =
        (builder.build()?, Config::new(&pipeline.name, pipeline.path("s")));
    (config.partitions, config.static_membership) = (1, false);
    let streams = KafkaStreams::start(&topology, &config, &connection)?;
    let mut writer = Writer::new(&connection)?;
    let mut reader = Reader::open(&connection, &pipeline.enriched, Start::Beginning)?;
    let mut count_to = |expected: i64| {
        writer.send(&RawRecord::new(&pipeline.positions, "key", "word", now_millis()))?;
        writer.flush()?;
        let mut record = None;
        wait_until("the count arrives", || {
            record = reader.poll(Duration::from_millis(50))?;
            Ok(record.is_some())
        })?;
        assert_eq!(record.and_then(|it| it.value), Some(expected.to_be_bytes().into()));
        anyhow::Ok(())
    };

    count_to(1)?;
    let first = issued.load(Relaxed);
    wait_until("that token has expired", || Ok(issued.load(Relaxed) > first + 2))?;
    count_to(2)?;

    is_down.store(true, Relaxed);
    wait_until("the last token has expired", || Ok(tokens.token().is_err()))?;
    let error = Reader::open(&connection, &pipeline.enriched, Start::End).err().unwrap();
    assert!(error.to_string().contains("the issuer is down"), "{error}");
    assert_eq!(error.recovery(), Recovery::Retry);
    is_down.store(false, Relaxed);
    count_to(3)?;

    streams.close()?;
    assert!(!reset(&topology, &config, &connection)?.is_empty());
    Ok(())
}

#[test]
fn a_token_that_the_broker_refuses_is_reported_without_being_shown() -> Result<()> {
    let pipeline = Pipeline::new("oauth-refused")?;
    let expired = unsigned_token(pipeline.servers.get("LOCAL_SASL_USER")?, now_millis() - 60_000);
    let tokens = TokenSource::new(move || Ok(Token::new(&expired, Duration::from_secs(600))));
    let opened = Reader::open(&connection(&pipeline, &tokens)?, &pipeline.positions, Start::End);
    let error = opened.err().unwrap().to_string();
    assert!(error.contains("invalid_token") && !error.contains(HEADER), "{error}");
    Ok(())
}

#[test]
fn the_stages_get_their_tokens_with_client_credentials() -> Result<()> {
    let pipeline = Pipeline::new("oauth-stages")?;
    let user = pipeline.servers.get("LOCAL_SASL_USER")?.to_owned();
    let logins = Arc::new(Mutex::new(Vec::new()));
    let seen = logins.clone();
    let issue = async move |headers: axum::http::HeaderMap| {
        seen.lock().unwrap().push(headers["authorization"].clone());
        axum::Json(json!({"access_token": brief_token(&user), "expires_in": LIFETIME.as_secs()}))
    };
    let runtime = tokio::runtime::Runtime::new()?;
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))?;
    let url = format!("http://{}/token", listener.local_addr()?);
    let issuer = axum::Router::new().route("/token", axum::routing::post(issue));
    runtime.spawn(axum::serve(listener, issuer).into_future());
    let start = |mut stage: Command| {
        use_tokens_from(&pipeline, &mut stage, &url)?;
        let login = r#"OAuthBearerLoginModule required clientId="me" clientSecret="hunter2";"#;
        stage.env("SASL_JAAS_CONFIG", login).env("RUST_LOG", "debug");
        Process::spawn(stage.env("BEARER_AUTH_CREDENTIALS_SOURCE", "SASL_OAUTHBEARER_INHERIT"))
    };

    let mut job = start(pipeline.command("rtd-stream")?)?;
    wait_until("its first token has expired", || Ok(logins.lock().unwrap().len() > 3))?;
    let mut feed = start(pipeline.simulated_feed(20, 3)?)?;
    feed.succeed()?;
    pipeline.wait_for(&mut job)?;
    job.stop()?;

    assert!(pipeline.committed_records(&pipeline.enriched)?.len() >= 20);
    assert!(logins.lock().unwrap().iter().all(|login| login == "Basic bWU6aHVudGVyMg=="));
    let log = feed.log()? + &job.log()?;
    assert!(![HEADER, "hunter2", "bWU6aHVudGVyMg"].iter().any(|secret| log.contains(secret)));
    Ok(())
}
