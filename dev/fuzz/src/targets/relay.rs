//! MQTT bytes from a client and a broker, through a session of the relay. The first byte of each
//! message chooses the side.

use bytes::BytesMut;
use mqtt_priority::relay::fuzzing::{Conversation, whole_packets};

use super::{SEPARATOR, messages};

pub fn run(input: &[u8]) {
    let mut messages = messages(input);
    let connect = messages.next().unwrap_or_default();
    let Ok(mut conversation) = Conversation::open(connect) else { return };
    for (side, bytes) in messages.filter_map(<[u8]>::split_first) {
        // An error closes the connection.
        let Ok(outputs) = conversation.hear(side % 2 == 1, bytes) else { return };
        for mut output in outputs {
            whole_packets(&mut output, usize::MAX).expect("the relay writes valid lengths");
            assert_eq!(output, BytesMut::new(), "the relay writes whole packets");
        }
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let session = |packets: &[&str]| {
        let bytes = packets.iter().map(|text| hex::decode(text.replace(' ', "")).unwrap());
        bytes.collect::<Vec<_>>().join(SEPARATOR)
    };
    let version_5 = [
        "01 20 06 00 00 03 21 0001",
        "01 30 05 0001 46 00 78  32 07 0001 61 0001 00 78  34 07 0001 61 0002 00 78",
        "01 32 0c 0001 46 0003 05 02 00000009 78",
        "00 40 02 0001  50 02 0002",
        "01 62 02 0002",
        "00 70 02 0002  c0 00",
        "01 90 04 0001 00 01  e0 00",
    ];
    let version_3 = [
        "00 82 06 0001 0001 23 01  32 06 0001 61 0005 78  34 06 0001 61 0006 78",
        "01 40 02 0005  50 02 0006",
        "00 a2 05 0002 0001 23",
    ];
    vec![
        session(&[&["10 11 0004 4d515454 05 02 003c 03 21 0002 0001 63"], &version_5[..]].concat()),
        session(
            &[&["10 0d 0004 4d515454 04 02 003c 0001 63"], &version_5[..], &version_3].concat(),
        ),
        session(&[
            "10 0f 0006 4d5149736470 03 02 003c 0001 63",
            "01 20 02 0000  32 06 0001 61 0001 78  30 04 0001 46 78",
            "00 40 02 0001",
        ]),
    ]
}
