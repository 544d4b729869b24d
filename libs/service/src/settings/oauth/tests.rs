use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use super::*;

const LOGIN: &str = r#"a.OAuthBearerLoginModule required clientId="me" clientSecret="hunter2"
    scope="read all" extension_logicalCluster="lkc-1";"#;

fn tokens(url: &str, login: Option<&str>) -> Result<TokenSource> {
    let settings = OAuthSettings {
        sasl_oauthbearer_token_endpoint_url: Some(Secret::new(url)),
        sasl_oauthbearer_ca_location: None,
    };
    settings.tokens(login.map(Secret::new).as_ref())
}

/// What comes of one answer from the issuer, and the request.
fn issued(status: u16, body: &str) -> (Result<Token, String>, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/hunter2/token", listener.local_addr().unwrap());
    std::thread::scope(|scope| {
        let token = scope.spawn(|| tokens(&url, Some(LOGIN)).unwrap().token());
        let (mut socket, mut request) = (listener.accept().unwrap().0, String::new());
        let mut reader = BufReader::new(&socket);
        while reader.read_line(&mut request).unwrap() > "\r\n".len() {}
        let length = request.lines().find_map(|it| it.strip_prefix("content-length: ")).unwrap();
        reader.take(length.parse().unwrap()).read_to_string(&mut request).unwrap();
        write!(socket, "HTTP/1.1 {status} X\r\nContent-Length: {}\r\n\r\n{body}", body.len())
            .unwrap();
        (token.join().unwrap(), request)
    })
}

fn hours_left(token: &Token) -> i64 {
    (token.expires_at() - now_millis() + 1_800_000) / 3_600_000
}

fn jwt(hours: i64) -> String {
    let claims = format!(r#"{{"exp": {}}}"#, now_millis() / 1000 + hours * 3600);
    format!("e30.{}.c2ln", BASE64_URL_SAFE_NO_PAD.encode(claims))
}

#[test]
fn client_credentials_are_exchanged_for_a_token() {
    for (lifetime, hours) in
        [(r#", "expires_in": 7200"#, 2), (r#", "expires_in": "7200""#, 2), ("", 5)]
    {
        let value = jwt(5);
        let (token, request) = issued(200, &format!(r#"{{"access_token": "{value}"{lifetime}}}"#));
        let token = token.unwrap();
        assert_eq!((token.expose(), hours_left(&token)), (value.as_str(), hours));
        assert_eq!(token.extensions(), [("logicalCluster".into(), "lkc-1".into())]);
        assert!(request.contains("Basic bWU6aHVudGVyMg=="), "{request}");
        assert!(request.ends_with("grant_type=client_credentials&scope=read+all"), "{request}");
    }
}

#[test]
fn a_refusal_shows_its_code_and_no_secret() {
    for (status, body, why) in [
        (401, r#"{"error": "invalid_client", "error_description": "hunter2"}"#, "invalid_client"),
        (400, r#"{"error": "hunter2"}"#, "HTTP 400"),
        (200, r#""hunter2""#, "no access_token"),
    ] {
        let error = issued(status, body).0.unwrap_err();
        assert!(error.contains(why) && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn a_token_file_reads_the_same_however_it_was_saved() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let token_in = |text: String| {
        std::fs::write(&file, text).unwrap();
        tokens(&format!("file:{}", file.path().display()), None).unwrap().token()
    };
    let value = jwt(3);
    let token = token_in(format!("\u{feff}{value}\r\n")).unwrap();
    assert_eq!((token.expose(), hours_left(&token)), (value.as_str(), 3));
    assert_eq!(token_in("opaque\n".into()).unwrap().expose(), "opaque");
    assert!(token_in(jwt(-1)).is_err_and(|cause| cause.contains("expired")));
    assert!(token_in("x".repeat(MAX_BYTES + 1)).is_err_and(|cause| cause.contains("bytes")));
}

#[test]
fn a_wrong_setting_is_named_and_not_quoted() {
    let plain = "PlainLoginModule required username=me password=hunter2";
    for (url, login, setting) in [
        ("hunter2", Some(LOGIN), "SASL_OAUTHBEARER_TOKEN_ENDPOINT_URL"),
        ("https://issuer.example/hunter2", None, "clientSecret"),
        ("file:/token", Some(plain), "OAuthBearerLoginModule"),
    ] {
        let error = format!("{:#}", tokens(url, login).unwrap_err());
        assert!(error.contains(setting) && !error.contains("hunter2"), "{error}");
    }
}
