//! What a folder holds, for a user whose choice it cannot answer.

use std::collections::BTreeSet;
use std::fmt::Write;

use anyhow::Result;
use jiff::Timestamp;
use rtd_archive::{ALL_TIME, History};
use rtd_model::Table;

use crate::choice::Choice;
use crate::groups::Groups;
use crate::source::FirstSight;

const MOST_FEEDS: usize = 30;
const MOST_ROUTES: usize = 60;

struct Feed {
    name: String,
    first: i64,
    last: i64,
    routes: Groups<String>,
}

/// The rest of a sentence that starts with the folder's name.
pub fn describe(history: &History, choice: &Choice) -> Result<String> {
    let mut feeds = Groups::default();
    for batch in history.read(Table::POSITIONS, &["feed", "timestamp", "routeId"], ALL_TIME)? {
        for row in batch?.rows() {
            let (name, Some(time)) = (row.text(0).unwrap_or_default(), row.integer(1)) else {
                continue;
            };
            let new =
                || Feed { name: name.into(), first: time, last: time, routes: Groups::default() };
            let feed = feeds.of(&[name], new);
            (feed.first, feed.last) = (feed.first.min(time), feed.last.max(time));
            if let Some(route) = row.text(2) {
                feed.routes.place(&[route], || route.into());
            }
        }
    }
    if feeds.is_empty() {
        return Ok("holds no positions. Give an ARCHIVE_DIR or a folder of rtd enrich --out".into());
    }
    let mut text = String::from("holds:");
    let mut feeds = Vec::from_iter(feeds.values());
    feeds.sort_by_key(|feed| (Some(&feed.name) != choice.feed.as_ref(), &feed.name));
    for feed in feeds.iter().take(MOST_FEEDS) {
        let name = match &feed.name[..] {
            "" if feeds.len() == 1 => "a feed with no name".into(),
            name => format!("feed {name:?}"),
        };
        write!(text, "\n  {name}, {}, with {}", span(history, choice, feed)?, routes(feed))?;
    }
    if feeds.len() > MOST_FEEDS {
        write!(text, "\n  and {} more feeds", feeds.len() - MOST_FEEDS)?;
    }
    Ok(text)
}

fn span(history: &History, choice: &Choice, feed: &Feed) -> Result<String> {
    let choice = Choice { feed: Some(feed.name.clone()), ..choice.clone() };
    let sight = FirstSight::of(history, &choice, feed.first..feed.last.saturating_add(1))?;
    let zone = sight.and_then(|it| it.zone(&choice).ok()).unwrap_or(jiff::tz::TimeZone::UTC);
    let local = |time| {
        let time = zone.to_datetime(Timestamp::from_millisecond(time)?);
        anyhow::Ok(time.strftime("%a %F %R").to_string())
    };
    let name = zone.iana_name().unwrap_or_default();
    Ok(format!("from {} to {} ({name})", local(feed.first)?, local(feed.last)?))
}

fn routes(feed: &Feed) -> String {
    // Shorter ids come first, so that numbers are in order.
    let ids = BTreeSet::from_iter(feed.routes.values().map(|id| (id.len(), id)));
    let shown = ids.iter().take(MOST_ROUTES).map(|(_, id)| id.escape_debug().to_string());
    let shown = Vec::from_iter(shown).join(", ");
    match ids.len() {
        0 => "no routes".into(),
        1..=MOST_ROUTES => format!("routes {shown}"),
        count => format!("routes {shown} and {} more", count - MOST_ROUTES),
    }
}
