//! Feeds and timetables that never end, or that unpack without end.

use std::io::{Read, Write};
use std::net::TcpListener;

use anyhow::Result;
use flate2::Compression;
use flate2::write::GzEncoder;
use rtd_e2e::{Process, binary};

const MIB: usize = 1 << 20;
/// Beside the download.
const OTHER_MIB: u64 = 100;
/// A download is held whole, in a buffer that is copied each time it doubles.
const COPIES: u64 = 3;

/// Answers each request with `start`, and then with `piece` so many times. Returns its address.
fn serve(start: Vec<u8>, piece: Vec<u8>, times: usize) -> Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let url = format!("http://{}/", listener.local_addr()?);
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let answer = [&b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n"[..], &start];
            let mut parts = answer.into_iter().chain(std::iter::repeat_n(&piece[..], times));
            let request = stream.read(&mut [0; 4096]);
            // It ends in an error when the client has had enough.
            let _ = request.and_then(|_| parts.try_for_each(|part| stream.write_all(part)));
        }
    });
    Ok(url)
}

fn endless() -> Result<String> {
    serve(Vec::new(), vec![b' '; MIB], usize::MAX)
}

/// A few MB of gzip that hold 4 GiB.
fn bomb() -> Result<String> {
    let mut packer = GzEncoder::new(Vec::new(), Compression::default());
    let mut pack_a_mib = || {
        packer.write_all(&vec![b' '; MIB])?;
        packer.flush()?;
        anyhow::Ok(std::mem::take(packer.get_mut()))
    };
    serve(pack_a_mib()?, pack_a_mib()?, 4096)
}

fn is_refused(arguments: &[&str], setting: &str, limit_mib: u64) -> Result<()> {
    let (mut command, state) = (binary("rtd")?, tempfile::tempdir()?);
    command.args(["run", "--no-live"]).args(arguments).env("STATE_DIR", state.path());
    let mut run = Process::spawn(&mut command)?;
    run.wait_for_log(&format!("larger than {setting} ({} bytes)", limit_mib << 20))?;
    assert!(run.peak_mib()? < COPIES * limit_mib + OTHER_MIB, "it took {} MiB", run.peak_mib()?);
    run.stop()
}

#[test]
fn a_feed_is_dropped_at_its_limit() -> Result<()> {
    [endless()?, bomb()?].iter().try_for_each(|url| {
        is_refused(&["--feed-url", url, "--gtfs-url=none"], "FEED_MAX_SIZE", 32)
    })
}

#[test]
fn a_timetable_is_dropped_at_its_limit() -> Result<()> {
    let empty = serve(Vec::new(), Vec::new(), 0)?;
    [endless()?, bomb()?].iter().try_for_each(|url| {
        is_refused(&["--feed-url", &empty, "--gtfs-url", url], "GTFS_MAX_SIZE", 512)
    })
}
