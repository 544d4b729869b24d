use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Instant;

use axum::body::Bytes;
use axum::routing::get;

use super::*;

const MIB: usize = 1 << 20;
const LONG: Duration = Duration::from_secs(3600);
const SHORT: Duration = Duration::from_millis(300);
const DEADLINE: Duration = Duration::from_secs(60);

struct Server {
    address: SocketAddr,
    _runtime: tokio::runtime::Runtime,
}

impl Server {
    fn start(protocol: Protocol, limits: Limits) -> Self {
        let shared = Bytes::from(vec![b'x'; 16 * MIB]);
        let routes = Router::new()
            .route("/small", get(async || "small"))
            .route("/large", get(async || vec![b'x'; 16 * MIB]))
            .route("/shared", get(async move || shared))
            .route("/slow", get(async || tokio::time::sleep(SHORT * 3).await))
            .route("/never", get(std::future::pending::<()>));
        let routes = only_for_hosts(routes, "HOSTS", vec![host_name("Jobs.Example:80").unwrap()]);
        let listener = Listener::for_setting("LISTEN", None, 0).unwrap();
        let (address, runtime) = (listener.address(), tokio::runtime::Runtime::new().unwrap());
        runtime.spawn(listener.serve(protocol, limits, routes));
        Self { address, _runtime: runtime }
    }

    fn send(&self, text: &str) -> TcpStream {
        let mut stream = TcpStream::connect(self.address).unwrap();
        stream.set_read_timeout(Some(DEADLINE)).unwrap();
        stream.write_all(text.as_bytes()).unwrap();
        stream
    }

    /// The status, and the connection with the rest unread.
    fn ask(&self, path: &str) -> (u16, TcpStream) {
        let mut stream = self.send(&format!("GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n"));
        (status(&mut stream), stream)
    }

    fn wait_for_200(&self, path: &str) {
        let start = Instant::now();
        while self.ask(path).0 != 200 {
            assert!(start.elapsed() < DEADLINE, "{path} is still refused");
            std::thread::sleep(SHORT / 10);
        }
    }
}

fn status(stream: &mut TcpStream) -> u16 {
    let mut start = [0; 12];
    stream.read_exact(&mut start).unwrap();
    String::from_utf8_lossy(&start[9..]).parse().unwrap()
}

/// Reads until the server closes the connection, and returns how much came.
fn rest(mut stream: TcpStream) -> usize {
    let mut bytes = Vec::new();
    if let Err(error) = stream.read_to_end(&mut bytes) {
        assert_eq!(error.kind(), io::ErrorKind::ConnectionReset);
    }
    bytes.len()
}

#[test]
fn a_client_that_is_silent_idle_or_never_finishes_its_request_is_closed() {
    let server = Server::start(Protocol::Http, Limits { patience: SHORT, ..Limits::default() });
    assert_eq!(rest(server.send("")), 0);
    assert!(rest(server.ask("/small").1) > 0);

    let (mut dripping, start) = (server.send("GET /small HTTP/1.1\r\nX: "), Instant::now());
    while dripping.write_all(b"x").is_ok() {
        assert!(start.elapsed() < DEADLINE, "each byte buys more time");
        std::thread::sleep(SHORT / 10);
    }
}

#[test]
fn a_grpc_client_that_makes_no_call_is_closed() {
    let server = Server::start(Protocol::Grpc, Limits { patience: SHORT, ..Limits::default() });
    let greeting = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";
    let (silent, idle) = (server.send(""), server.send(greeting));
    rest(silent);
    assert!(rest(idle) > 0);
}

#[test]
fn a_slow_answer_is_not_held_against_the_client_but_has_a_limit_of_its_own() {
    let server = Server::start(Protocol::Http, Limits { patience: SHORT, ..Limits::default() });
    assert_eq!(server.ask("/slow").0, 200);
    let server = Server::start(Protocol::Http, Limits { answer_time: SHORT, ..Limits::default() });
    assert_eq!(server.ask("/never").0, 503);
}

#[test]
fn unread_replies_are_bounded_and_a_shared_one_counts_once() {
    let server = Server::start(Protocol::Http, Limits { patience: LONG, ..Limits::default() });
    let sharing = [(); 5].map(|()| server.ask("/shared"));
    assert!(sharing.iter().all(|(status, _)| *status == 200));
    let stalled = ["/large", "/large", "/shared", "/small"].map(|path| server.ask(path));
    assert_eq!(stalled.each_ref().map(|(status, _)| *status), [200, 503, 200, 200]);
    drop(stalled);
    server.wait_for_200("/large");
}

#[test]
fn a_client_that_does_not_read_loses_its_reply_and_frees_the_room() {
    let limits = Limits { patience: SHORT, reply_bytes: MIB, ..Limits::default() };
    let server = Server::start(Protocol::Http, limits);
    let (_, stalled) = server.ask("/large");
    server.wait_for_200("/large");
    assert!(rest(stalled) < 16 * MIB);
}

#[test]
fn a_client_that_keeps_reading_may_take_longer_than_the_patience() {
    let patience = Duration::from_secs(2);
    let server = Server::start(Protocol::Http, Limits { patience, ..Limits::default() });
    let (_, mut stream) = server.ask("/large");
    for _ in 0..64 {
        stream.read_exact(&mut vec![0; MIB / 4]).unwrap();
        std::thread::sleep(patience / 48);
    }
}

#[test]
fn the_quietest_connection_makes_room_for_a_new_one() {
    let limits = Limits { connections: 3, patience: LONG, ..Limits::default() };
    let server = Server::start(Protocol::Http, limits);
    let [oldest, _middle, mut newest] = [(); 3].map(|()| server.send(""));
    assert_eq!(server.ask("/small").0, 200);
    assert_eq!(rest(oldest), 0);
    newest.write_all(b"GET /small HTTP/1.0\r\n\r\n").unwrap();
    assert_eq!(status(&mut newest), 200);
}

#[test]
fn an_oversized_head_is_refused() {
    let server = Server::start(Protocol::Http, Limits::default());
    let start = "GET /small HTTP/1.1\r\nX: ";
    let head = format!("{start}{}", "x".repeat(64 * 1024 - start.len()));
    assert_eq!(status(&mut server.send(&head)), 431);
}

#[test]
fn only_loopback_and_listed_hosts_are_answered() {
    let server = Server::start(Protocol::Http, Limits::default());
    for (host, expected) in [
        ("127.0.0.1:9460", 200),
        ("[::1]:9460", 200),
        ("LOCALHOST", 200),
        ("jobs.example:9460", 200),
        ("rebound.example:9460", 403),
        ("localhost.rebound.example", 403),
        ("", 403),
    ] {
        let mut stream = server.send(&format!("GET /small HTTP/1.1\r\nHost: {host}\r\n\r\n"));
        assert_eq!(status(&mut stream), expected, "{host}");
    }
}

#[test]
fn a_taken_default_port_gives_way_but_a_given_address_does_not() {
    let holder = Listener::for_setting("LISTEN", None, 0).unwrap();
    let taken = holder.address();
    assert_ne!(Listener::for_setting("LISTEN", None, taken.port()).unwrap().address(), taken);
    let refusal = Listener::for_setting("LISTEN", Some(taken), 0).err().unwrap();
    assert!(refusal.to_string().starts_with("LISTEN: cannot listen"), "{refusal}");
}
