//! The targets, and what several of them need. Each panics when a property does not hold.

mod archives;
mod avro;
mod channel;
mod env_file;
mod feed;
mod feeds_file;
mod j2735;
mod jaas;
mod job;
mod ode;
mod pack;
mod relay;
mod rules;
mod timetable;

use std::path::Path;

use rtd_model::{BusPositionFeed, Location};

pub struct Target {
    pub name: &'static str,
    pub run: fn(&[u8]),
    pub seeds: fn() -> Vec<Vec<u8>>,
}

macro_rules! targets {
    ($($name:ident),*) => {
        &[$(Target { name: stringify!($name), run: $name::run, seeds: $name::seeds }),*]
    };
}

pub const TARGETS: &[Target] = targets![
    feed, archives, timetable, feeds_file, avro, job, jaas, env_file, ode, j2735, channel, rules,
    relay, pack
];

/// The clock of every target, in epoch milliseconds.
const NOW: i64 = 1_700_000_100_000;

/// An error goes to logs and dead letters, so it must not grow with the input.
const MAX_ERROR_CHARS: usize = 500;

/// Between the messages of one input. Unlike a length, it survives a mutation beside it.
const SEPARATOR: &[u8] = b"~~~~";

fn messages(input: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut rest = Some(input);
    std::iter::from_fn(move || {
        let all = rest?;
        let end = all.windows(SEPARATOR.len()).position(|window| window == SEPARATOR);
        rest = end.map(|end| &all[end + SEPARATOR.len()..]);
        Some(&all[..end.unwrap_or(all.len())])
    })
}

fn assert_brief(error: impl std::fmt::Display) {
    let length = error.to_string().chars().count();
    assert!((1..=MAX_ERROR_CHARS).contains(&length), "an error of {length} characters");
}

/// As Notepad saves it. The text must hold no carriage return yet.
fn as_on_windows(text: &str) -> String {
    format!("\u{feff}{}\r\n", text.replace('\n', "\r\n"))
}

/// A bus this many seconds before `NOW`, on its way north.
fn position(seconds_ago: u8) -> BusPositionFeed {
    BusPositionFeed {
        id: "bus".into(),
        timestamp: NOW - i64::from(seconds_ago) * 1000,
        location: Location { lon: -105.0, lat: 39.75 - f64::from(seconds_ago) / 10_000.0 },
        bearing: Some(0.0),
        label: Some("6001".into()),
        route_id: Some("15".into()),
        trip_id: Some("trip".into()),
        direction_id: Some(1),
        stop_id: Some("stop".into()),
        reported_speed: Some(11.0),
        time_source: rtd_model::TimeSource::Vehicle,
        ..BusPositionFeed::default()
    }
}

/// The first small capture in each folder below `SHARED_DATA/<folder>`, or with `every` all of them.
fn captures(folder: &str, every: bool) -> Vec<Vec<u8>> {
    fn walk(folder: &Path, limit: usize, found: &mut Vec<Vec<u8>>) {
        let entries = folder.read_dir().expect("SHARED_DATA holds the captures");
        let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
        paths.sort();
        let files = paths.iter().filter_map(|path| std::fs::read(path).ok());
        found.extend(files.filter(|bytes| bytes.len() <= crate::INPUT_BYTES).take(limit));
        paths.iter().filter(|path| path.is_dir()).for_each(|path| walk(path, limit, found));
    }

    let mut found = Vec::new();
    if let Some(data) = std::env::var_os("SHARED_DATA").filter(|data| !data.is_empty()) {
        walk(&Path::new(&data).join(folder), if every { usize::MAX } else { 1 }, &mut found);
    }
    found
}
