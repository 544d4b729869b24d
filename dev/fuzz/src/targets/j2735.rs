//! A J2735 frame in its IEEE 1609.2 and 1609.3 wrappers, alone and in a `GeoHashRoutedMsg`.

use mec_sink::envelope::GeoHashRoutedMsg;
use mec_sink::fuzzing::{Source, detect, unwrap};
use prost::Message;

use super::ode::route;
use super::{NOW, assert_brief};

pub fn run(input: &[u8]) {
    match detect(input) {
        // Signing unsecured data does not change what it holds.
        Ok(kind) if input.starts_with(&[0x03, 0x80]) => {
            assert_eq!(
                detect(&[&[0x03, 0x81, 0x00, 0x40], input, b"signature"].concat()),
                Ok(kind)
            );
        }
        Ok(_) => {}
        Err(error) => assert_brief(error),
    }
    match unwrap(input, NOW, NOW) {
        Ok(deposit) => route(Source::Geohash, &deposit),
        Err(refusal) => assert_brief(refusal),
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let frames = [
        "0014 02 0013",
        "0380 8105 001f 02 0013",
        "0381 0040 0380 820005 0012 02 0013 001f",
        "03 00 8002 08 0380 05 0014 02 0013",
        "0b 02 0f01ac 040193 01 20 01 0f01ac 08 0380 05 0013 02 0013",
    ];
    let both = |text: &str| {
        let frame = hex::decode(text.replace(' ', "")).unwrap();
        let (msg_bytes, geohash) = (frame.clone().into(), "9xj64hk".into());
        [frame, GeoHashRoutedMsg { msg_bytes, time: None, geohash }.encode_to_vec()]
    };
    frames.into_iter().flat_map(both).collect()
}
