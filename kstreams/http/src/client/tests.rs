//! The client against loopback servers.

use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};

use openssl::asn1::Asn1Time;
use openssl::ec::{EcGroup, EcKey};
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkey::{PKey, Private};
use openssl::ssl::{SslAcceptor, SslMethod};
use openssl::x509::{X509, X509Name};
use tempfile::NamedTempFile;

use super::*;

const PATIENCE: Duration = Duration::from_secs(20);

fn serve(handle: impl Fn(TcpStream) + Send + 'static) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || listener.incoming().flatten().for_each(handle));
    address
}

/// Reads a request's head, and sends `reply`.
fn answer(mut socket: impl Read + Write, reply: &str) {
    BufReader::new(&mut socket).lines().map_while(Result::ok).find(String::is_empty);
    let _ = socket.write_all(reply.as_bytes());
}

fn ok(body: &str) -> String {
    format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{body}", body.len())
}

fn fetch(builder: ClientBuilder, url: &str) -> Result<String, Error> {
    let body = read_body(builder.build()?.get(url).send()?, 100)?;
    Ok(String::from_utf8(body).unwrap())
}

fn self_signed(host: &str) -> (X509, PKey<Private>) {
    let curve = EcGroup::from_curve_name(Nid::X9_62_PRIME256V1).unwrap();
    let key = PKey::from_ec_key(EcKey::generate(&curve).unwrap()).unwrap();
    let mut name = X509Name::builder().unwrap();
    name.append_entry_by_nid(Nid::COMMONNAME, host).unwrap();
    let name = name.build();
    let mut certificate = X509::builder().unwrap();
    certificate.set_subject_name(&name).unwrap();
    certificate.set_issuer_name(&name).unwrap();
    certificate.set_not_before(&Asn1Time::from_unix(0).unwrap()).unwrap();
    certificate.set_not_after(&Asn1Time::days_from_now(1).unwrap()).unwrap();
    certificate.set_pubkey(&key).unwrap();
    certificate.sign(&key, MessageDigest::sha256()).unwrap();
    (certificate.build(), key)
}

#[test]
fn a_private_authority_is_trusted_only_from_a_ca_file_however_it_was_saved() {
    let (certificate, key) = self_signed("localhost");
    let mut acceptor = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls()).unwrap();
    acceptor.set_certificate(&certificate).unwrap();
    acceptor.set_private_key(&key).unwrap();
    let acceptor = acceptor.build();
    let server = serve(move |socket| {
        if let Ok(socket) = acceptor.accept(socket) {
            answer(socket, &ok("trusted"));
        }
    });
    let url = format!("https://localhost:{}/", server.port());
    let saved = [self_signed("other").0, certificate].map(|certificate| {
        let pem = String::from_utf8(certificate.to_pem().unwrap()).unwrap();
        format!("\u{feff}{}", pem.replace('\n', "\r\n"))
    });
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, saved.concat()).unwrap();

    let trusting = client_builder(PATIENCE, Some(file.path())).unwrap();
    assert_eq!(fetch(trusting, &url).unwrap(), "trusted");
    let error = fetch(client_builder(PATIENCE, None).unwrap(), &url).unwrap_err();
    assert!(error.to_string().contains("certificate"), "{error}");
}

#[test]
fn a_ca_file_without_a_sound_certificate_is_refused_by_name() {
    let damaged = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
    for (text, cause) in [("hello", "no PEM certificate"), (damaged, "damaged")] {
        let file = NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        let error = client_builder(PATIENCE, Some(file.path())).unwrap_err().to_string();
        assert!(error.contains(cause) && error.contains(file.path().to_str().unwrap()), "{error}");
    }
}

#[test]
fn the_deadline_holds_while_the_body_trickles() {
    let server = serve(|mut socket| {
        answer(&mut socket, "HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\n");
        while socket.write_all(b".").is_ok() {
            std::thread::sleep(Duration::from_millis(50));
        }
    });
    let builder = client_builder(Duration::from_millis(500), None).unwrap();
    let outcome = fetch(builder, &format!("http://{server}/"));
    assert!(matches!(outcome, Err(Error::Timeout)), "{outcome:?}");
}

#[test]
fn a_failure_names_its_cause_and_nothing_of_the_url() {
    for (reply, cause) in [
        (String::new(), "closed"),
        ("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n.".into(), "end of file"),
        (ok(&".".repeat(101)), "larger than 100"),
        (format!("HTTP/1.1 200 OK\r\n\r\n{}", ".".repeat(101)), "larger than 100"),
    ] {
        let server = serve(move |socket| answer(socket, &reply));
        let url = format!("http://hunter2:hunter2@{server}/hunter2?key=hunter2");
        let error = fetch(client_builder(PATIENCE, None).unwrap(), &url).unwrap_err();
        let shown = format!("{error} {error:?}");
        assert!(shown.contains(cause) && !shown.contains("hunter2"), "{shown}");
    }
}

#[test]
fn the_proxy_is_used_except_for_loopback_and_the_hosts_in_no_proxy() {
    let proxy = serve(|socket| answer(socket, &ok("proxied")));
    let server = serve(|socket| answer(socket, &ok("direct")));
    for (host, no_proxy, route) in [
        ("feed.bus.test", "", "proxied"),
        ("feed.bus.test", "other.test, *.bus.test", "direct"),
        ("feed.bus.test", "*", "direct"),
        ("127.0.0.1", "", "direct"),
        ("localhost", "", "direct"),
    ] {
        let chosen = proxy::from_variables(|name| match name {
            "ALL_PROXY" => Some(format!("socks5://{server}")),
            "https_proxy" => Some(proxy.to_string()),
            "NO_PROXY" => Some(no_proxy.into()),
            _ => None,
        });
        let builder = ClientBuilder::new().no_proxy().resolve("feed.bus.test", server);
        let builder = chosen.into_iter().fold(builder, ClientBuilder::proxy);
        let url = format!("http://{host}:{}/", server.port());
        assert_eq!(fetch(builder, &url).unwrap(), route, "{host} with NO_PROXY={no_proxy}");
    }
}
