//! Puts users' text into topics without letting it change their structure.

use std::fmt::Display;

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

const RESERVED: &AsciiSet = &CONTROLS.add(b'/').add(b'+').add(b'#').add(b'$').add(b'%');

/// `text` as one topic level. Separators, wildcards, `$`, `%` and all but printable ASCII are
/// percent-encoded, since brokers drop a client that sends a control character or a noncharacter.
pub fn escape_level(text: &str) -> impl Display {
    utf8_percent_encode(text, RESERVED)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_text_stays_one_level_and_reads_back(text in "[/+#%$\\x00-\\x20a-c\u{ffff}é]*") {
            let level = escape_level(&text).to_string();
            prop_assert!(level.bytes().all(|byte| (b' '..=b'~').contains(&byte)));
            prop_assert!(!level.contains(['/', '+', '#', '$']));
            prop_assert_eq!(percent_encoding::percent_decode_str(&level).decode_utf8()?, text);
        }
    }
}
