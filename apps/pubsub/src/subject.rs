//! What a subscriber can ask the pipeline for.

use std::fmt;
use std::str::FromStr;

use h3o::{CellIndex, Resolution};
use rtd_model::{BusPositionSpeed, MAX_TEXT_BYTES};
use rtd_mqtt::escape_level;
use serde::{Deserialize, Serialize};

/// That of a record's `h3`.
const FINEST: Resolution = Resolution::Twelve;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Subject {
    Route(String),
    Vehicle(String),
    H3(u64),
}

impl Subject {
    /// Every subject that a record belongs to.
    pub fn all_of(bus: &BusPositionSpeed) -> impl Iterator<Item = Self> {
        let areas = bus.h3.parse::<CellIndex>().into_iter().flat_map(|cell| {
            Resolution::range(Resolution::Zero, FINEST).filter_map(move |size| cell.parent(size))
        });
        (bus.route_id.clone().map(Self::Route).into_iter())
            .chain([Self::Vehicle(bus.id.clone())])
            .chain(areas.map(|area| Self::H3(area.into())))
    }
}

impl FromStr for Subject {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (kind, id) = text.trim().split_once('/').unwrap_or_default();
        if id.len() > MAX_TEXT_BYTES {
            return Err(format!("an id has at most {MAX_TEXT_BYTES} bytes"));
        }
        match (kind.to_ascii_lowercase().as_str(), id.is_empty()) {
            ("route", false) => Ok(Self::Route(id.into())),
            ("vehicle", false) => Ok(Self::Vehicle(id.into())),
            ("h3", _) => (id.parse::<CellIndex>().ok())
                .filter(|cell| cell.resolution() <= FINEST)
                .map(|cell| Self::H3(cell.into()))
                .ok_or_else(|| format!("expected an H3 cell of resolution 0 to {FINEST}")),
            _ => Err("expected route/ID, vehicle/ID or h3/CELL".into()),
        }
    }
}

/// As two topic levels.
impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Route(id) => write!(f, "route/{}", escape_level(id)),
            Self::Vehicle(id) => write!(f, "vehicle/{}", escape_level(id)),
            Self::H3(cell) => write!(f, "h3/{cell:x}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_belongs_to_its_route_its_vehicle_and_the_cells_around_it() {
        let bus = BusPositionSpeed {
            id: "6001".into(),
            route_id: Some("15/L".into()),
            h3: "8c268cd8d171dff".into(),
            ..BusPositionSpeed::default()
        };
        let belongs = |text: &str| Subject::all_of(&bus).any(|it| it == text.parse().unwrap());
        for text in [" Route/15/L\n", "vehicle/6001", "h3/8c268cd8d171dff", "H3/85268CDBFFFFFFF"] {
            assert!(belongs(text), "{text}");
        }
        for text in ["route/15", "route/15/l", "route/6001", "h3/85268cd3fffffff"] {
            assert!(!belongs(text), "{text}");
        }
    }

    #[test]
    fn a_subject_that_could_never_match_is_refused() {
        let long = format!("route/{}", "x".repeat(MAX_TEXT_BYTES + 1));
        for text in ["", "gps", "route/", "stop/1", "h3/", "h3/12", "h3/8d268cd8d171c3f", &long] {
            assert!(text.parse::<Subject>().is_err(), "{text}");
        }
    }
}
