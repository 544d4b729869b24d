//! The HTTP client against loopback servers.

use super::client::USER_AGENT;
use super::*;
use crate::Source;
use crate::decode::tests::{gzip, sample};
use crate::source::Input;
use crate::source::test_server::{Reply, TestServer};

fn input(url: &str, flags: &[&str]) -> Input {
    Source::open(url, &crate::test_settings(flags).fetch).unwrap().into_inputs().next().unwrap()
}

#[test]
fn a_second_request_is_conditional_unless_the_body_was_bad() {
    let validated = "200 OK\r\nETag: \"v1\"\r\nLast-Modified: Tue, 22 Nov 2022 01:00:00 GMT";
    let server = TestServer::start([
        Reply::new(&format!("{validated}\r\nContent-Encoding: gzip"), &gzip(&sample(1))),
        Reply::new("304 Not Modified", b""),
        Reply::new(validated, b"<html>"),
        Reply::new(validated, &sample(2)),
    ]);
    let mut input = input(&server.url(), &[]);

    assert_eq!(input.read().unwrap().unwrap().timestamp, Some(1000));
    let first = server.request();
    assert!(
        first.contains("user-agent: rtd-feed/") && first.contains("accept-encoding: gzip"),
        "{first}"
    );

    assert_eq!(input.read().unwrap(), None);
    let second = server.request();
    assert!(
        second.contains("if-none-match: \"v1\"") && second.contains("if-modified-since: Tue"),
        "{second}"
    );

    assert!(input.read().is_err());
    server.request();
    assert_eq!(input.read().unwrap().unwrap().timestamp, Some(2000));
    assert!(!server.request().contains("if-"));
}

#[test]
fn each_failure_names_its_cause_and_no_secret() {
    let promise = b"HTTP/1.1 200 OK\r\nContent-Length: 900\r\n\r\n\n";
    let unannounced = [&b"HTTP/1.1 200 OK\r\n\r\n"[..], &[0; 2000]].concat();
    for (reply, cause) in [
        (Reply::new("401 Unauthorized", b""), "401 Unauthorized; check FEED_USERNAME"),
        (Reply::new("304 Not Modified", b""), "304"),
        (Reply::new("200 OK", b"<!doctype html>"), "HTML"),
        (Reply::new("200 OK", b""), "empty"),
        (Reply::new("302 Found", b""), "redirected without"),
        (Reply::new("200 OK", &gzip(&[0; 2000])), "once decompressed"),
        (Reply::Close(promise.into()), "cut off"),
        (Reply::Close(Vec::new()), "request failed"),
        (Reply::Hang(b"HTTP/1.1 200 OK\r\nContent-Length: 1001\r\n\r\n".into()), "FEED_MAX_SIZE"),
        (Reply::Hang(unannounced), "FEED_MAX_SIZE"),
    ] {
        let server = TestServer::start([reply]);
        let url = format!("http://me:hunter2@{}/hunter2/feed?key=hunter2", server.address);
        let mut input = input(&url, &["--feed-max-size=1000"]);
        let error = input.read().unwrap_err();
        let message = format!("{input}: {error}");
        assert!(
            message.contains(cause) && !message.contains("hunter2"),
            "{message}, expected {cause}"
        );
    }
}

#[test]
fn the_deadline_covers_the_head_and_the_body() {
    for sent in [&b""[..], b"HTTP/1.1 200 OK\r\nContent-Length: 900\r\n\r\n\n"] {
        let server = TestServer::start([Reply::Hang(sent.into())]);
        let error = input(&server.url(), &["--feed-timeout=100ms"]).read().unwrap_err();
        assert!(matches!(error, ReadError::Timeout(_)), "{error}");
    }
}

#[test]
fn credentials_follow_a_redirect_only_on_the_same_server() {
    let other = TestServer::start([Reply::new("200 OK", &sample(1))]);
    let own = TestServer::start([
        Reply::new("301 Moved\r\nLocation: /moved", b""),
        Reply::new(&format!("307 Elsewhere\r\nLocation: {}", other.url()), b""),
    ]);
    let url = format!("http://me:p%40ss@{}/feed", own.address);
    assert!(
        input(&url, &["--feed-headers=X-Api-Key: k:1\r\nUser-Agent: mine"])
            .read()
            .unwrap()
            .is_some()
    );

    for request in [own.request(), own.request()] {
        assert!(request.contains("authorization: Basic bWU6cEBzcw=="), "{request}");
        assert!(request.contains("x-api-key: k:1") && !request.contains(USER_AGENT), "{request}");
    }
    let request = other.request();
    assert!(!request.contains("authorization") && !request.contains("x-api-key"), "{request}");
}

#[test]
fn only_an_upgrade_to_https_counts_as_the_same_server() {
    let same = |a, b| is_same_server(&Url::parse(a).unwrap(), &Url::parse(b).unwrap());
    assert!(same("http://feed.example/a", "https://feed.example/b"));
    assert!(!same("https://feed.example/a", "http://feed.example/a"));
    assert!(!same("https://feed.example/a", "https://cdn.feed.example/a"));
    assert!(!same("https://feed.example/a", "https://feed.example:8443/a"));
}

