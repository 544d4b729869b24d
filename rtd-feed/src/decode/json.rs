//! Finds the header and the entities in the JSON rendering of a `FeedMessage`, which may lie in an
//! envelope or be a bare list.

use std::fmt;

use serde::Deserializer;
use serde::de::{Error, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::keys::{self, is_spelling_of};
use super::messages::FeedEntity;
use super::{DecodeError, MAX_ENTITIES, Reading, brief};

const MAX_ENVELOPES: usize = 4;
/// The objects and lists of an envelope that are searched for the feed.
const MAX_BRANCHES: usize = 64;

pub(super) fn read(text: &str) -> Result<Reading, DecodeError> {
    match read_strictly(text) {
        Err(DecodeError::Json(_)) if NOT_NUMBERS.iter().any(|word| text.contains(word)) => {
            read_strictly(&with_nulls(text))
        }
        result => result,
    }
}

fn read_strictly(text: &str) -> Result<Reading, DecodeError> {
    let mut parser = serde_json::Deserializer::from_str(text);
    let node = parser.deserialize_any(Node::default()).map_err(unreadable)?;
    if let Err(error) = parser.end() {
        let mut values = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
        let is_several = matches!(values.nth(1), Some(Ok(next)) if next.get().starts_with('{'));
        return Err(if is_several { DecodeError::Several } else { unreadable(error) });
    }
    node.read(MAX_ENVELOPES)
}

/// An object or a list, with its parts left as text, so that a bad entity fails alone.
#[derive(Default)]
struct Node<'a> {
    is_list: bool,
    header: Option<&'a RawValue>,
    entities: Option<Vec<&'a RawValue>>,
    branches: Vec<(String, &'a RawValue)>,
}

impl<'a> Node<'a> {
    fn parse(raw: &'a RawValue) -> serde_json::Result<Self> {
        raw.deserialize_any(Self::default())
    }

    fn read(self, envelopes_left: usize) -> Result<Reading, DecodeError> {
        let mut reading = match &self.entities {
            Some(entities) => read_entities(entities)?,
            None if envelopes_left > 0 => self.search(envelopes_left - 1)?,
            None => Reading::default(),
        };
        // Some servers answer with a list of one message.
        if let (true, Some([only])) = (self.is_list, self.entities.as_deref())
            && !reading.is_feed()
            && is_object(only)
            && envelopes_left > 0
        {
            return Self::parse(only).map_err(unreadable)?.read(envelopes_left - 1);
        }
        if let (None, Some(header)) = (&reading.header, self.header) {
            let fault =
                |error| DecodeError::Json(format!("the header: {}", brief(unplaced(error))));
            reading.header = Some(keys::parse(header.get()).map_err(fault)?);
        }
        Ok(reading)
    }

    /// The one branch that holds a feed.
    fn search(&self, envelopes_left: usize) -> Result<Reading, DecodeError> {
        let mut found: Option<(&str, Reading)> = None;
        let mut strange_list = None;
        for (key, branch) in &self.branches {
            let branch = Self::parse(branch).map_err(unreadable)?;
            let first = branch.entities.iter().flatten().next();
            let (is_list, has_objects) = (branch.is_list, first.is_some_and(|it| is_object(it)));
            if is_list && !has_objects {
                continue;
            }
            let reading = branch.read(envelopes_left)?;
            match &found {
                _ if !reading.is_feed() => strange_list = strange_list.or(is_list.then_some(key)),
                Some((other, earlier)) if earlier.has_vehicles && reading.has_vehicles => {
                    return Err(DecodeError::SeveralFeeds(brief(other), brief(key)));
                }
                Some((_, earlier)) if earlier.has_vehicles || reading.entities == 0 => {}
                _ => found = Some((key, reading)),
            }
        }
        match (found, strange_list) {
            (Some((_, reading)), _) => Ok(reading),
            // Without this, a header would make it an empty and healthy feed.
            (None, Some(key)) if self.header.is_some() => Err(DecodeError::StrangeList(brief(key))),
            (None, _) => Ok(Reading::default()),
        }
    }
}

fn is_object(raw: &RawValue) -> bool {
    raw.get().starts_with('{')
}

fn read_entities(entities: &[&RawValue]) -> Result<Reading, DecodeError> {
    let mut reading = Reading { is_json: true, ..Reading::default() };
    for entity in entities {
        reading.add(keys::parse::<FeedEntity>(entity.get()).map_err(unplaced))?;
    }
    Ok(reading)
}

impl<'a> Visitor<'a> for Node<'a> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object or a list")
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut list: A) -> Result<Self, A::Error> {
        let mut entities = Vec::new();
        while let Some(entity) = list.next_element()? {
            entities.push(entity);
            check_count(&entities)?;
        }
        Ok(Self { is_list: true, entities: Some(entities), ..self })
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = entries.next_entry::<String, &RawValue>()? {
            let is_list = value.get().starts_with('[');
            if is_spelling_of(&key, "header") && is_object(value) {
                self.header = Some(value);
            } else if is_spelling_of(&key, "entity") || is_spelling_of(&key, "entities") {
                let entities = self.entities.get_or_insert_default();
                if is_list {
                    let list = Self::parse(value).map_err(|it| A::Error::custom(unplaced(it)))?;
                    entities.extend(list.entities.into_iter().flatten());
                } else if value.get() != "null" {
                    // Converters from XML write a list of one as its element.
                    entities.push(value);
                }
                check_count(entities)?;
            } else if (is_list || is_object(value)) && self.branches.len() < MAX_BRANCHES {
                self.branches.push((key, value));
            }
        }
        Ok(self)
    }
}

fn check_count<E: Error>(entities: &[&RawValue]) -> Result<(), E> {
    if entities.len() > MAX_ENTITIES {
        return Err(E::custom(DecodeError::TooManyEntities));
    }
    Ok(())
}

fn unreadable(error: serde_json::Error) -> DecodeError {
    if error.is_eof() { DecodeError::JsonCutOff } else { DecodeError::Json(brief(error)) }
}

/// Line and column count from the part's start, and would mislead as a place in the file.
fn unplaced(error: serde_json::Error) -> String {
    let place = format!(" at line {} column {}", error.line(), error.column());
    error.to_string().trim_end_matches(&place).to_owned()
}

/// Python writes these bare, though JSON has no such values.
const NOT_NUMBERS: [&str; 3] = ["NaN", "Infinity", "-Infinity"];

fn with_nulls(text: &str) -> String {
    let (mut strict, mut copied) = (String::with_capacity(text.len()), 0);
    let mut quotes = Quotes::default();
    for (at, byte) in text.bytes().enumerate() {
        if quotes.is_outside(byte)
            && at >= copied
            && let Some(word) =
                NOT_NUMBERS.iter().find(|word| text.as_bytes()[at..].starts_with(word.as_bytes()))
        {
            strict.extend([&text[copied..at], "null"]);
            copied = at + word.len();
        }
    }
    strict + &text[copied..]
}

/// Follows JSON text, byte by byte, in and out of its strings.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Quotes {
    #[default]
    Outside,
    Inside,
    Escaped,
}

impl Quotes {
    /// Takes the next byte, and says whether it is no part of a string.
    pub fn is_outside(&mut self, byte: u8) -> bool {
        *self = match (*self, byte) {
            (Self::Outside, b'"') | (Self::Escaped, _) => Self::Inside,
            (Self::Outside, _) => return true,
            (Self::Inside, b'"') => Self::Outside,
            (Self::Inside, b'\\') => Self::Escaped,
            (Self::Inside, _) => Self::Inside,
        };
        false
    }
}
