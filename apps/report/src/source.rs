//! The chosen rows of each table. They are always those of one feed.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Context, Result, ensure};
use jiff::tz::TimeZone;
use rtd_archive::{History, Row};
use rtd_model::Table;

use crate::calendar::{Calendar, Local};
use crate::choice::Choice;

/// A choice that the folder cannot answer. The user is then told what it holds.
#[derive(Debug, thiserror::Error)]
pub enum Unanswerable {
    #[error("there is nothing to report for this choice")]
    Nothing,
    #[error("there is nothing of route {0:?} in this choice")]
    Route(String),
    #[error("no trip was seen for --chart-day and --chart-route in this choice")]
    Chart,
    #[error("a report is of one feed, so choose it with --feed")]
    SeveralFeeds,
}

pub struct Source<'a> {
    history: &'a History,
    pub calendar: Calendar,
    pub feed: Option<String>,
    is_feed_given: bool,
    /// The chosen ids. With none, every route is chosen, and so is having no route.
    pub routes: Vec<String>,
    /// By id, for the routes that had a trip.
    pub route_names: BTreeMap<String, String>,
}

/// What a row of any table has.
#[derive(Clone, Copy)]
pub struct Seen<'a> {
    pub time: i64,
    pub local: Local,
    pub route: Option<&'a str>,
}

/// One value of a row.
#[derive(Clone, Copy)]
pub struct Cell<'a>(Row<'a>, usize);

impl<'a> Cell<'a> {
    #[inline]
    pub fn text(self) -> Option<&'a str> {
        self.0.text(self.1)
    }

    /// The text of a column that is never null in our own files.
    #[inline]
    pub fn name(self) -> &'a str {
        self.text().unwrap_or_default()
    }

    #[inline]
    pub fn integer(self) -> Option<i64> {
        self.0.integer(self.1)
    }

    #[inline]
    pub fn real(self) -> Option<f64> {
        self.0.real(self.1).filter(|value| value.is_finite())
    }
}

impl<'a> Source<'a> {
    pub fn open(history: &'a History, choice: &Choice) -> Result<Self> {
        if let Some((from, to)) = choice.from.zip(choice.to) {
            ensure!(from <= to, "--from {from} is after --to {to}");
        }
        let first = FirstSight::of(history, choice, Calendar::times_anywhere(choice))?;
        let first = first.ok_or(Unanswerable::Nothing)?;
        let mut source = Self {
            history,
            calendar: Calendar::new(choice, first.zone(choice)?),
            feed: first.feed,
            is_feed_given: choice.feed.is_some(),
            routes: Vec::new(),
            route_names: BTreeMap::new(),
        };
        let mut names = BTreeMap::new();
        source.scan(Table::TRIPS_PERFORMED, ["route_name"], |seen, [name]| {
            if let Some(id) = seen.route.filter(|&id| !names.contains_key(id)) {
                names.insert(id.to_owned(), name.name().to_owned());
            }
        })?;
        source.route_names = names;
        source.routes = source.route_ids(&choice.routes);
        Ok(source)
    }

    /// A word is a route's id if there is such a route, and else the name of routes.
    pub fn route_ids(&self, words: &[String]) -> Vec<String> {
        let mut ids = Vec::new();
        for word in words.iter().map(|word| word.trim()) {
            let named = self.route_names.iter().filter(|(id, name)| {
                name.to_lowercase() == word.to_lowercase() || id.eq_ignore_ascii_case(word)
            });
            let named = Vec::from_iter(named.map(|(id, _)| id.clone()));
            let is_id = named.is_empty() || self.route_names.contains_key(word);
            ids.extend(if is_id { vec![word.to_owned()] } else { named });
        }
        ids.sort();
        ids.dedup();
        ids
    }

    pub fn scan<const N: usize>(
        &self,
        table: Table,
        columns: [&str; N],
        visit: impl FnMut(Seen, [Cell; N]),
    ) -> Result<()> {
        self.scan_within(self.calendar.times(), table, columns, visit)
    }

    /// Passes each chosen row within `times` to `visit`, with the cells of `columns`.
    pub fn scan_within<const N: usize>(
        &self,
        times: Range<i64>,
        table: Table,
        columns: [&str; N],
        mut visit: impl FnMut(Seen, [Cell; N]),
    ) -> Result<()> {
        let route_column = if table.needs_timetable { "route_id" } else { "routeId" };
        let columns = [&columns[..], &["feed", "timestamp", route_column]].concat();
        let mut calendar = self.calendar.clone();
        for batch in self.history.read(table, &columns, times)? {
            for row in batch?.rows() {
                let Some(time) = row.integer(N + 1) else { continue };
                let Some(local) = calendar.chosen(time) else { continue };
                if row.text(N) != self.feed.as_deref() {
                    ensure!(self.is_feed_given, Unanswerable::SeveralFeeds);
                    continue;
                }
                let route = row.text(N + 2);
                if self.routes.is_empty() || self.routes.iter().any(|id| Some(&id[..]) == route) {
                    visit(Seen { time, local, route }, std::array::from_fn(|at| Cell(row, at)));
                }
            }
        }
        Ok(())
    }
}

/// The first positions of the chosen feed, or of whichever comes first.
pub struct FirstSight {
    feed: Option<String>,
    lon: f64,
    lat: f64,
}

impl FirstSight {
    pub fn of(history: &History, choice: &Choice, times: Range<i64>) -> Result<Option<Self>> {
        let columns = ["feed", "location.lon", "location.lat"];
        for batch in history.read(Table::POSITIONS, &columns, times)? {
            let batch = batch?;
            let Some(first) = batch.rows().next() else { continue };
            let feed = choice.feed.as_deref().or(first.text(0)).filter(|name| !name.is_empty());
            let median = |column| {
                let rows = batch.rows().filter(|row| row.text(0) == feed);
                let mut values = Vec::from_iter(rows.filter_map(|row| row.real(column)));
                values.sort_by(f64::total_cmp);
                values.get(values.len() / 2).copied()
            };
            if let Some((lon, lat)) = median(1).zip(median(2)) {
                return Ok(Some(Self { feed: feed.map(String::from), lon, lat }));
            }
        }
        Ok(None)
    }

    /// The tables do not name the agency's zone, so by default it is that of the place.
    pub fn zone(&self, choice: &Choice) -> Result<TimeZone> {
        let Self { lon, lat, .. } = *self;
        let of_place = || TimeZone::get(tzf_rs::EmbeddedFinder::new().get_tz_name(lon, lat)).ok();
        let zone = choice.time_zone.clone().or_else(of_place);
        zone.with_context(|| format!("no time zone is known at {lat}, {lon}: give --time-zone"))
    }
}
