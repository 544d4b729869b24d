use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc::{Receiver, channel};

use kstreams_core::RawRecord;
use kstreams_core::serdes::Serde;
use serde_json::{Value, json};

use super::*;
use crate::registry::Definition;
use crate::schema::Schema;
use crate::{Avro, Registry};

mod access;

const SEVEN: SchemaId = SchemaId::Number(7);

/// Answers each request by its path and query. Gives its URL, and the heads of the requests.
fn serving(answer: impl Fn(&str) -> (u16, String) + Send + 'static) -> (String, Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://ann:p%40ss@{}/api/", listener.local_addr().unwrap());
    let (heads, received) = channel();
    std::thread::spawn(move || {
        for mut socket in listener.incoming().map(Result::unwrap) {
            let mut reader = BufReader::new(&socket);
            let lines = reader.by_ref().lines().map(Result::unwrap);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let length = head.iter().find_map(|it| it.strip_prefix("content-length: "));
            reader.read_exact(&mut vec![0; length.map_or(0, |it| it.parse().unwrap())]).unwrap();
            let (status, body) = answer(head[0].split(' ').nth(1).unwrap());
            let _ = heads.send(head.join("\n"));
            // With no length, the body ends where the connection does.
            let _ = write!(socket, "HTTP/1.1 {status} X\r\nConnection: close\r\n\r\n{body}");
        }
    });
    (url, received)
}

fn client(url: String) -> Client {
    Client::new(&RegistryConfig { url, ..Default::default() }, None).unwrap()
}

fn register_long(client: &Client, subject: &str) -> Result<u32, SerdeError> {
    client.register("AVRO", subject, &Definition::new("\"long\"".into(), Vec::new()), true)
}

fn answering(status: u16, body: &'static str) -> (Client, Receiver<String>) {
    let (url, heads) = serving(move |_| (status, body.into()));
    (client(url), heads)
}

fn schema(schema: Value, references: &[&str]) -> (u16, String) {
    let reference = |subject| json!({"name": subject, "subject": subject, "version": 1});
    let references: Vec<_> = references.iter().map(reference).collect();
    (200, json!({"id": 7, "schema": schema.to_string(), "references": references}).to_string())
}

fn not_found(code: u32) -> (u16, String) {
    (404, json!({"error_code": code}).to_string())
}

fn reader(url: String) -> impl FnMut(&str, &[u8]) -> Result<Value, SerdeError> {
    let registry = Registry::connect(RegistryConfig { url, ..Default::default() }).unwrap();
    let mut serde = Avro::any(&registry);
    move |topic, datum| {
        serde.decode_value(&RawRecord::new(topic, "k", [&[0, 0, 0, 0, 7], datum].concat(), 0))
    }
}

#[test]
fn the_base_path_query_and_user_info_of_the_url_are_used() {
    let (url, heads) = serving(|_| schema(json!("long"), &[]));
    assert_eq!(client(url + "?key=k").schema::<Schema>("t-value", SEVEN).unwrap().main, "\"long\"");
    let head = heads.recv().unwrap();
    assert!(
        head.starts_with("GET /api/schemas/ids/7?key=k&deleted=true&subject=t-value "),
        "{head}"
    );
    assert!(head.contains("Basic YW5uOnBAc3M="), "{head}");
}