#[test]
fn a_redirect_loop_ends() {
    let server =
        TestServer::start((0..=MAX_REDIRECTS).map(|_| Reply::new("302 Found\r\nLocation: /", b"")));
    assert!(input(&server.url(), &[]).read().unwrap_err().to_string().contains("too many"));
}

#[test]
fn retry_after_is_seconds_or_a_date_and_is_capped() {
    for (headers, seconds) in [
        ("Retry-After: 120", Some(120)),
        ("Retry-After: 999999", Some(3600)),
        (
            "Retry-After: Tue, 22 Nov 2022 01:01:30 GMT\r\nDate: Tue, 22 Nov 2022 01:00:00 GMT",
            Some(90),
        ),
        ("Retry-After: soon", None),
    ] {
        let server = TestServer::start([Reply::new(&format!("429 Slow down\r\n{headers}"), b"")]);
        let error = input(&server.url(), &[]).read().unwrap_err();
        assert_eq!(error.retry_after(), seconds.map(Duration::from_secs), "{headers}");
    }
}

#[test]
fn a_bad_header_is_refused_without_being_shown() {
    let settings = crate::test_settings(&["--feed-headers=hunter2"]).fetch;
    let error = format!("{:#}", Source::open("http://127.0.0.1/", &settings).err().unwrap());
    assert!(error.contains("FEED_HEADERS") && !error.contains("hunter2"), "{error}");
}

#[test]
fn a_ca_file_that_cannot_be_read_is_refused_at_the_start() {
    let settings = crate::test_settings(&["--feed-ca-file=missing.pem"]).fetch;
    let error = format!("{:#}", Source::open("https://127.0.0.1/", &settings).err().unwrap());
    assert!(error.contains("FEED_CA_FILE: missing.pem"), "{error}");
}

#[test]
fn an_unreadable_body_is_described_without_the_secrets_that_it_repeats() {
    let page = b"Bad key SESAME42 for\n\x1b/v2/t0ken, open+sesame, hunter2xyz";
    for (status, body) in [("200 OK", page.to_vec()), ("403 Forbidden", gzip(page))] {
        let head = format!("{status}\r\nContent-Type: text/plain; charset=utf-8");
        let server = TestServer::start([Reply::new(&head, &body)]);
        let url = format!("http://{}/v2/t0ken?k=open%20sesame", server.address);
        let mut input = input(&url, &["--feed-headers=Key: sesame42", "--feed-body=p=hunter2"]);
        let error = input.read().unwrap_err().to_string();
        let start = "`Bad key *** for \u{fffd}/***/***, ***+***, ***`";
        let described = format!("text/plain, {} bytes, starting {start}", body.len());
        assert!(error.contains(status) && error.contains(&described), "{error}");
    }
}

#[test]
fn a_body_is_posted_to_its_own_server_alone() {
    let other = TestServer::start([Reply::new("200 OK", &sample(1))]);
    let server = TestServer::start([
        Reply::new("307 Again\r\nLocation: /a", b""),
        Reply::new("303 See Other\r\nLocation: /b", b""),
        Reply::new("200 OK", &sample(1)),
        Reply::new(&format!("307 Elsewhere\r\nLocation: {}", other.url()), b""),
    ]);
    let mut input = input(&server.url(), &[r#"--feed-body={"key": 1}"#]);
    assert!(input.read().unwrap().is_some());
    for request in [server.request(), server.request()] {
        assert!(request.starts_with("POST ") && request.ends_with(r#"{"key": 1}"#), "{request}");
        assert!(request.contains("content-type: application/json"), "{request}");
    }
    assert!(server.request().starts_with("GET /b"));
    assert!(input.read().unwrap_err().to_string().contains("does not get FEED_BODY"));
}

#[test]
fn no_content_is_an_empty_feed_and_a_post_needs_no_body() {
    let server = TestServer::start([Reply::new("204 No Content", b"")]);
    let snapshot = input(&server.url(), &["--feed-method=post"]).read().unwrap().unwrap();
    assert_eq!((snapshot.counts.total(), snapshot.time), (0, None));
    let request = server.request();
    assert!(request.starts_with("POST ") && request.contains("content-length: 0"), "{request}");
    assert!(request.contains("accept: application/x-protobuf"), "{request}");
}

#[test]
fn feeds_share_a_client_but_not_the_cookies_of_a_redirect() {
    let server = TestServer::start([
        Reply::new("302 Found\r\nLocation: /in\r\nSet-Cookie: session=1; Path=/", b""),
        Reply::new("200 OK", &sample(1)),
        Reply::new("200 OK", &sample(1)),
    ]);
    let feed = |flags| {
        HttpFeed::new(server.url().parse().unwrap(), &crate::test_settings(flags).fetch).unwrap()
    };
    let (mut first, mut second) =
        (feed(&["--feed-headers=Cookie: mine=2"]), feed(&["--feed-timeout=1h"]));
    assert!(Arc::ptr_eq(&first.client, &second.client));
    first.fetch().unwrap();
    second.fetch().unwrap();
    let [_, redirected, other] = [(); 3].map(|()| server.request());
    assert!(redirected.contains("cookie: mine=2; session=1"), "{redirected}");
    assert!(!other.contains("cookie"), "{other}");
}
