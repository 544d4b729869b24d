//! Each way in, tried past its limit. Memory is capped by its peak, and time by the tests' patience.

mod clients;
mod downloads;
mod records;
mod requests;

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use rtd_e2e::{Mosquitto, Process, binary};

use crate::pubsub::LISTENING;

const PATIENCE: Duration = Duration::from_secs(180);

/// `rtd run`, with a small fleet and all three of its listeners.
fn listening_run(broker: &Mosquitto, home: &Path) -> Result<Command> {
    let mut command = binary("rtd")?;
    command.args(["run", "--simulate", "--simulate-vehicles=5", "--poll-interval=1s"]);
    command.env("PUBSUB_BROKER_URL", broker.url()).env("PUBSUB_LISTEN", "0").env("STATE_DIR", home);
    Ok(command)
}

/// Those of the metrics, the map and gRPC.
fn addresses(run: &mut Process) -> Result<[String; 3]> {
    let [metrics, map, grpc] =
        ["serving http://", "the map is at http://", LISTENING].map(|it| run.address_after(it));
    Ok([metrics?, map?, grpc?])
}

fn send(address: &str, bytes: impl AsRef<[u8]>) -> Result<TcpStream> {
    let mut stream = TcpStream::connect(address)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.set_write_timeout(Some(PATIENCE))?;
    stream.write_all(bytes.as_ref())?;
    Ok(stream)
}

/// What comes until the other side closes.
fn rest(mut stream: TcpStream) -> Result<String> {
    let mut bytes = Vec::new();
    match stream.read_to_end(&mut bytes) {
        Err(error) if error.kind() != ErrorKind::ConnectionReset => Err(error.into()),
        _ => Ok(String::from_utf8_lossy(&bytes).into_owned()),
    }
}

fn get(address: &str, path: &str, host: &str) -> Result<String> {
    rest(send(
        address,
        format!("GET {path} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n"),
    )?)
}