#[test]
fn only_the_registrys_own_verdict_makes_a_record_invalid() {
    let (client, _) = answering(404, r#"{"error_code": 40403}"#);
    assert!(matches!(client.schema::<Schema>("s", SEVEN), Err(SerdeError::Invalid(_))));
    for (status, body) in [(404, "<html>"), (401, "{}"), (503, ""), (200, "<html>"), (200, "{}")] {
        let error = answering(status, body).0.schema::<Schema>("s", SEVEN).unwrap_err();
        assert!(matches!(error, SerdeError::Unavailable(_)), "{status}: {error}");
        assert!(!["p%40ss", "/api"].iter().any(|it| error.to_string().contains(it)), "{error}");
    }
}

#[test]
fn a_refused_schema_is_invalid_and_a_refused_login_is_not() {
    let (client, heads) = answering(409, r#"{"error_code": 409, "message": "incompatible"}"#);
    let refused = "the registry refused the schema for a/b?: incompatible";
    assert_eq!(register_long(&client, "a/b?"), Err(SerdeError::invalid(refused)));
    assert!(heads.recv().unwrap().starts_with("POST /api/subjects/a%2Fb%3F/versions "));
    let error = register_long(&answering(401, "").0, "s").unwrap_err();
    assert!(matches!(error, SerdeError::Unavailable(it) if it.contains("check the credentials")));
}

#[test]
fn servers_are_tried_in_order_until_one_gives_a_verdict() {
    let [failing, sound, spare] =
        [503, 200, 200].map(|status| serving(move |_| (status, schema(json!("long"), &[]).1)));
    assert!(client([failing.0, sound.0, spare.0].join(", ")).schema::<Schema>("s", SEVEN).is_ok());
    assert_eq!([failing.1, sound.1, spare.1].map(|heads| heads.try_iter().count()), [1, 1, 0]);
}

#[test]
fn a_reply_of_any_size_is_not_read() {
    let (url, _) = serving(|_| (200, " ".repeat(MAX_REPLY_BYTES) + &schema(json!("long"), &[]).1));
    let error = client(url).schema::<Schema>("s", SEVEN).unwrap_err();
    assert!(matches!(&error, SerdeError::Unavailable(it) if it.contains("larger than")), "{error}");
}

#[test]
fn a_guid_is_looked_up_under_its_own_path() {
    let (client, heads) = answering(200, r#"{"schema": "\"long\""}"#);
    assert!(client.schema::<Schema>("s", SchemaId::Guid(uuid::Uuid::max())).is_ok());
    let path = "GET /api/schemas/guids/ffffffff-ffff-ffff-ffff-ffffffffffff?";
    assert!(heads.recv().unwrap().starts_with(path));
}

#[test]
fn a_guid_is_unknown_only_if_the_address_is_a_registrys() {
    let guid = |url| client(url).schema::<Schema>("s", SchemaId::Guid(uuid::Uuid::max()));
    let newer = serving(|_| not_found(SCHEMA_NOT_FOUND)).0;
    let older =
        serving(|path| not_found(if path.contains("/ids/") { SCHEMA_NOT_FOUND } else { 0 }));
    assert!(matches!(guid(newer), Err(SerdeError::Invalid(_))));
    assert!(matches!(guid(older.0), Err(SerdeError::Invalid(_))));
    assert!(matches!(guid(serving(|_| not_found(404)).0), Err(SerdeError::Unavailable(_))));
}

#[test]
fn a_busy_registry_is_waited_for_and_called_busy() {
    for status in [408, 429] {
        let error = answering(status, "{}").0.schema::<Schema>("s", SEVEN).unwrap_err();
        assert!(matches!(error, SerdeError::Unavailable(it) if it.contains("busy")));
    }
}

#[test]
fn a_schema_of_another_format_is_named_as_such() {
    let (client, _) = answering(200, r#"{"schemaType": "JSON", "schema": "{}"}"#);
    let error = client.schema::<Schema>("s", SEVEN).unwrap_err();
    assert_eq!(error, SerdeError::invalid("schema 7 is JSON, not AVRO"));
}

#[test]
fn the_client_works_inside_an_async_runtime() {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let read =
        runtime.block_on(async { reader(serving(|_| schema(json!("long"), &[])).0)("t", &[2]) });
    assert_eq!(read, Ok(json!(1)));
}

#[test]
fn one_id_means_a_schema_of_its_own_in_each_context() {
    let (url, heads) = serving(|path| match path.split_once("subject=") {
        Some((_, "counts-value")) => schema(json!("long"), &[]),
        Some((_, "names-value")) => schema(json!("string"), &[]),
        Some(_) => not_found(SCHEMA_NOT_FOUND),
        None => schema(json!("boolean"), &[]),
    });
    let mut read = reader(url);
    for _ in 0..2 {
        assert_eq!(read("counts", b"\x02a"), Ok(json!(1)));
        assert_eq!(read("names", b"\x02a"), Ok(json!("a")));
        assert_eq!(read("under-another-subject", b"\x01"), Ok(json!(true)));
    }
    assert_eq!(heads.try_iter().count(), 4);
}

#[test]
fn a_reference_is_looked_up_in_the_context_of_its_user() {
    let (url, _) = serving(|path| match path {
        "/api/subjects/:.east:side/versions/1" => {
            schema(json!({"type": "enum", "name": "Side", "symbols": ["left"]}), &[])
        }
        _ if path.contains("/ids/") => {
            let (_, reply) = schema(json!(["null", "Side"]), &["side"]);
            (200, reply.replacen('{', r#"{"subject": ":.east:t-value","#, 1))
        }
        _ => not_found(SUBJECT_NOT_FOUND),
    });
    assert_eq!(reader(url)("t", &[2, 0]), Ok(json!("left")));
}

#[test]
fn references_that_are_missing_or_endless_make_a_record_invalid() {
    let failure = |reference: fn(&str) -> (u16, String)| {
        let main = || schema(json!("R"), &["r"]);
        let (url, _) =
            serving(move |path| if path.contains("/ids/") { main() } else { reference(path) });
        reader(url)("t", b"").unwrap_err()
    };
    let is_invalid = |error, why| matches!(error, SerdeError::Invalid(it) if it.contains(why));
    assert!(is_invalid(failure(|_| not_found(VERSION_NOT_FOUND)), "version 1 of r"));
    assert!(is_invalid(failure(|_| schema(json!("int"), &["r"])), "unknown reference"));
    let endless = |path: &str| schema(json!("int"), &[&"r".repeat(path.len() - 23)]);
    assert!(is_invalid(failure(endless), "over 100 references"));
    assert!(matches!(failure(|_| (503, String::new())), SerdeError::Unavailable(_)));
}
