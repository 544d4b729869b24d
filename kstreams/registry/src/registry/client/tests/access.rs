//! Logins by token, and clients that may not register.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use kstreams_core::{Token, TokenSource};

use super::*;
use crate::AvroRecord;

#[derive(serde::Serialize, serde::Deserialize)]
struct Count(i64);

impl AvroRecord for Count {
    const SCHEMA: &str = r#""long""#;
}

fn config(url: String) -> RegistryConfig {
    RegistryConfig { url, ..Default::default() }
}

fn write(registry: &Registry, topic: &str) -> Result<Vec<u8>, SerdeError> {
    Avro::new(registry).encode_value(topic, &Count(1))
}

#[test]
fn a_client_that_may_not_register_looks_its_schema_up_and_waits_for_a_missing_one() {
    let (url, heads) = serving(|path| match path {
        "/api/subjects/known-value?deleted=false" => schema(json!("long"), &[]),
        _ if path.ends_with("/versions") => (403, r#"{"error_code": 40301}"#.into()),
        _ => not_found(SCHEMA_NOT_FOUND),
    });
    let connect = || Registry::connect(config(url.clone())).unwrap();
    for (registry, registrations) in [(connect(), 2), (connect().read_only(), 0)] {
        assert_eq!(write(&registry, "known"), Ok(vec![0, 0, 0, 0, 7, 2]));
        let error = write(&registry, "new").unwrap_err();
        assert!(matches!(error, SerdeError::Unavailable(it) if it.contains("under new-value")));
        assert_eq!(heads.try_iter().filter(|it| it.contains("/versions ")).count(), registrations);
    }
}

#[test]
fn a_token_replaces_the_password_is_never_quoted_and_is_renewed_once_refused() {
    let (url, heads) = serving(|_| (401, r#"{"message": "hunter0 is revoked"}"#.into()));
    let count = AtomicU32::new(0);
    let tokens = TokenSource::new(move || {
        let value = format!("hunter{}", count.fetch_add(1, Ordering::Relaxed));
        Ok(Token::new(value, Duration::from_secs(86_400)))
    });
    let registry = Registry::connect_with_tokens(config(url), &tokens, &[("pool", "p1")]).unwrap();
    let error = registry.schema::<Schema>("s", SEVEN).err().unwrap();
    assert!(matches!(&error, SerdeError::Unavailable(it) if it.ends_with("(hidden) is revoked")));
    let head = heads.recv().unwrap();
    assert!(head.contains("Bearer hunter0") && head.contains("pool: p1"), "{head}");
    assert!(!head.contains("Basic"), "{head}");

    std::thread::sleep(Duration::from_millis(1100));
    assert!(registry.schema::<Schema>("s", SEVEN).is_err());
    assert!(heads.recv().unwrap().contains("Bearer hunter1"));
}

#[test]
fn without_a_token_nothing_is_sent_and_the_record_waits() {
    let (url, heads) = serving(|_| schema(json!("long"), &[]));
    let tokens = TokenSource::new(|| Err("the issuer is down".into()));
    let registry = Registry::connect_with_tokens(config(url), &tokens, &[]).unwrap();
    let error = registry.schema::<Schema>("s", SEVEN).err().unwrap();
    assert!(matches!(error, SerdeError::Unavailable(it) if it.contains("the issuer is down")));
    assert_eq!(heads.try_iter().count(), 0);
}
