//! Folders and archives, from their files to the order of their snapshots.

use std::io::{Cursor, Write};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::Source;
use crate::decode::tests::{gzip, sample};

const START: u64 = 1_700_000_000;

type Members<'a> = [(&'a str, Vec<u8>)];

fn at(second: u64) -> Vec<u8> {
    sample(START + second)
}

fn json(second: u64) -> String {
    let vehicle = r#"{"vehicle": {"label": "}\"{"}, "position": {"latitude": 1, "longitude": 2}}"#;
    let time = START + second;
    format!(r#"{{"header": {{"timestamp": {time}}}, "entity": [{{"vehicle": {vehicle}}}]}}"#)
}

fn tar(members: &Members) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, bytes) in members {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        archive.append_data(&mut header, name, &bytes[..]).unwrap();
    }
    archive.into_inner().unwrap()
}

fn zip(members: &Members) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        archive.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

fn bzip2(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn xz(bytes: &[u8]) -> Vec<u8> {
    let options = lzma_rust2::XzOptions::with_preset(0);
    let mut encoder = lzma_rust2::XzWriter::new(Vec::new(), options).unwrap();
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn zstd(bytes: &[u8]) -> Vec<u8> {
    zstd::encode_all(bytes, 1).unwrap()
}

fn folder(files: &Members) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, bytes).unwrap();
    }
    folder
}

fn open(path: &Path) -> anyhow::Result<Source> {
    Source::local(path.into(), &crate::test_settings(&["--feed-max-size=10000"]).fetch)
}

/// The second of each snapshot's one vehicle, and the errors with their places.
fn replay(folder: &tempfile::TempDir) -> (Vec<u64>, Vec<String>) {
    let (mut seconds, mut errors) = (Vec::new(), Vec::new());
    for mut input in open(folder.path()).unwrap().into_inputs() {
        match input.read().map(|snapshot| snapshot.unwrap().positions) {
            Ok(positions) => {
                assert_eq!(positions.len(), 1, "{input}");
                seconds.push(positions[0].timestamp as u64 / 1000 - START);
            }
            Err(error) => errors.push(format!("{input}: {error}")),
        }
    }
    (seconds, errors)
}

fn replay_file(bytes: Vec<u8>) -> (Vec<u64>, Vec<String>) {
    replay(&folder(&[("capture", bytes)]))
}

#[test]
fn every_packing_gives_the_snapshots_in_the_order_of_time() {
    let members = [("a.pb", at(3)), ("b/c.json.gz", gzip(json(1).as_bytes())), ("d", at(2))];
    let lines = format!("{}\r\n\r\n{}\n\u{feff}{}", json(3), json(1), json(2));
    let pretty = |second| format!("{:#}", json(second).parse::<serde_json::Value>().unwrap());
    let utf16 = format!("\u{feff}{lines}").replace("\n\u{feff}", "\n");
    let delimited = |length: fn(usize) -> Vec<u8>| {
        [3, 1, 2].map(|second| [length(at(second).len()), at(second)].concat()).concat()
    };
    for (number, bytes) in [
        zip(&members),
        tar(&members),
        gzip(&tar(&members)),
        bzip2(&tar(&members)),
        xz(&tar(&members)),
        zstd(&tar(&members)),
        [tar(&members[..1]), tar(&members[1..])].concat(),
        xz(&tar(&[("1.zip", zip(&[("1.tgz", gzip(&tar(&members)))]))])),
        [at(3), at(1), at(2)].concat(),
        [gzip(&at(3)), gzip(&at(1)), gzip(&at(2))].concat(),
        delimited(|length| vec![length as u8]),
        delimited(|length| (length as u32).to_be_bytes().into()),
        zstd(lines.as_bytes()),
        utf16.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        [3, 1, 2].map(pretty).concat().into(),
        format!("[\n{}\n]", [3, 1, 2].map(pretty).join(",\n")).into(),
    ]
    .into_iter()
    .enumerate()
    {
        assert_eq!(replay_file(bytes), (vec![1, 2, 3], vec![]), "packing {number}");
    }
}

#[test]
fn a_header_that_is_slow_or_stands_still_does_not_upset_the_order() {
    let line = |header: u64, second: u64| {
        let bus = |id| {
            format!(
                r#"{{"id": {id}, "vehicle": {{"timestamp": {}, "position": {{"latitude": 1, "longitude": 2}}}}}}"#,
                START + second
            )
        };
        format!(
            r#"{{"header": {{"timestamp": {}}}, "entity": [{}, {}]}}"#,
            START + header,
            bus(1),
            bus(2)
        )
    };
    for times in [[(60, 361), (0, 301), (30, 329)], [(0, 361), (0, 301), (0, 329)]] {
        let lines = times.map(|(header, second)| line(header, second)).join("\n");
        let folder = folder(&[("all", lines.into())]);
        let first = |mut input: Input| input.read().unwrap().unwrap().positions[0].timestamp;
        let found = open(folder.path()).unwrap().into_inputs().map(first);
        assert!(found.map(|millis| millis as u64 / 1000 - START).eq([301, 329, 361]));
    }
}

#[test]
fn what_lies_beside_the_captures_is_passed_over() {
    let junk = || b"\0\x05\x16\x07".to_vec();
    let timetable = zip(&[("stops.txt", junk()), ("locations.geojson", junk())]);
    let mut files = vec![("dt=1/hour=2/feed", at(1)), ("gtfs.zip", timetable)];
    let names = ["__MACOSX/a", "dt=1/._feed", ".DS_Store", "Thumbs.db", "NOTES.MD", "a.csv.gz"];
    files.extend(names.map(|name| (name, junk())));
    assert_eq!(replay(&folder(&files)), (vec![1], vec![]));
    assert_eq!(replay_file(zip(&files)), (vec![1], vec![]));
    let error = open(folder(&files[1..]).path()).err().unwrap().to_string();
    assert!(error.contains("holds no feed files"), "{error}");
}

