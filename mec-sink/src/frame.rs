//! Finds a J2735 message's type by parsing the layers around it. Nothing is changed or verified.

use crate::kind::Kind;

/// Signed data inside signed data is already more than is seen in the field.
const MAX_NESTING: usize = 4;

/// The type of a bare frame, of one in IEEE 1609.2 unsecured or signed data, or of either behind
/// an IEEE 1609.3 (WSMP) header.
pub fn detect(bytes: &[u8]) -> Result<Kind, String> {
    let id = match bytes {
        [0x03, 0x80..=0x81, ..] => secured(bytes, MAX_NESTING),
        [0x03, rest @ ..] => transport(rest).and_then(secured_or_bare),
        [0x0B, rest @ ..] => skip_extensions(rest).and_then(transport).and_then(secured_or_bare),
        // WSMP's transport header alone looks like a frame, until its content is read.
        _ => transport(bytes).and_then(|data| secured(data, MAX_NESTING)).or_else(|| bare(bytes)),
    };
    let id = id.ok_or("the bytes are no J2735 frame, bare or in unencrypted IEEE 1609.2 data")?;
    Kind::from_id(id).ok_or_else(|| format!("J2735 message id {id} has no topic"))
}

fn secured_or_bare(bytes: &[u8]) -> Option<u8> {
    secured(bytes, MAX_NESTING).or_else(|| bare(bytes))
}

fn bare(bytes: &[u8]) -> Option<u8> {
    let [0x00 | 0x80, id, rest @ ..] = bytes else { return None };
    // From 16 KiB on, the value comes in fragments.
    let is_fragmented = matches!(rest, [0xC1..=0xC4, ..]) && rest.len() > 0x4000;
    (is_fragmented || !counted(rest)?.0.is_empty()).then_some(*id)
}

fn secured(bytes: &[u8], depth: usize) -> Option<u8> {
    const HAS_DATA: u8 = 0x40;
    match bytes {
        [0x03, 0x80, rest @ ..] => {
            let (length, rest) = match rest {
                [length @ ..=0x7F, rest @ ..] | [0x81, length, rest @ ..] => {
                    ((*length).into(), rest)
                }
                [0x82, high, low, rest @ ..] => (u16::from_be_bytes([*high, *low]), rest),
                _ => return None,
            };
            bare(rest.get(..length.into())?)
        }
        [0x03, 0x81, _hash_algorithm, preamble, data @ ..] if preamble & HAS_DATA != 0 => {
            secured(data, depth.checked_sub(1)?)
        }
        _ => None,
    }
}

/// The data after WSMP's transport header: its type, a PSID, perhaps extensions, and a length.
fn transport(bytes: &[u8]) -> Option<&[u8]> {
    let [kind @ (0x00 | 0x01), psid, rest @ ..] = bytes else { return None };
    let rest = rest.get(psid.leading_ones() as usize..)?;
    let rest = if *kind == 0x01 { skip_extensions(rest)? } else { rest };
    Some(counted(rest)?.0)
}

fn skip_extensions(bytes: &[u8]) -> Option<&[u8]> {
    let (count, rest) = bytes.split_first()?;
    (0..*count).try_fold(rest, |rest, _| Some(counted(rest.get(1..)?)?.1))
}

/// Splits off a value with a length of one or two bytes in front, as in UPER and WSMP.
fn counted(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    match bytes {
        [length @ ..0x80, rest @ ..] => rest.split_at_checked((*length).into()),
        [high @ ..0xC0, low, rest @ ..] => {
            rest.split_at_checked(u16::from_be_bytes([high & 0x3F, *low]).into())
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn name(text: &str) -> Result<&'static str, String> {
        detect(&hex::decode(text.replace(' ', "")).unwrap()).map(|kind| kind.name)
    }

    #[test]
    fn each_wrapper_is_parsed_past_bytes_that_look_like_another_id() {
        for text in [
            "0014 02 0013",
            "0014 02 0013 ffff",
            "0380 05 0014 02 0013",
            "0380 8105 0014 02 0013",
            "0381 0040 0380 820005 0014 02 0013 001f",
            "03 00 20 05 0014 02 0013",
            "03 00 8002 08 0380 05 0014 02 0013",
            "0b 02 0f01ac 040193 00 20 08 0380 05 0014 02 0013",
            "00 20 08 0380 05 0014 02 0013",
        ] {
            assert_eq!(name(text), Ok("BSM"), "{text}");
        }
        assert_eq!(name("0020 03 0014 00"), Ok("PSM"));
        assert_eq!(name("0021 01 00"), Ok("RSA"));
        assert_eq!(name("001d 01 00"), Ok("SRM"));
    }

    #[test]
    fn what_is_unknown_cut_short_or_encrypted_is_refused() {
        assert!(name("00f0 01 00").unwrap_err().contains("240"));
        for text in
            ["", "0014", "0014 05 00", "0380 09 0014 01 00", "0382 0014 01 00", "ff 001f 0100"]
        {
            assert!(name(text).is_err(), "{text}");
        }
        assert!(name(&("03810040".repeat(5000) + "0380 04 0014 01 00")).is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_body_never_changes_the_type(body in prop::collection::vec(any::<u8>(), 1..100)) {
            let length = body.len() as u8;
            let head = [0x03, 0x81, 0x00, 0x40, 0x03, 0x80, length + 3, 0x00, 0x13, length];
            let signed = [&head[..], &body].concat();
            prop_assert_eq!(detect(&signed), Ok(Kind::SPAT));
            prop_assert!((0..signed.len()).all(|end| detect(&signed[..end]).is_err()));
        }
    }
}
