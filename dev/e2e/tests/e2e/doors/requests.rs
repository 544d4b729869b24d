//! Requests that never end, at every listener.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::Instant;

use anyhow::{Result, ensure};
use rtd_e2e::{Mosquitto, Process, Relay, SlowSubscriber, Version, binary, wait_until};

use super::{PATIENCE, addresses, get, listening_run, send};
use crate::pubsub::LOG;

const FILLER: [u8; 16_000] = [b'a'; 16_000];
const GROWTH_MIB: u64 = 32;

/// Sends `piece` again and again. `process` must end that, and must not keep what it was sent.
fn flood(process: &Process, mut stream: TcpStream, piece: &[u8]) -> Result<()> {
    let (started, cap) = (Instant::now(), process.peak_mib()? + GROWTH_MIB);
    loop {
        let written = stream.write_all(piece);
        ensure!(process.peak_mib()? <= cap, "it took over {cap} MiB");
        ensure!(started.elapsed() < PATIENCE, "it keeps the connection open");
        match written.map_err(|error| error.kind()) {
            Err(ErrorKind::BrokenPipe | ErrorKind::ConnectionReset) => return Ok(()),
            other => other.map_err(std::io::Error::from)?,
        }
    }
}

/// After that, its own work takes no more memory.
fn wait_for_fleet(run: &mut Process) -> Result<()> {
    wait_until("the fleet is there", || Ok(run.get("/vehicles")?.1.contains("milesPerHour")))
}

fn web_socket(address: &str) -> Result<TcpStream> {
    let request = "GET /mirrorcache HTTP/1.1\r\nHost: localhost\r\nConnection: upgrade\r\n\
                   Upgrade: websocket\r\nSec-WebSocket-Version: 13\r\n\
                   Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n";
    let (mut stream, mut status) = (send(address, request)?, [0; 12]);
    stream.read_exact(&mut status)?;
    ensure!(status.ends_with(b"101"), "{}", String::from_utf8_lossy(&status));
    Ok(stream)
}

#[test]
fn endless_headers_bodies_and_web_socket_messages_are_cut_off() -> Result<()> {
    let (broker, home) = (Mosquitto::start()?, tempfile::tempdir()?);
    let mut run = Process::spawn(&mut listening_run(&broker, home.path())?)?;
    let [metrics, map, _] = addresses(&mut run)?;
    wait_for_fleet(&mut run)?;

    for (door, path) in [(&metrics, "/vehicles"), (&map, "/api/feeds")] {
        let headers = format!("{path} HTTP/1.1\r\nHost: localhost\r\n");
        let body = format!("POST {headers}Content-Length: 99999999999\r\n\r\n");
        for start in ["GET /".into(), format!("GET {headers}X: "), body] {
            flood(&run, send(door, start)?, &FILLER)?;
        }
    }

    // A binary frame of 4 GiB, then a message of small frames of which none is the last.
    let (mask, length) = ([0; 4], (FILLER.len() as u16).to_be_bytes());
    let huge = [&[0x82, 0xff][..], &(4_u64 << 30).to_be_bytes(), &mask].concat();
    let (first, further) = ([0x02, 0x80, 0, 0, 0, 0], [&[0, 0xfe][..], &length, &mask, &FILLER]);
    for (start, piece) in [(&huge[..], &FILLER[..]), (&first, &further.concat())] {
        let mut stream = web_socket(&map)?;
        stream.write_all(start)?;
        flood(&run, stream, piece)?;
    }

    for (door, path) in [(&metrics, "/vehicles"), (&map, "/api/feeds")] {
        assert!(get(door, path, "localhost")?.starts_with("HTTP/1.1 200"));
    }
    run.stop()
}

/// An HTTP/2 frame.
fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    let length = (payload.len() as u32).to_be_bytes();
    [&length[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
}

/// A header as HPACK writes it without tables.
fn header((name, value): (&str, &str)) -> Vec<u8> {
    [&[0, name.len() as u8], name.as_bytes(), &[value.len() as u8], value.as_bytes()].concat()
}

#[test]
fn endless_grpc_headers_and_messages_are_cut_off() -> Result<()> {
    const DATA: u8 = 0;
    const HEADERS: u8 = 1;
    const SETTINGS: u8 = 4;
    const CONTINUATION: u8 = 9;
    const END_HEADERS: u8 = 4;

    let (broker, home) = (Mosquitto::with_configuration(|_| LOG.into())?, tempfile::tempdir()?);
    let mut run = Process::spawn(&mut listening_run(&broker, home.path())?)?;
    let [.., grpc] = addresses(&mut run)?;
    wait_for_fleet(&mut run)?;

    let headers = [
        (":method", "POST"),
        (":scheme", "http"),
        (":authority", "localhost"),
        (":path", "/pubsub.PubSub/CreateTopic"),
        ("content-type", "application/grpc"),
    ];
    let call = |flags| {
        let (preface, settings) = (b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", frame(SETTINGS, 0, 0, &[]));
        [&preface[..], &settings, &frame(HEADERS, flags, 1, &headers.map(header).concat())].concat()
    };
    let more_headers = header(("x", &"a".repeat(120))).repeat(100);
    flood(&run, send(&grpc, call(0))?, &frame(CONTINUATION, 0, 1, &more_headers))?;
    let of_2_gib = [call(END_HEADERS), frame(DATA, 0, 1, &[0, 0x7f, 0xff, 0xff, 0xff])].concat();
    flood(&run, send(&grpc, of_2_gib)?, &frame(DATA, 0, 1, &FILLER))?;

    let mut subscriber = binary("rtd")?;
    Process::run(
        subscriber.args(["subscribe", "vehicle/sim-1", "-n", "1"]).env("PUBSUB_URL", &grpc),
    )?;
    run.stop()
}

#[test]
fn the_relay_cuts_off_a_packet_of_256_mib() -> Result<()> {
    const LONGEST: [u8; 4] = [0xff, 0xff, 0xff, 0x7f];
    let broker = Mosquitto::start()?;
    let Relay { mut process, address } = Relay::start(&broker.url(), &[])?;
    let connect = [&[0x10][..], &LONGEST].concat();
    flood(&process, send(&address.to_string(), connect)?, &FILLER)?;

    let mut stream = SlowSubscriber::connect(address, Version::V5, "large")?.stream;
    stream.write_all(&[&[0x30][..], &LONGEST].concat())?;
    flood(&process, stream, &FILLER)?;

    SlowSubscriber::connect(address, Version::V5, "next")?.ping()?;
    process.stop()
}
