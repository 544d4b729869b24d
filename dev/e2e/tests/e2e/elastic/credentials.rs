//! What goes over the wire to a secured cluster and to Kibana. The local OpenSearch has no security
//! plugin and there is no Kibana, so a TLS listener gives fixed answers here.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;
use std::sync::mpsc::{Receiver, channel};

use anyhow::{Context, Result};
use native_tls::{Identity, TlsAcceptor};
use rtd_e2e::{Pipeline, Process, Servers, binary, root};

/// Gives every request the same answer, with the local broker's certificate.
struct Listener {
    address: String,
    authority: String,
    requests: Receiver<String>,
}

impl Listener {
    fn start(status: u16, body: &'static str) -> Result<Self> {
        let authority = Servers::shared()?.get("LOCAL_CA_FILE")?.to_owned();
        let pem = std::fs::read_to_string(Path::new(&authority).with_file_name("broker.pem"))?;
        let (key, certificate) =
            pem.split_at(pem.find("-----BEGIN CERT").context("no certificate")?);
        let tls = TlsAcceptor::new(Identity::from_pkcs8(certificate.as_bytes(), key.as_bytes())?)?;
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let (address, (seen, requests)) = (listener.local_addr()?.to_string(), channel());
        let answer = move |socket| -> Result<()> {
            let (mut stream, mut request) = (BufReader::new(tls.accept(socket)?), String::new());
            while stream.read_line(&mut request)? > 2 {}
            let length = request.lines().find_map(|line| line.strip_prefix("content-length: "));
            stream.by_ref().take(length.unwrap_or("0").parse()?).read_to_string(&mut request)?;
            seen.send(request)?;
            let head = format!(
                "HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {}",
                body.len()
            );
            Ok(write!(stream.get_mut(), "{head}\r\n\r\n{body}")?)
        };
        std::thread::spawn(move || listener.incoming().flatten().for_each(|it| drop(answer(it))));
        Ok(Self { address, authority, requests })
    }

    fn setup_command(&self, user_info: &str) -> Result<Command> {
        let mut command = binary("elastic-sink")?;
        command.arg("setup").env("ELASTICSEARCH_CA_FILE", &self.authority);
        command.env("ELASTICSEARCH_URL", format!("https://{user_info}{}/proxied/", self.address));
        Ok(command)
    }
}

fn failure_of(command: &mut Command) -> Result<String> {
    let mut process = Process::spawn(command)?;
    assert_eq!(process.wait()?.code(), Some(1));
    process.log()
}

#[test]
fn each_kind_of_credential_is_sent_under_a_private_authority() -> Result<()> {
    let listener = Listener::start(200, "{}")?;
    let login = [("ELASTICSEARCH_USERNAME", "ann"), ("ELASTICSEARCH_PASSWORD", "p@ss")];
    for (user_info, variables, header) in [
        ("ann:p%40ss@", &[][..], "Basic YW5uOnBAc3M="),
        ("other:one@", &login, "Basic YW5uOnBAc3M="),
        ("", &[("ELASTICSEARCH_API_KEY", "aWQ6a2V5")], "ApiKey aWQ6a2V5"),
        ("", &[("ELASTICSEARCH_API_KEY", "id:key")], "ApiKey aWQ6a2V5"),
    ] {
        Process::run(listener.setup_command(user_info)?.envs(variables.iter().copied()))?;
        let requests: Vec<_> = listener.requests.try_iter().collect();
        assert_eq!(requests.len(), 18);
        for request in requests {
            assert!(
                request.contains(" /proxied/_index_template/") && request.contains(header),
                "{request}"
            );
        }
    }
    let log = failure_of(listener.setup_command("")?.env_remove("ELASTICSEARCH_CA_FILE"))?;
    assert!(log.contains("certificate") && listener.requests.try_recv().is_err(), "{log}");
    Ok(())
}

#[test]
fn a_refused_password_ends_the_sink_without_being_shown() -> Result<()> {
    let (listener, pipeline) = (Listener::start(401, "{}")?, Pipeline::new("elastic-refused")?);
    let mut command = pipeline.command("elastic-sink")?;
    command.env("ELASTICSEARCH_URL", format!("https://ann:hunter2@{}", listener.address));
    let log = failure_of(
        command.env("ELASTICSEARCH_CA_FILE", &listener.authority).env("RUST_LOG", "trace"),
    )?;
    assert!(log.contains("credentials") && log.contains("401"), "{log}");
    assert!(!log.contains("hunter2") && !log.contains("YW5uOmh1bnRlcjI"), "{log}");
    Ok(())
}

#[test]
fn the_import_uploads_the_objects_and_believes_only_success() -> Result<()> {
    let import = |listener: &Listener| {
        let mut command = listener.setup_command("")?;
        command.env("KIBANA_URL", format!("https://{}/s/buses", listener.address));
        anyhow::Ok(command)
    };
    let kibana = Listener::start(200, r#"{"success": true}"#)?;
    Process::run(&mut import(&kibana)?)?;
    let request = kibana.requests.try_iter().last().context("no request")?;
    assert!(request.starts_with("POST /s/buses/api/saved_objects/_import?overwrite=true "));
    let file = std::fs::read_to_string(root().join("elastic/kibana/rtd.ndjson"))?;
    for part in ["kbn-xsrf: true", r#"name="file"; filename="rtd.ndjson""#, &file] {
        assert!(request.contains(part), "{part}");
    }

    let kibana = Listener::start(200, r#"{"success": false, "errors": ["missing_references"]}"#)?;
    assert!(failure_of(&mut import(&kibana)?)?.contains("missing_references"));
    Ok(())
}