#[test]
fn links_are_followed_once_and_never_outwards() {
    let root = folder(&[("in/a/1.pb", at(1)), ("beside.pb", at(2))]);
    for (target, link) in [("..", "in/up"), (".", "in/a/same"), ("a", "in/b")] {
        std::os::unix::fs::symlink(target, root.path().join(link)).unwrap();
    }
    assert_eq!(open(&root.path().join("in")).unwrap().into_inputs().len(), 1);
}

#[test]
fn a_bad_part_is_named_and_loses_nothing_else() {
    let members = [("1.pb", at(1)), ("2\x1b.pb", b"<html>Busy".into()), ("3.pb", at(3))];
    let lines = |second: &str| format!("{}\n{second}\n{}\n", json(1), json(3)).into_bytes();
    let cut = |mut bytes: Vec<u8>, length| bytes.drain(..length).collect::<Vec<_>>();
    for (bytes, named) in [
        (
            zip(&members),
            "capture/2\u{fffd}.pb: it is an HTML or XML page, not GTFS-Realtime; it starts `<html>Busy`",
        ),
        (tar(&[("1", at(1)), ("2", vec![7; 20_000]), ("3", at(3))]), "capture/2: it is larger"),
        (lines(&json(2)[..45]), "capture, snapshot 2: the JSON"),
        (lines(&json(2)[..5]), "capture, snapshot 2: the JSON"),
        (lines("curl: (7) \"Failed"), "snapshot 2: it is not GTFS-Realtime"),
        (lines(&format!("{{\"a\": \"{}\"}}", "x".repeat(30_000))), "snapshot 2: it is larger"),
        (format!("Busy\n{}\n{}", json(1), json(3)).into(), "snapshot 1: it is not"),
        ([at(1), at(3), cut(at(4), 20)].concat(), "snapshot 3: the protobuf is cut off"),
        (cut(tar(&[("1", at(1)), ("3", at(3)), ("4", at(4))]), 2100), "tar data is cut off"),
    ] {
        let (seconds, errors) = replay_file(bytes);
        assert_eq!((seconds, errors.len()), (vec![1, 3], 1), "{named}: {errors:?}");
        assert!(errors[0].contains(named), "{}", errors[0]);
    }
}

#[test]
fn bombs_are_refused_with_one_error() {
    let nested = (0..9).fold(at(1), |bytes, _| zip(&[("z", bytes)]));
    let long_name = "n".repeat(2 << 20);
    for (bytes, cause) in [
        (nested, "8 layers deep"),
        (gzip(&vec![0; 1 << 20]), "FEED_MAX_SIZE"),
        (gzip(&gzip(b"").repeat(50_000)), "mostly empty packing"),
        (zstd(&zstd(&vec![b' '; 1 << 20]).repeat(999)), "5000 times its size"),
        (zstd(&tar(&[("a.txt", vec![0; 20 << 20])])), "5000 times its size"),
        (tar(&[(&long_name, at(1))]), "header is over 1 MiB"),
        (b"{}\n".repeat(100_000), "neither a header nor vehicles"),
    ] {
        let (seconds, errors) = replay_file(bytes);
        assert!(seconds.is_empty() && errors.len() == 1 && errors[0].contains(cause), "{errors:?}");
    }
}

#[test]
fn only_a_plain_file_of_one_snapshot_can_be_polled() {
    for (bytes, is_polled) in [
        (gzip(&at(1)), true),
        (Vec::new(), true),
        ([at(1), at(2)].concat(), false),
        (zip(&[("1", at(1))]), false),
        (b"PK\x03\x04 cut off".into(), false),
    ] {
        let folder = folder(&[("capture", bytes)]);
        let source = open(&folder.path().join("capture")).unwrap();
        assert_eq!(matches!(source, Source::Single(_)), is_polled);
    }
}

#[test]
fn a_clock_that_was_set_back_is_reported_and_a_search_can_be_stopped() {
    let settings = crate::test_settings(&[]).fetch;
    let folder = folder(&[("all", [4000, 4030, 4060, 490, 520].map(at).concat())]);
    let mut recordings = Recordings::new(&settings, |_| Ok(()));
    recordings.add(folder.path()).unwrap();
    assert!(recordings.warning().unwrap().contains("all, snapshot 4"));

    let mut recordings = Recordings::new(&settings, |found| bail!("stopped at {found}"));
    recordings.add(folder.path()).unwrap();
    assert_eq!(recordings.into_replay().err().unwrap().to_string(), "stopped at 1");
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_order_of_files_and_lines_is_replayed_by_time(
        seconds in Just((0..60).collect::<Vec<u64>>()).prop_shuffle(),
    ) {
        let names: Vec<_> = (0..10).map(|number| format!("vp.pb.{number}")).collect();
        let mut files: Vec<_> = names.iter().zip(&seconds).map(|(name, &it)| (&**name, at(it))).collect();
        let lines: String = seconds[10..].iter().map(|&second| json(second) + "\n").collect();
        files.push(("rest.jsonl", lines.into()));
        prop_assert_eq!(replay(&folder(&files)), ((0..60).collect(), vec![]));
    }
}
