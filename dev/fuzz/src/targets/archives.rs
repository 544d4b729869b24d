//! A file of captures, through any layers of packing to a replay.

use std::io::{Cursor, Write};

use rtd_feed::{FetchSettings, Source};
use rtd_service::settings::defaults;

use super::feed;

/// Eight layers of names, and the cause.
const MAX_MESSAGE_CHARS: usize = 2000;

pub fn run(input: &[u8]) {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(input).unwrap();
    let settings = FetchSettings { feed_max_size: feed::FEED_MAX_SIZE, ..defaults() };
    let source = match Source::local(file.path().into(), &settings) {
        Ok(source) => source,
        Err(error) => return super::assert_brief(error),
    };
    let mut previous = None;
    for mut input in source.into_inputs() {
        assert!(!input.to_string().contains(char::is_control));
        match input.read() {
            Ok(snapshot) => {
                let snapshot = snapshot.expect("only a server says that nothing changed");
                feed::check(&snapshot);
                // Only a header's clock can be slower than the time by which snapshots are ordered.
                let newest = snapshot.positions.iter().map(|it| it.timestamp).max();
                let latest = snapshot.timestamp.max(newest);
                assert!(latest.is_none() || latest >= previous);
                previous = previous.max(snapshot.timestamp);
            }
            Err(error) => assert!(format!("{input}: {error}").chars().count() <= MAX_MESSAGE_CHARS),
        }
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let message = feed::protobuf();
    let line = |time| format!(r#"{{"header": {{"timestamp": {time}}}, "entity": []}}"#) + "\n";
    let lines = [1_700_000_200, 1_700_000_000].map(line).concat().into_bytes();
    let mut delimited = Vec::new();
    prost::encode_length_delimiter(message.len(), &mut delimited).unwrap();
    delimited.extend(&message);

    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let mut tar = tar::Builder::new(Vec::new());
    for (name, bytes) in [("a/1.pb", &message), ("2.jsonl", &lines), ("__MACOSX/._1", &delimited)] {
        let stored = zip::write::SimpleFileOptions::default()
            .compression_method(zip::CompressionMethod::Stored);
        zip.start_file(name, stored).unwrap();
        zip.write_all(bytes).unwrap();
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        tar.append_data(&mut header, name, &bytes[..]).unwrap();
    }
    let (zip, tar) = (zip.finish().unwrap().into_inner(), tar.into_inner().unwrap());

    let mut bzip2 = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
    bzip2.write_all(&lines).unwrap();
    let mut xz =
        lzma_rust2::XzWriter::new(Vec::new(), lzma_rust2::XzOptions::with_preset(0)).unwrap();
    xz.write_all(&tar).unwrap();
    vec![
        feed::gzip(&tar),
        feed::gzip(&feed::gzip(b"").repeat(100)),
        bzip2.finish().unwrap(),
        xz.finish().unwrap(),
        zstd::encode_all(&zip[..], 1).unwrap(),
        message.repeat(2),
        delimited.repeat(2),
        lines,
        zip,
        tar,
    ]
}
