//! GTFS-Realtime's enums. A value that the standard does not have is unknown.

use serde::Deserializer;

use super::keys::is_spelling_of;
use super::scalars::or_unknown;

pub(crate) trait Enum {
    const WORDS: &[(i32, &str)];

    fn word(number: i32) -> Option<String> {
        Self::WORDS.iter().find(|(known, _)| *known == number).map(|(_, word)| (*word).to_owned())
    }
}

pub(crate) struct Status;

impl Enum for Status {
    const WORDS: &[(i32, &str)] = &[(0, "INCOMING_AT"), (1, "STOPPED_AT"), (2, "IN_TRANSIT_TO")];
}

pub(crate) struct Relationship;

impl Enum for Relationship {
    const WORDS: &[(i32, &str)] = &[
        (0, "SCHEDULED"),
        (1, "ADDED"),
        (2, "UNSCHEDULED"),
        (3, "CANCELED"),
        (5, "REPLACEMENT"),
        (6, "DUPLICATED"),
        (7, "DELETED"),
        (8, "NEW"),
    ];
}

pub(crate) struct Occupancy;

impl Enum for Occupancy {
    const WORDS: &[(i32, &str)] = &[
        (0, "EMPTY"),
        (1, "MANY_SEATS_AVAILABLE"),
        (2, "FEW_SEATS_AVAILABLE"),
        (3, "STANDING_ROOM_ONLY"),
        (4, "CRUSHED_STANDING_ROOM_ONLY"),
        (5, "FULL"),
        (6, "NOT_ACCEPTING_PASSENGERS"),
        (7, "NO_DATA_AVAILABLE"),
        (8, "NOT_BOARDABLE"),
    ];
}

/// Reads JSON's form: the number, or the word in any letter case or style.
pub(super) fn word<'de, E: Enum, D: Deserializer<'de>>(input: D) -> Result<Option<i32>, D::Error> {
    Ok(or_unknown::<D, String>(input)?.and_then(|text| {
        let named = || E::WORDS.iter().find(|(_, word)| is_spelling_of(&text, word));
        text.parse().ok().or_else(|| named().map(|(number, _)| *number))
    }))
}
