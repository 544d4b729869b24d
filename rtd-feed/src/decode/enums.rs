//! GTFS-Realtime's enums. A value that the standard does not have is unknown.

use serde::Deserializer;

use super::keys::is_spelling_of;
use super::scalars::or_unknown;

/// Stands for a word that no enum has.
const NO_NUMBER: i32 = -1;

pub(crate) trait Enum {
    const FIELD: &str;
    const WORDS: &[(i32, &str)];

    /// Puts the field's name in `unknown` if the standard has no such number.
    fn word(number: Option<i32>, unknown: &mut Option<&'static str>) -> Option<String> {
        let number = number?;
        let found = Self::WORDS.iter().find(|(known, _)| *known == number);
        if found.is_none() {
            *unknown = Some(Self::FIELD);
        }
        found.map(|(_, word)| (*word).to_owned())
    }
}

pub(crate) struct Status;

impl Enum for Status {
    const FIELD: &str = "current_status";
    const WORDS: &[(i32, &str)] = &[(0, "INCOMING_AT"), (1, "STOPPED_AT"), (2, "IN_TRANSIT_TO")];
}

pub(crate) struct Relationship;

impl Enum for Relationship {
    const FIELD: &str = "schedule_relationship";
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
    const FIELD: &str = "occupancy_status";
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
    Ok(or_unknown::<D, String>(input)?.map(|text| {
        let named = || E::WORDS.iter().find(|(_, word)| is_spelling_of(&text, word));
        text.parse().unwrap_or_else(|_| named().map_or(NO_NUMBER, |(number, _)| *number))
    }))
}
