//! What a subscriber can ask the pipeline for.

use std::fmt;
use std::str::FromStr;

use h3o::{CellIndex, Resolution};
use rtd_model::{BusPositionSpeed, FEED_NAME_RULE, MAX_TEXT_BYTES, is_feed_name};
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
    /// The records of one feed: all, or those of one of the subjects above.
    Feed(String, Option<Box<Subject>>),
}

impl Subject {
    /// Every subject that a record belongs to.
    pub fn all_of(bus: &BusPositionSpeed) -> impl Iterator<Item = Self> {
        let in_its_feed = bus.feed.iter().flat_map(|feed| {
            let parts = Self::in_any_feed(bus).map(|part| Some(Box::new(part)));
            parts.chain([None]).map(|part| Self::Feed(feed.clone(), part))
        });
        Self::in_any_feed(bus).chain(in_its_feed)
    }

    fn in_any_feed(bus: &BusPositionSpeed) -> impl Iterator<Item = Self> {
        let areas = bus.h3.parse::<CellIndex>().into_iter().flat_map(|cell| {
            Resolution::range(Resolution::Zero, FINEST).filter_map(move |size| cell.parent(size))
        });
        (bus.route_id.clone().map(Self::Route).into_iter())
            .chain([Self::Vehicle(bus.id.clone())])
            .chain(areas.map(|area| Self::H3(area.into())))
    }

    fn parse_without_feed(text: &str) -> Result<Self, String> {
        let (kind, id) = text.split_once('/').unwrap_or_default();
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
            _ => Err(
                "expected route/ID, vehicle/ID, h3/CELL, feed/NAME, or such as feed/NAME/route/ID"
                    .into(),
            ),
        }
    }
}

impl FromStr for Subject {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut levels = text.trim().splitn(3, '/');
        if !levels.next().is_some_and(|kind| kind.eq_ignore_ascii_case("feed")) {
            return Self::parse_without_feed(text.trim());
        }
        let name = levels.next().filter(|name| is_feed_name(name)).ok_or(FEED_NAME_RULE)?;
        let part = levels.next().map(Self::parse_without_feed).transpose()?;
        Ok(Self::Feed(name.into(), part.map(Box::new)))
    }
}

/// As topic levels.
impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Route(id) => write!(f, "route/{}", escape_level(id)),
            Self::Vehicle(id) => write!(f, "vehicle/{}", escape_level(id)),
            Self::H3(cell) => write!(f, "h3/{cell:x}"),
            Self::Feed(name, None) => write!(f, "feed/{name}"),
            Self::Feed(name, Some(part)) => write!(f, "feed/{name}/{part}"),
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
            feed: Some("west".into()),
            ..BusPositionSpeed::default()
        };
        let belongs = |text: &str| Subject::all_of(&bus).any(|it| it == text.parse().unwrap());
        for text in [" Route/15/L\n", "vehicle/6001", "h3/8c268cd8d171dff", "H3/85268CDBFFFFFFF"] {
            assert!(belongs(text), "{text}");
            let in_feed = |name| belongs(&format!("Feed/{name}/{}", text.trim()));
            assert!(in_feed("west") && !in_feed("east"), "{text}");
        }
        assert!(belongs("feed/west") && !belongs("feed/east"));
        for text in ["route/15", "route/15/l", "route/6001", "h3/85268cd3fffffff"] {
            assert!(!belongs(text), "{text}");
        }
    }

    #[test]
    fn a_subject_that_could_never_match_is_refused() {
        let long = format!("route/{}", "x".repeat(MAX_TEXT_BYTES + 1));
        for text in ["", "gps", "route/", "stop/1", "h3/", "h3/12", "h3/8d268cd8d171c3f", &long] {
            assert!(text.parse::<Subject>().is_err(), "{text}");
            assert!(format!("feed/west/{text}").parse::<Subject>().is_err(), "{text}");
        }
        for text in ["feed", "feed/", "feed/a b", "feed/+/route/1", "feed/a/feed/b"] {
            assert!(text.parse::<Subject>().is_err(), "{text}");
        }
    }
}
